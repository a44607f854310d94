package trino

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/taplake/taplake/sinks/sql"
)

// RulesLife is how long Trino goes by the rules that it has fetched.
const RulesLife = 5 * time.Second

// Rules is a document of Trino's file-based access control, for one catalog or for the server. In each
// list the first rule that matches wins, and what none matches is denied. Most lists allow everything
// if they are left out.
type Rules struct {
	Schemas   []Rule `json:"schemas,omitempty"`
	Tables    []Rule `json:"tables,omitempty"`
	Functions []Rule `json:"functions,omitempty"`

	// A catalog takes only this one.
	Properties []Rule `json:"session_properties,omitempty"`

	// The server takes only these.
	Catalogs          []Rule `json:"catalogs,omitempty"`
	Procedures        []Rule `json:"procedures,omitempty"`
	Queries           []Rule `json:"queries,omitempty"`
	CatalogProperties []Rule `json:"catalog_session_properties,omitempty"`
}

// Rule is one rule of any list. Its names are regular expressions that must match whole.
type Rule struct {
	User        string       `json:"user,omitempty"`
	Catalog     string       `json:"catalog,omitempty"`
	Schema      string       `json:"schema,omitempty"`
	Table       string       `json:"table,omitempty"`
	Allow       any          `json:"allow,omitempty"` // each list has its own type here
	Owner       bool         `json:"owner,omitempty"`
	Privileges  []string     `json:"privileges,omitzero"`
	Filter      string       `json:"filter,omitempty"`
	Environment *Environment `json:"filter_environment,omitempty"`
	Columns     []Mask       `json:"columns,omitempty"`
}

// Mask is what a query gets in place of a column, unless it is not allowed the column at all.
type Mask struct {
	Name  string `json:"name"`
	Mask  string `json:"mask,omitempty"`
	Allow *bool  `json:"allow,omitempty"`
	// Environment is set on a mask that reads tables.
	Environment *Environment `json:"mask_environment,omitempty"`
}

// Environment says as whom a filter runs.
type Environment struct {
	User string `json:"user"`
}

const (
	readers = ".+@.+"
	// filterUser runs the filters. It is not Operator, since Trino would then open the operator's session
	// with the REST catalog, which has the past snapshots, under a name that the reader helps to choose.
	filterUser = "taplake:filter"
)

var (
	execute    = []string{"EXECUTE", "GRANT_EXECUTE"}
	ownQueries = []Rule{{User: Operator, Allow: []string{"execute", "view", "kill"}}, {Allow: []string{"execute"}}}
	// fileColumns are those that Trino adds to each table.
	fileColumns = []string{"$path", "$partition", "$file_modified_time"}
)

// OperatorRules are the rules of a catalog that Operator can read, and nobody else.
//
// A catalog's rules cannot deny ALTER TABLE EXECUTE, which deletes files without asking the REST catalog.
// But Trino runs it on no table that has a filter, so every user has one for every table.
func OperatorRules() Rules {
	return Rules{
		Schemas: []Rule{{User: Operator, Owner: true}},
		Tables: []Rule{
			{User: Operator, Privileges: []string{"SELECT", "GRANT_SELECT", "OWNERSHIP"}, Filter: "true"},
			{Privileges: []string{}, Filter: "false"},
		},
		Functions:  []Rule{{User: Operator, Privileges: execute}}, // table_changes gives rows unfiltered
		Properties: []Rule{{User: Operator, Allow: true}},
	}
}

// CatalogRules also let a user whose name is an email read tables through a policy. Each table is granted
// by its exact name. That leaves out the likes of t$files, which show the least and greatest value of each
// column, and any table that is made later.
func CatalogRules(tables []sql.Table, policy func(sql.Name) sql.Filter) Rules {
	granted := []Rule{{User: filterUser, Privileges: []string{"SELECT", "GRANT_SELECT"}, Filter: "true"}}
	for _, t := range tables {
		granted = append(granted, tableRule(t.Name, policy(t.Name)))
	}
	rules := OperatorRules()
	rules.Tables = slices.Insert(rules.Tables, len(rules.Tables)-1, granted...)
	return rules
}

// tableRule lets readers select from a table through a filter. Trino would test a query's own
// conditions before the filter, and a failed cast in one of them quotes the hidden value. It moves no
// condition past a value that it takes for random, so each guarded column gets such a mask, which
// changes nothing. A column that the filter masks must be among its guards.
func tableRule(name sql.Name, filter sql.Filter) Rule {
	rule := Rule{
		User: readers, Schema: regexp.QuoteMeta(name.Schema), Table: regexp.QuoteMeta(name.Table),
		Privileges: []string{"SELECT"}, Filter: cmp.Or(filter.Condition, "false"), Environment: &Environment{filterUser},
	}
	if len(filter.Guards) > 0 {
		for _, column := range slices.Concat(filter.Guards, fileColumns) {
			mask := Mask{Name: column, Mask: "IF(random() >= 0, " + cmp.Or(filter.Masks[column], sql.Identifier(column)) + ")"}
			if filter.Masks[column] != "" {
				mask.Environment = rule.Environment
			}
			if !slices.Contains(filter.Denied, column) {
				rule.Columns = append(rule.Columns, mask)
			}
		}
	}
	for _, column := range filter.Denied {
		rule.Columns = append(rule.Columns, Mask{Name: column, Allow: new(false)})
	}
	return rule
}

// QueryRules are rules for the server that keep each user's queries from the others, and allow all else.
func QueryRules() Rules {
	return Rules{Queries: ownQueries, Functions: []Rule{{Privileges: execute}}, Procedures: []Rule{{Privileges: execute}}}
}

// ForServer turns the rules of the catalog providers into rules for a server whose catalogs carry none.
func (r Rules) ForServer() Rules {
	system := Rule{User: readers, Catalog: "system", Schema: "jdbc|metadata", Privileges: []string{"SELECT"}}
	return Rules{
		Catalogs: []Rule{{User: Operator, Allow: "all"}, {User: readers + "|" + filterUser, Catalog: sql.Providers, Allow: "read-only"}},
		Schemas:  r.Schemas,
		Tables: slices.Concat([]Rule{
			{User: Operator, Privileges: []string{"SELECT", "GRANT_SELECT", "INSERT", "UPDATE", "DELETE", "OWNERSHIP"}}, system,
		}, r.Tables),
		Functions: slices.Concat(r.Functions, []Rule{{Catalog: "system", Schema: "builtin", Privileges: []string{"EXECUTE"}}}),
		Queries:   ownQueries, CatalogProperties: r.Properties,
	}
}

// AccessControl is the text of access-control.properties for rules that Trino fetches from a URL.
func AccessControl(url string) []byte {
	var p properties
	p.set("access-control.name", "file")
	p.fetchRules(url)
	return p
}

func (p *properties) fetchRules(url string) {
	p.set("security.config-file", url)
	p.set("security.refresh-period", RulesLife.String())
}
