//go:build !cgo

package compress

import (
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/taplake/taplake/pipeline/data/compress/match"
)

// Neither constructor can fail with these options.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(level)),
			zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil)
		return d
	})
)

func encode(dst, src []byte) []byte {
	dst, _ = withRoom(dst, len(src)/2)
	return encoder().EncodeAll(src, dst)
}

func decode(dst, src []byte) ([]byte, error) { return decoder().DecodeAll(src, dst) }

// The shortcuts need libzstd, so both decline.
func skim(dst, _ []byte) (_ []byte, ok bool)                      { return dst, false }
func encodeAt(_ match.Anchors, dst, _ []byte) (_ []byte, ok bool) { return dst, false }
