package files

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/taplake/taplake/pipeline/row"
)

// guessKinds types the columns by the first rows, for a reader that has no plan.
func (t *table) guessKinds() {
	t.readAhead(math.MaxInt)
	for i := range t.columns {
		var kind row.Kind
		for _, r := range t.ahead {
			if i < len(r.cells) && r.cells[i] != "" && len(r.cells) <= t.width && kind != row.String {
				kind = widen(kind, guessKind(r.cells[i]))
			}
		}
		if kind != 0 {
			t.columns[i].kind = kind
		}
	}
}

// codeLike matches digits that are a code rather than an amount: 007, or +15550100.
var codeLike = regexp.MustCompile(`^(0\d|\+\d)`)

func guessKind(cell string) row.Kind {
	if n, ok := parseNumber(cell); ok && !codeLike.MatchString(cell) {
		if n.ambiguous || n.exponent != "" || strings.IndexByte(n.digits, n.mark) >= 0 {
			return row.Double
		}
		if _, err := strconv.ParseInt(n.json(n.mark), 10, 64); err == nil {
			return row.Long
		}
		return row.String
	}
	_, numeric := parseNumericDate(cell)
	switch {
	case numeric || quotedMoment(cell) != "":
		return row.Timestamp
	case slices.Contains([]string{"true", "false", "yes", "no"}, strings.ToLower(cell)):
		return row.Boolean
	case (cell[0] == '{' || cell[0] == '[') && json.Valid([]byte(cell)):
		return row.JSON
	}
	return row.String
}

func widen(a, b row.Kind) row.Kind {
	switch {
	case a == 0 || a == b:
		return b
	case a == row.Long && b == row.Double || a == row.Double && b == row.Long:
		return row.Double
	}
	return row.String
}
