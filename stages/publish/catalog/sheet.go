package catalog

import (
	"context"
	"errors"
	"reflect"
	"regexp"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/derive/tables"
)

// Schema is the catalog's own.
const Schema = "catalog"

// Row is a row of a table of the catalog.
type Row interface{ about() Name }

// Sheet is a table of the catalog. Its columns are the fields of T, named as in JSON but in snake case.
type Sheet[T Row] struct {
	*tables.Table
	members [][]int // the index of the field of T for each column
}

var (
	capital = regexp.MustCompile(`[A-Z]`)
	kinds   = map[reflect.Kind]row.Kind{reflect.String: row.String, reflect.Pointer: row.String, reflect.Int64: row.Long, reflect.Bool: row.Boolean}
)

// define makes a sheet whose key is its first so many columns.
func define[T Row](name, comment string, key int) Sheet[T] {
	s := Sheet[T]{Table: &tables.Table{Schema: Schema, Name: name, Comment: comment}}
	for _, member := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if member.Anonymous {
			continue
		}
		column := strings.ToLower(capital.ReplaceAllString(member.Tag.Get("json"), "_$0"))
		s.Fields = append(s.Fields, row.Field{Name: column, Kind: kinds[member.Type.Kind()], Doc: member.Tag.Get("doc")})
		if s.members = append(s.members, member.Index); len(s.Key) < key {
			s.Key = append(s.Key, column)
		}
	}
	s.Fields = row.Numbered(s.Fields...)
	return s
}

// own lists the catalog's tables.
var own = []*tables.Table{Tables.Table, Columns.Table, ForeignKeys.Table, Loads.Table, Qualities.Table}

// Definitions lists the catalog tables of a workspace.
func Definitions(workspace string) (defs []iceberg.Definition) {
	for _, t := range own {
		defs = append(defs, t.Definition(workspace))
	}
	return defs
}

func (s Sheet[T]) encode(item T) []byte {
	values, from := make([]any, len(s.members)), reflect.ValueOf(item)
	for i, member := range s.members {
		if value := reflect.Indirect(from.FieldByIndex(member)); value.IsValid() {
			values[i] = value.Interface()
		}
	}
	return row.Append(nil, s.Fields, values...)
}

func (s Sheet[T]) decode(data []byte) (item T) {
	into := reflect.ValueOf(&item).Elem()
	for i, value := range row.Decode(data, s.Fields) {
		if value == nil {
			continue
		}
		member := into.FieldByIndex(s.members[i])
		if member.Kind() == reflect.Pointer {
			value = new(value.(string))
		}
		member.Set(reflect.ValueOf(value))
	}
	return item
}

// Read lists the rows about a schema and a table. An empty name in only picks all.
func (s Sheet[T]) Read(ctx context.Context, lake *iceberg.Lake, workspace string, only Name) (items []T, err error) {
	stored, err := lake.Current(ctx, s.In(workspace))
	if errors.Is(err, control.ErrNotFound) {
		return nil, nil // the workspace has had no tap
	}
	if err != nil {
		return nil, err
	}
	rows := stored.Rows(ctx, s.Fields)
	defer rows.Close()
	for rows.Next() {
		name := nameIn(rows.Row(), s.Fields)
		if (only.SchemaName == "" || only.SchemaName == name.SchemaName) && (only.TableName == "" || only.TableName == name.TableName) {
			items = append(items, s.decode(rows.Row()))
		}
	}
	return items, rows.Err()
}

func nameIn(data []byte, fields []row.Field) Name {
	return Name{string(row.BytesOf(data)), string(row.BytesOf(row.At(data, fields, 1)))}
}
