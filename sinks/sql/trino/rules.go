package trino

import (
	"cmp"
	"regexp"

	"github.com/taplake/taplake/sinks/sql"
)

// Rules is the document of Trino's file-based access control. In each list the first rule that matches
// wins, what none matches is denied, and a list that is left out would allow everything.
type Rules struct {
	Catalogs          []Rule `json:"catalogs"`
	Schemas           []Rule `json:"schemas"`
	Tables            []Rule `json:"tables"`
	Functions         []Rule `json:"functions"`
	Queries           []Rule `json:"queries"`
	CatalogProperties []Rule `json:"catalog_session_properties"`
}

// Rule is one rule of any list. Its names are regular expressions that must match whole.
type Rule struct {
	User        string       `json:"user,omitempty"`
	Catalog     string       `json:"catalog,omitempty"`
	Schema      string       `json:"schema,omitempty"`
	Table       string       `json:"table,omitempty"`
	Allow       any          `json:"allow,omitempty"` // each list has its own type here
	Owner       bool         `json:"owner,omitempty"`
	Privileges  []string     `json:"privileges,omitempty"`
	Filter      string       `json:"filter,omitempty"`
	Environment *Environment `json:"filter_environment,omitempty"`
	Columns     []Mask       `json:"columns,omitempty"`
}

// Mask is what a query gets in place of a column.
type Mask struct {
	Name string `json:"name"`
	Mask string `json:"mask"`
}

// Environment says as whom a filter runs.
type Environment struct {
	User string `json:"user"`
}

const readers = ".+@.+"

// NewRules lets Operator do anything, and a user whose name is an email read tables through a policy.
// Each table is granted by its exact name. That leaves out the likes of t$files, which show the least
// and greatest value of each column, and any table that is made later.
func NewRules(tables []sql.Table, policy func(sql.Name) sql.Filter) Rules {
	rules := Rules{
		Catalogs: []Rule{{User: Operator, Allow: "all"}, {User: readers, Catalog: sql.Providers, Allow: "read-only"}},
		Schemas:  []Rule{{User: Operator, Owner: true}},
		Tables: []Rule{
			{User: Operator, Privileges: []string{"SELECT", "GRANT_SELECT", "INSERT", "UPDATE", "DELETE", "OWNERSHIP"}},
			{User: readers, Catalog: "system", Schema: "jdbc|metadata", Privileges: []string{"SELECT"}},
		},
		// The Iceberg connector's table_changes would give rows unfiltered.
		Functions: []Rule{
			{User: Operator, Privileges: []string{"EXECUTE", "GRANT_EXECUTE"}},
			{Catalog: "system", Schema: "builtin", Privileges: []string{"EXECUTE"}},
		},
		Queries:           []Rule{{User: Operator, Allow: []string{"execute", "view", "kill"}}, {Allow: []string{"execute"}}},
		CatalogProperties: []Rule{{User: Operator, Allow: true}},
	}
	for _, t := range tables {
		rules.Tables = append(rules.Tables, tableRule(t.Name, policy(t.Name)))
	}
	return rules
}

// tableRule lets readers select from a table through a filter. Trino would test a query's own
// conditions before the filter, and a failed cast in one of them quotes the hidden value. It moves no
// condition past a value that it takes for random, so each guarded column gets such a mask, which
// changes nothing.
func tableRule(name sql.Name, filter sql.Filter) Rule {
	rule := Rule{
		User: readers, Catalog: name.Catalog, Schema: regexp.QuoteMeta(name.Schema), Table: regexp.QuoteMeta(name.Table),
		Privileges: []string{"SELECT"}, Filter: cmp.Or(filter.Condition, "false"), Environment: &Environment{Operator},
	}
	for _, column := range filter.Guards {
		rule.Columns = append(rule.Columns, Mask{column, "IF(random() >= 0, " + sql.Identifier(column) + ")"})
	}
	return rule
}

// AccessControl is the text of access-control.properties for rules that Trino fetches from a URL.
func AccessControl(url string) []byte {
	var p properties
	p.set("access-control.name", "file")
	p.set("security.config-file", url)
	p.set("security.refresh-period", "5s")
	return p
}
