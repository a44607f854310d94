package keyindex

import (
	"errors"
	"time"
)

// RemoveAbandoned deletes the Leftovers in a pool's folder that last changed before a time. It needs no pool, since
// the process that used the folder may have run other stages.
func RemoveAbandoned(dir string, before time.Time) (failures error) {
	for _, index := range (&Pool{dir: dir}).Leftovers() {
		if index.Written.Before(before) {
			failures = errors.Join(failures, index.Remove())
		}
	}
	return failures
}
