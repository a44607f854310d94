package planner

import "github.com/taplake/taplake/pipeline/tableplan"

// number gives each column the ID that it has in the serving plan, or else one that the table has
// never used. So a column that was removed and comes back does not show what old files hold.
func number(columns, serving []tableplan.Column, last *int) {
	before := byIdentity(serving)
	for i := range columns {
		numberOne(&columns[i], before[identityOf(&columns[i])], last)
	}
}

func numberOne(c, before *tableplan.Column, last *int) {
	if before == nil || before.Kind != c.Kind {
		*last++
		before = &tableplan.Column{ID: *last}
	}
	c.ID = before.ID
	number(c.Fields, before.Fields, last)
	if c.Elem != nil {
		numberOne(c.Elem, before.Elem, last)
	}
}

// identityOf is what makes a column of one plan the same as a column of another: where its values come from.
func identityOf(c *tableplan.Column) string {
	if len(c.Path) == 0 || c.Origin == tableplan.FromRoot && c.Name == tableplan.ParentKeyColumn {
		return c.Name
	}
	return string(c.Origin) + ":" + tableplan.Pointer(c.Path)
}

func byIdentity(columns []tableplan.Column) map[string]*tableplan.Column {
	found := make(map[string]*tableplan.Column, len(columns))
	for i := range columns {
		found[identityOf(&columns[i])] = &columns[i]
	}
	return found
}
