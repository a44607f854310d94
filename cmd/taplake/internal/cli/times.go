package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/data/timetext"
	"github.com/taplake/taplake/pipeline/spec/plugin"
)

// clock matches a time of day that may lack its date and its seconds, with what follows it.
var clock = regexp.MustCompile(`(?i)^(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d?:\d\d)(:[\d.]+)? ?(?:UTC|(Z|[+-][\d:]+))?$`)

// ParseTime reads the value of a flag: a date or a time, in UTC unless it names a zone, or an age, or now. A time
// without a date is of today.
func ParseTime(flag, text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	whole := text
	if parts := clock.FindStringSubmatch(text); parts != nil {
		whole = fmt.Sprintf("%sT%05s%s%s", cmp.Or(parts[1], now.UTC().Format(time.DateOnly)), parts[2], cmp.Or(parts[3], ":00"), parts[4])
	}
	if at, ok := timetext.DateTime([]byte(whole)); ok {
		return at.Time(), nil
	}
	var age plugin.Duration
	if strings.EqualFold(text, "now") || age.UnmarshalText([]byte(strings.TrimSuffix(text, " ago"))) == nil {
		return now.Add(-time.Duration(age)).UTC(), nil
	}
	return time.Time{}, Usagef("%s takes a time such as 2026-01-31, '2026-01-31 09:00', 2026-01-31T09:00:00Z or 2h for two hours ago, not %q", flag, text)
}

// ParseEnd is ParseTime for a time to come, so a length of time counts forward.
func ParseEnd(flag, text string, now time.Time) (time.Time, error) {
	var length plugin.Duration
	if length.UnmarshalText([]byte(strings.TrimSpace(text))) == nil {
		return now.Add(time.Duration(length)).UTC(), nil
	}
	at, err := ParseTime(flag, text, now)
	if err != nil {
		return at, Usagef("%s takes a length of time such as 12h or 30d, or a time such as 2026-01-31 or 2026-01-31T09:00:00Z, not %q", flag, text)
	}
	return at, nil
}
