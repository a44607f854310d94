package position_test

import (
	"bytes"
	"testing"

	"github.com/taplake/taplake/pipeline/data/position"
)

// point has no place if that is 0. Its time counts seconds from a day in.
func point(place byte, seconds int64) position.Point {
	p := position.Point{Time: (86_400 + seconds) * 1e6}
	if place > 0 {
		p.Place = []byte{place}
	}
	return p
}

func change(place byte, seconds int64) []byte {
	return position.AppendChange(nil, point(place, seconds), 1)
}
func read(place byte, seconds int64) []byte {
	return position.AppendRead(nil, point(place, seconds), 1)
}

// ranked lets messages compete in turn, and reports whether the last one won.
func ranked(messages ...[]byte) (stored []byte, won bool) {
	for _, sent := range messages {
		order := position.Rank(nil, sent, stored)
		if won = bytes.Compare(order, stored) >= 0; won {
			stored = order
		}
	}
	return stored, won
}

func TestAMessageWinsUnlessPlaceAndTimeShowItOld(t *testing.T) {
	for name, c := range map[string]struct {
		messages [][]byte
		wins     bool
	}{
		"a later change": {[][]byte{change(1, 0), change(2, 0)}, true},
		"a repeat":       {[][]byte{change(1, 0), change(2, 5), change(1, 0)}, false},
		"a change under a clock that stepped back":  {[][]byte{change(1, 100), change(2, 0)}, true},
		"a change on another server":                {[][]byte{change(9, 0), change(1, 30)}, true},
		"the next on that server":                   {[][]byte{change(9, 0), change(1, 30), change(2, 30)}, true},
		"a repeat on that server":                   {[][]byte{change(9, 0), change(1, 30), change(2, 30), change(1, 30)}, false},
		"a change begun before the snapshot":        {[][]byte{read(5, 2), change(4, 1)}, true},
		"a change from long before the snapshot":    {[][]byte{read(5, 3600), change(4, 0)}, false},
		"a new snapshot":                            {[][]byte{change(2, 0), read(7, 60)}, true},
		"a new snapshot of another server":          {[][]byte{change(9, 0), read(1, 60)}, true},
		"a change after it, by a slower clock":      {[][]byte{change(9, 50), read(1, 60), change(2, 40)}, true},
		"a repeated snapshot":                       {[][]byte{read(1, 0), change(2, 5), read(1, 0)}, false},
		"an incremental snapshot":                   {[][]byte{change(2, 10), read(0, 5)}, true},
		"a repeat of the change before it":          {[][]byte{change(2, 10), read(0, 20), change(2, 10)}, false},
		"a change after it, from a lagging stream":  {[][]byte{change(2, 10), read(0, 9000), change(3, 11)}, true},
		"a row with no place":                       {[][]byte{change(2, 10), change(0, 0)}, true},
		"the second of two changes with one place":  {[][]byte{change(2, 10), change(2, 10)}, true},
		"a change in a log with other sorts of LSN": {[][]byte{position.AppendChange(nil, position.Point{Place: []byte{9, 9}}, 1), change(1, -86_400)}, true},
	} {
		if _, won := ranked(c.messages...); won != c.wins {
			t.Errorf("%s: won is %t", name, won)
		}
	}
}

func TestATruncateCoversWhatCameBeforeIt(t *testing.T) {
	truncate := change(5, 1000)
	for name, c := range map[string]struct {
		messages [][]byte
		covered  bool
	}{
		"an earlier change":                    {[][]byte{change(4, 1000)}, true},
		"a later one in its transaction":       {[][]byte{change(6, 1000)}, false},
		"a snapshot by a faster clock":         {[][]byte{read(4, 1060)}, true},
		"an incremental snapshot that lagged":  {[][]byte{change(4, 900), read(0, 1010)}, true},
		"one of a row that was inserted later": {[][]byte{change(6, 1000), read(0, 990)}, false},
		"one of a row that is otherwise new":   {[][]byte{read(0, 1010)}, false},
		"a change on the next server":          {[][]byte{change(1, 2000)}, false},
		"a change on the last one":             {[][]byte{change(9, 0)}, true},
	} {
		if stored, _ := ranked(c.messages...); position.Covers(truncate, stored) != c.covered {
			t.Errorf("%s: covered is %t", name, !c.covered)
		}
	}
}
