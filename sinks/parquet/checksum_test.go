package parquet

import (
	"bytes"
	"errors"
	"testing"

	"github.com/taplake/taplake/pipeline/data/row"
)

func TestAChangedByteFailsTheCheck(t *testing.T) {
	fields := row.Numbered(row.Field{Name: "note", Kind: row.String})
	w := NewWriter(fields, Options{})
	w.Append(row.Append(nil, fields, sumKey+"\x18\x08"+blankSum))
	w.Append(row.Append(nil, fields, "quokka"))
	_, data := finish(t, w)
	check := func(old, spoilt string, find func([]byte, []byte) int) error {
		changed := bytes.Clone(data)
		copy(changed[find(data, []byte(old)):], spoilt)
		r, err := Open(bytes.NewReader(changed))
		if err != nil {
			t.Fatal(err)
		}
		return r.Check()
	}
	if err := check("quokka", "quokka", bytes.Index); err != nil {
		t.Errorf("the whole file: %v", err)
	}
	for part, find := range map[string]func([]byte, []byte) int{"a page": bytes.Index, "the footer": bytes.LastIndex} {
		if err := check("quokka", "quokko", find); !errors.Is(err, ErrChanged) {
			t.Errorf("a byte of %s: got %v", part, err)
		}
	}
	if err := check(sumKey, "another", bytes.LastIndex); err != nil {
		t.Errorf("a file without a checksum: %v", err)
	}
}
