package bus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/limits"
)

const (
	atLength    = 8
	atLastDelta = 23
)

// storedBatch is a batch of values at an offset, that claims so many offsets.
func storedBatch(offset int64, offsets int, values ...string) []byte {
	messages := make([]record.Message, len(values))
	for i, value := range values {
		messages[i].Value = []byte(value)
	}
	batch := appendBatch(nil, messages, 1)
	binary.BigEndian.PutUint64(batch, uint64(offset))
	binary.BigEndian.PutUint32(batch[atLastDelta:], uint32(offsets-1))
	return seal(batch)
}

func seal(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[atLength:], uint32(len(batch)-atLeaderEpoch))
	binary.BigEndian.PutUint32(batch[atCRC:], batchCRC(batch))
	return batch
}

func compressed(batch []byte, codec compress.Compression) []byte {
	out := bytes.NewBuffer(slices.Clone(batch[:batchHeaderBytes]))
	w := codec.Codec().NewWriter(out)
	_, _ = w.Write(batch[batchHeaderBytes:])
	_ = w.Close()
	out.Bytes()[atAttributes+1] |= byte(codec)
	return seal(out.Bytes())
}

func decodeReply(d *decoder, batches []byte, from int64) (to int64, err error) {
	c, err := newFetchReply(&kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: batches}}}}}, from)
	if err != nil {
		return 0, err
	}
	return c.decode(d, from, 1<<30)
}

func TestDecodingAReply(t *testing.T) {
	flipped := storedBatch(0, 1, "a")
	flipped[len(flipped)-2] ^= 1
	short := storedBatch(0, 2, "a", "b")
	old := storedBatch(0, 1, "a")
	old[atMagic] = 1
	unknown := storedBatch(0, 1, "a")
	unknown[atAttributes+1] |= codecBits
	tiny := storedBatch(0, 1, "a")
	binary.BigEndian.PutUint32(tiny[atLength:], 20)
	for name, c := range map[string]struct {
		batches [][]byte
		want    string
	}{
		"only empty batches":        {[][]byte{storedBatch(0, 3), storedBatch(3, 2)}, "[] to 5"},
		"compacted":                 {[][]byte{storedBatch(4, 3, "a"), storedBatch(7, 1), storedBatch(20, 1, "b")}, "[a@4 b@20] to 21"},
		"a batch that is cut off":   {[][]byte{storedBatch(0, 1, "a"), storedBatch(1, 1, "b")[:65]}, "[a@0] to 1"},
		"snappy as Java frames it":  {[][]byte{compressed(storedBatch(0, 1, "a"), compress.Snappy)}, "[a@0] to 1"},
		"a flipped bit":             {[][]byte{flipped}, "the batch at offset 0: it fails its CRC"},
		"fewer records than stated": {[][]byte{seal(short[:len(short)-3])}, "the batch at offset 0: its records are damaged"},
		"an unknown compression":    {[][]byte{seal(unknown)}, "the unknown compression 7"},
		"a length below a header's": {[][]byte{tiny}, "its records are damaged"},
		"an old format":             {[][]byte{old}, "message format 1"},
	} {
		var d decoder
		to, err := decodeReply(&d, slices.Concat(c.batches...), 0)
		var shown []string
		for _, m := range d.messages {
			shown = append(shown, fmt.Sprintf("%s@%d", m.Value, m.Offset))
		}
		if got := fmt.Sprint(shown, " to ", to, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func sampleText(size int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for len(text) < size {
		text = fmt.Appendf(text, `"field%d":"%x some words",`, random.IntN(20), random.Uint32())
	}
	return text[:size]
}

func TestEveryFormOfLZ4Frame(t *testing.T) {
	noise := make([]byte, 100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	want := slices.Concat(sampleText(200<<10), noise, make([]byte, 5<<20))
	for _, options := range [][]lz4.Option{
		{},
		{lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)},
		{lz4.BlockSizeOption(lz4.Block256Kb), lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(want)))},
	} {
		var frame bytes.Buffer
		w := lz4.NewWriter(&frame)
		if err := w.Apply(options...); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(want)
		_ = w.Close()
		got := newBuffer(0)
		if err := expand(got, compress.Lz4, frame.Bytes()); err != nil || !bytes.Equal(got.bytes, want) {
			t.Errorf("with %v: got other bytes, or %v", options, err)
		}
		room := make([]byte, len(want))
		if n, ok := undoLZ4(room, frame.Bytes()); !ok || !bytes.Equal(room[:n], want) {
			t.Errorf("with %v: the direct way declined, or gave other bytes", options)
		}
		if _, ok := undoLZ4(room[1:], frame.Bytes()); ok {
			t.Errorf("with %v: the direct way passed with too little room", options)
		}
		for _, other := range [][]byte{frame.Bytes()[:frame.Len()-1], frame.Bytes()[:frame.Len()/2], bytes.Repeat(frame.Bytes(), 2)} {
			if _, ok := undoLZ4(room, other); ok {
				t.Errorf("with %v: the direct way took %d bytes for one whole frame", options, len(other))
			}
		}
		if err := expand(newBuffer(0), compress.Lz4, frame.Bytes()[:frame.Len()-9]); err == nil {
			t.Errorf("with %v: a frame that was cut off passed", options)
		}
	}
}

func TestBatchesBeyondTheSharedBufferKeepTheirBytes(t *testing.T) {
	var batches []byte
	values := []string{"small", strings.Repeat("a", 3<<20), string(sampleText(100 << 10)), strings.Repeat("b", 9<<20), "last"}
	for i, value := range values {
		batches = append(batches, compressed(storedBatch(int64(i), 1, value), compress.Lz4)...)
	}
	var d decoder
	if _, err := decodeReply(&d, batches, 0); err != nil {
		t.Fatal(err)
	}
	if !slices.EqualFunc(d.messages, values, func(m record.Message, value string) bool { return string(m.Value) == value }) {
		t.Error("the messages have other values")
	}
}

func TestABatchThatExpandsTooFarIsRefused(t *testing.T) {
	var frame bytes.Buffer
	w, zeros := lz4.NewWriter(&frame), make([]byte, 1<<20)
	for range limits.ExpandedBatchBytes>>20 + 1 {
		_, _ = w.Write(zeros)
	}
	_ = w.Close()
	if err := expand(newBuffer(limits.ExpandedBatchBytes), compress.Lz4, frame.Bytes()); !errors.Is(err, errExpandsTooFar) {
		t.Errorf("got %v", err)
	}
}

func FuzzDecodingAReply(f *testing.F) {
	for _, codec := range []compress.Compression{compress.Gzip, compress.Snappy, compress.Lz4, compress.Zstd} {
		f.Add(compressed(storedBatch(0, 2, "first", "second"), codec))
	}
	f.Add(storedBatch(3, 1, "plain"))
	f.Fuzz(func(t *testing.T, batch []byte) {
		if len(batch) >= batchHeaderBytes {
			batch = seal(slices.Clone(batch))
		}
		var d decoder
		defer d.reset()
		if to, err := decodeReply(&d, batch, 1); err == nil && to < 1 {
			t.Errorf("the reader went back to offset %d", to)
		}
	})
}

func BenchmarkDecodeLZ4(b *testing.B) {
	const records, size = 500, 1200
	var values []string
	for value := range slices.Chunk(sampleText(records*size), size) {
		values = append(values, string(value))
	}
	batch := compressed(storedBatch(0, records, values...), compress.Lz4)
	b.SetBytes(records * size)
	b.ReportAllocs()
	var d decoder
	for b.Loop() {
		d.reset()
		if _, err := decodeReply(&d, batch, 0); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*records), "ns/record")
}
