//go:build cgo

package compress

import (
	"runtime"

	"github.com/DataDog/zstd"
	frame "github.com/klauspost/compress/zstd"
)

// contexts keeps libzstd's working memory between calls. It is not a sync.Pool, because that memory
// is C's and the collector would drop and remake it without knowing its cost.
var contexts = make(chan zstd.Ctx, 2*runtime.GOMAXPROCS(0))

func acquire() zstd.Ctx {
	select {
	case c := <-contexts:
		return c
	default:
		return zstd.NewCtx()
	}
}

func release(c zstd.Ctx) {
	select {
	case contexts <- c:
	default:
	}
}

func encode(dst, src []byte) []byte {
	c := acquire()
	defer release(c)
	dst, room := withRoom(dst, zstd.CompressBound(len(src)))
	out, err := c.CompressLevel(room, src, level)
	if err != nil {
		panic("zstd failed with room for any output: " + err.Error())
	}
	return dst[:len(dst)+len(out)]
}

func decode(dst, src []byte) ([]byte, error) {
	const trustedSize = 1 << 30
	c := acquire()
	defer release(c)
	var header frame.Header
	if header.Decode(src) == nil && header.HasFCS && header.FrameContentSize < trustedSize {
		var room []byte
		dst, room = withRoom(dst, max(int(header.FrameContentSize), 1))
		if n, err := c.DecompressInto(room, src); !zstd.IsDstSizeTooSmallError(err) {
			return dst[:len(dst)+max(n, 0)], err
		}
	}
	out, err := c.Decompress(nil, src)
	return append(dst, out...), err
}
