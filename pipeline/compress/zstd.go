// Package compress is the one zstd that taplake writes with: libzstd where cgo is on, which takes
// little more than half the time, and a Go one elsewhere. Each reads what the other wrote.
package compress

import "slices"

const level = 1

// Zstd appends src to dst as one zstd frame. It is safe for concurrent use.
func Zstd(dst, src []byte) []byte { return encode(dst, src) }

// Unzstd appends the content of the zstd frame src to dst. It is fastest when dst has room.
func Unzstd(dst, src []byte) ([]byte, error) { return decode(dst, src) }

// spare makes sure that b has room for n more bytes, and returns that room too.
func spare(b []byte, n int) (grown, room []byte) {
	b = slices.Grow(b, n)
	return b, b[len(b):cap(b)]
}
