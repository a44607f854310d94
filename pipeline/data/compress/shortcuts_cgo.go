//go:build cgo

package compress

/*
#include <stddef.h>

// github.com/DataDog/zstd builds libzstd into the program, but has no Go names for these.
void *ZSTD_createCCtx(void);
size_t ZSTD_freeCCtx(void *context);
size_t ZSTD_CCtx_reset(void *context, int what);
size_t ZSTD_CCtx_setParameter(void *context, int parameter, int value);
size_t ZSTD_compress2(void *context, void *dst, size_t room, const void *src, size_t size);
size_t ZSTD_compressSequencesAndLiterals(void *context, void *dst, size_t room, const void *sequences, size_t count,
	const void *literals, size_t literalBytes, size_t literalRoom, size_t size);
unsigned ZSTD_isError(size_t result);
*/
import "C"

import (
	"runtime"
	"unsafe"

	"github.com/DataDog/zstd"

	"github.com/taplake/taplake/pipeline/data/compress/match"
	"github.com/taplake/taplake/pipeline/data/spare"
)

// Numbers from zstd.h. Those above 1000 are outside its stable interface, so check them when it is upgraded.
const (
	resetSession = 1

	paramLevel           = 100
	paramWindowLog       = 101
	paramHashLog         = 102
	paramMinMatch        = 105
	paramTargetLength    = 106 // at this level, the bytes from one try of the search to the next
	paramLiteralCoding   = 1002
	paramBlockDelimiters = 1008
)

// coders keeps libzstd's contexts that have the same parameters, as contexts does.
type coders struct {
	parameters map[C.int]C.int
	idle       chan unsafe.Pointer
}

var (
	skimmers   = newCoders(map[C.int]C.int{paramHashLog: 14, paramMinMatch: 7, paramTargetLength: 4, paramLiteralCoding: 1})
	sequencers = newCoders(map[C.int]C.int{paramWindowLog: match.WindowBits, paramBlockDelimiters: 1})
	finders    spare.Pool[match.Finder]
)

func newCoders(parameters map[C.int]C.int) *coders {
	parameters[paramLevel] = level
	return &coders{parameters, make(chan unsafe.Pointer, 2*runtime.GOMAXPROCS(0))}
}

// acquire gives nil if there is no memory for a context.
func (c *coders) acquire() unsafe.Pointer {
	select {
	case context := <-c.idle:
		return context
	default:
	}
	context := C.ZSTD_createCCtx()
	if context != nil {
		for parameter, value := range c.parameters {
			C.ZSTD_CCtx_setParameter(context, parameter, value)
		}
	}
	return context
}

func (c *coders) release(context unsafe.Pointer) {
	C.ZSTD_CCtx_reset(context, resetSession)
	select {
	case c.idle <- context:
	default:
		C.ZSTD_freeCCtx(context)
	}
}

// run appends the frame that code writes for a page of the given size.
func (c *coders) run(dst []byte, size int, code func(context, room unsafe.Pointer, roomBytes C.size_t) C.size_t) (_ []byte, ok bool) {
	context := c.acquire()
	if context == nil {
		return dst, false
	}
	defer c.release(context)
	dst, room := withRoom(dst, zstd.CompressBound(size))
	written := code(context, start(room), C.size_t(len(room)))
	if C.ZSTD_isError(written) != 0 {
		return dst, false
	}
	return dst[:len(dst)+int(written)], true
}

func start[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

// skim is encode with a search that skips bytes.
func skim(dst, src []byte) (_ []byte, ok bool) {
	return skimmers.run(dst, len(src), func(context, room unsafe.Pointer, roomBytes C.size_t) C.size_t {
		return C.ZSTD_compress2(context, room, roomBytes, start(src), C.size_t(len(src)))
	})
}

// encodeAt is encode with the search of package match.
func encodeAt(anchors match.Anchors, dst, src []byte) (_ []byte, ok bool) {
	if len(src) == 0 || len(src) > 1<<match.WindowBits {
		return dst, false
	}
	f := finders.Get()
	defer finders.Put(f)
	f.Find(src, anchors)
	sequences, literals := f.Sequences, f.Literals
	return sequencers.run(dst, len(src), func(context, room unsafe.Pointer, roomBytes C.size_t) C.size_t {
		return C.ZSTD_compressSequencesAndLiterals(context, room, roomBytes, start(sequences), C.size_t(len(sequences)),
			start(literals), C.size_t(len(literals)), C.size_t(cap(literals)), C.size_t(len(src)))
	})
}
