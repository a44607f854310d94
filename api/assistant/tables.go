package assistant

import (
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/stages/publish/catalog"
)

// How much of a title, a description or a purpose is shown: in a list of tables, and for one table.
const (
	briefBytes = 1 << 10
	fullBytes  = 4 << 10
)

// briefJoins is how many joins a table has in the list. DescribeTable gives them all.
const briefJoins = 8

// Catalog is the tables that one caller may learn of.
type Catalog struct {
	Tables []catalog.Listed
	// Counts has how many rows each table has. A reader gets none, since those count rows that they cannot open.
	Counts map[catalog.Name]int64
	// Notice gives what the caller must know of a table before they take it for empty, if anything.
	Notice func(catalog.Listed) string
}

func nameOf(t catalog.Listed) string { return t.SchemaName + "." + t.TableName }

// Find looks a table up as SQL would: in any case, and with or without quotes and the catalog's name.
func (c Catalog) Find(name string) (catalog.Listed, error) {
	plain := strings.ReplaceAll(strings.TrimSpace(name), `"`, "")
	for _, t := range c.Tables {
		if strings.EqualFold(plain, nameOf(t)) || strings.EqualFold(plain, sql.Providers+"."+nameOf(t)) {
			return t, nil
		}
	}
	return catalog.Listed{}, sql.Refuse("there is no table %q; %s gives their names, which look like shop.orders", name, ListTables)
}

// Docs is what the catalog says of a table or a column.
type Docs struct {
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	Purpose     string `json:"purpose,omitempty"`
}

func (r *Remarks) docs(title, description, purpose string, most int) Docs {
	return Docs{r.shorten(title, most), r.shorten(description, most), r.shorten(purpose, most)}
}

// Summary is a table without its columns.
type Summary struct {
	Table string `json:"table"`
	Docs
	Kind     tableplan.DataKind `json:"kind,omitempty"`
	Key      []string           `json:"key,omitempty"`
	RowCount *int64             `json:"rowCount,omitempty"`
	Notice   string             `json:"notice,omitempty"`
	Joins    []catalog.Join     `json:"joins,omitempty"`
}

func (c Catalog) summarize(t catalog.Listed, r *Remarks, most int) Summary {
	docs := t.Table.Docs
	s := Summary{Table: nameOf(t), Docs: r.docs(docs.Title, docs.Description, docs.Purpose, most), Key: t.Table.MergeKey, Notice: c.Notice(t)}
	if t.Tap != nil {
		s.Kind = t.Tap.Plan.DataKind
	}
	if count, known := c.Counts[t.Name]; known {
		s.RowCount = &count
	}
	return s
}

// TableList is the reply of ListTables.
type TableList struct {
	Remarks
	Tables []Summary `json:"tables"`
}

// List lists the tables, each with the joins that its own columns make.
func (c Catalog) List(in ListArguments) (*TableList, error) {
	page, err := newPager(in.Cursor)
	if err != nil {
		return nil, err
	}
	picked := func(t catalog.Listed) bool {
		return in.Connection == "" || strings.EqualFold(t.SchemaName, in.Connection)
	}
	if in.Connection != "" && !slices.ContainsFunc(c.Tables, picked) {
		return nil, sql.Refuse("no table is in a connection named %q; leave that argument out to list them all", in.Connection)
	}
	reply, moreJoins := &TableList{Tables: []Summary{}}, []string(nil)
	for _, t := range c.Tables {
		if !picked(t) || !page.wants() {
			continue
		}
		s, links := c.summarize(t, &reply.Remarks, briefBytes), t.Links(c.Tables)
		for _, l := range links[:min(len(links), briefJoins)] {
			s.Joins = append(s.Joins, l.Join())
		}
		if !page.fits(s) {
			break
		}
		if reply.Tables = append(reply.Tables, s); len(links) > briefJoins {
			moreJoins = append(moreJoins, s.Table)
		}
	}
	if moreJoins != nil {
		reply.cut("%s gives the joins that were cut from: %s", DescribeTable, strings.Join(moreJoins, ", "))
	}
	page.end(&reply.Remarks, "tables")
	return reply, nil
}

// Column is a column, or a field inside one. The name of a field has a dot after each struct, and [] after each list.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Docs
	Role tableplan.SemanticRole `json:"semanticRole,omitempty"`
}

// Description is the reply of DescribeTable.
type Description struct {
	Remarks
	Summary
	Objects []Object `json:"flattenedObjects,omitempty"`
	Columns []Column `json:"columns"`
}

// Object is what the catalog says of an object whose fields became columns. Their names fit the pattern.
type Object struct {
	Pattern string `json:"columns"`
	Docs
}

// Describe gives a table's joins in both directions, and then its columns.
func (c Catalog) Describe(in TableArguments) (*Description, error) {
	t, err := c.Find(in.Table)
	if err != nil {
		return nil, err
	}
	page, err := newPager(in.Cursor)
	if err != nil {
		return nil, err
	}
	reply := &Description{Columns: []Column{}}
	reply.Summary = c.summarize(t, &reply.Remarks, fullBytes)
	head, _ := Encode(reply) // it has only text and numbers
	page.room -= len(head)
	if t.KeyRepeats() && !t.IsHistory() {
		reply.Note("Its rows are events, and several of them may have the same key.")
	}
	for _, join := range t.Joins(c.Tables) {
		if page.wants() && page.fits(join) {
			reply.Joins = append(reply.Joins, join)
		}
	}
	for _, f := range catalog.FieldsOf(t.Table) {
		if f.Columns == nil || !page.wants() {
			continue
		}
		if object := (Object{f.Key, reply.docs(f.Title, f.Description, f.Purpose, fullBytes)}); page.fits(object) {
			reply.Objects = append(reply.Objects, object)
		}
	}
	reply.addColumns(page, "", t.Table.Columns)
	page.end(&reply.Remarks, "columns or joins")
	return reply, nil
}

func (d *Description) addColumns(page *pager, prefix string, columns []tableplan.Column) {
	for i := range columns {
		c, name, kind := &columns[i], prefix+columns[i].Name, ""
		inner := name
		for ; c.Kind == row.List && c.Elem != nil; c = c.Elem {
			inner, kind = inner+"[]", kind+"list of "
		}
		if outer := &columns[i]; page.wants() {
			column := Column{d.shorten(name, fullBytes), kind + c.Kind.String(), d.docs(outer.Title, outer.Description, outer.Purpose, fullBytes), outer.Role}
			if page.fits(column) {
				d.Columns = append(d.Columns, column)
			}
		}
		if columns[i].Name != tableplan.ValidationColumn || prefix != "" {
			d.addColumns(page, inner+".", c.Fields)
		}
	}
}
