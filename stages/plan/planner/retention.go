package planner

import (
	"time"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// retention adds the changes to how long messages and events are kept, and says what a shorter time drops.
func (rs *reasons) retention(serving, next tableplan.Retention) {
	rs.keep("raw.keep", serving.Raw, next.Raw, "raw loses for good the messages that were superseded more than %[3]s ago, and undo cannot bring them back")
	rs.keep("keep", serving.Events, next.Events, "every table and search lose for good the events of the days that ended more than %[3]s ago")
}

func (rs *reasons) keep(setting string, was, is time.Duration, drops string) {
	switch {
	case was == is:
	case is > 0 && (was == 0 || is < was):
		rs.add(CatalogOnly, "%s changes from %s to %s: "+drops, setting, keepText(was), keepText(is))
	case was > 0:
		rs.add(CatalogOnly, "%s changes from %s to %s; what has been dropped stays dropped", setting, keepText(was), keepText(is))
	}
}

func keepText(keep time.Duration) string {
	if keep == 0 {
		return "never"
	}
	return ageText(keep)
}

// carryRetention is the retention of a plan that waits, for the serving tables. They drop no day while the plan that
// says how long to keep days tells them by another time.
func carryRetention(serving, waiting *tableplan.Tap) tableplan.Retention {
	carried := waiting.Retention
	was, is := serving.Main(), waiting.Main()
	if serving.DataKind != tableplan.Event || serving.History != "" || sourceText(was, was.EventTime) != sourceText(is, is.EventTime) {
		carried.Events = 0
	}
	return carried
}
