package batch

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/taplake/taplake/pipeline/record"
)

func TestRowsSurviveWhateverTheirExcerptsSay(t *testing.T) {
	var b Batch
	rapid.Check(t, func(t *rapid.T) {
		builder, sent := NewBuilder(1), [][]byte{}
		for range rapid.IntRange(1, 5).Draw(t, "records") {
			value := rapid.SliceOfN(rapid.Byte(), 1, 200).Draw(t, "value")
			var v record.Verdict
			for range rapid.IntRange(0, 6).Draw(t, "excerpts") {
				v.Rows = append(v.Rows, rapid.SliceOfN(rapid.Byte(), 0, 5).Draw(t, "between")...)
				from := rapid.IntRange(0, len(value)).Draw(t, "from")
				text := value[from:rapid.IntRange(from, len(value)).Draw(t, "to")]
				wrong := rapid.SampledFrom([]int{0, 0, 0, 1, 500}).Draw(t, "wrong")
				v.Excerpts = append(v.Excerpts, record.Excerpt{At: int32(len(v.Rows)), From: int32(from + wrong), Size: int32(len(text))})
				v.Rows = append(v.Rows, text...)
			}
			builder.Add(&record.Message{Value: value}, &v)
			sent = append(sent, v.Rows)
		}
		if err := b.Decode(builder.Finish(Header{})[0]); err != nil {
			t.Fatal(err)
		}
		for i, want := range sent {
			if got := b.Records[i].Rows; !bytes.Equal(got, want) {
				t.Fatalf("record %d has the rows %x, want %x", i, got, want)
			}
		}
	})
}

func TestAnExcerptIsSentOnce(t *testing.T) {
	value := make([]byte, 10_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value) // it never fails
	builder := NewBuilder(1)
	builder.Add(&record.Message{Value: value}, &record.Verdict{Rows: value, Excerpts: []record.Excerpt{{Size: int32(len(value))}}})
	if size := len(builder.Finish(Header{})[0]); size > len(value)+200 {
		t.Errorf("a batch of %d bytes for a value of %d", size, len(value))
	}
}
