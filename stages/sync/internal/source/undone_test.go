package source_test

import "testing"

func TestASyncAfterAnUndoStartsOverOnce(t *testing.T) {
	record := at("a", noon)
	r := newRig(t, restTap("", incremental(byDate))).replies(page("", record)).gives(record)
	r.job.UndoneAt = 1
	r.gives(record).asked("/t").gives(record).asked("/t?s=2026-02-01")
}

func TestASyncAfterAnUndoSendsOnlyTheEventsThatTheTapLacks(t *testing.T) {
	forgotten, undone, twice := at("a", "2026-01-01T00:00:00Z"), at("b", "2026-01-15T00:00:00Z"), at("c", noon)
	r := newRig(t, restTap("", eventTap+incremental(byDate)))
	r.replies(page("", undone, twice), page("", forgotten, undone, twice)).gives(undone, twice)
	r.job.UndoneAt, r.job.Stored = 1, func(visit func([]byte, bool)) error {
		visit([]byte(forgotten), false)
		visit([]byte(twice), false)
		visit([]byte(undone), true)
		visit([]byte(twice), true)
		return nil
	}
	r.gives(undone).asked("/t").gives().asked("/t?s=2026-02-01")
}
