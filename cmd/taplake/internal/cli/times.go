package cli

import (
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/data/timetext"
	"github.com/taplake/taplake/pipeline/spec/plugin"
)

// ParseTime reads the value of a flag: a date or a time, in UTC unless it names a zone, or an age, or now.
func ParseTime(flag, text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if at, ok := timetext.DateTime([]byte(text)); ok {
		return at.Time(), nil
	}
	var age plugin.Duration
	if strings.EqualFold(text, "now") || age.UnmarshalText([]byte(text)) == nil {
		return now.Add(-time.Duration(age)).UTC(), nil
	}
	return time.Time{}, Usagef("%s takes a time such as 2026-01-31, 2026-01-31T09:00:00Z or 2h for two hours ago, not %q", flag, text)
}
