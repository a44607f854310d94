// Package match finds the repeats in text, for zstd to encode.
//
// zstd's own search tries nearly every byte. What repeats in JSON is names and whole values, and those begin
// at a quote. What repeats in other text is mostly words. So this one tries only those places, its anchors,
// and can afford to look much further back. It is written in C, for vector instructions and prefetching,
// and exists only where libzstd does.
package match

// WindowBits bounds the text. Its 8 MiB are the most that every reader of zstd must accept.
const WindowBits = 23

// Anchors says where a search expects repeats to begin.
type Anchors int

// The anchors.
const (
	// Quotes is each quote that may open a string of JSON.
	Quotes Anchors = iota
	// Words is each space or control character before three other bytes. The length of a Parquet value ends in one.
	Words
)

// Sequence is some literal bytes, and then Match bytes that also stand Offset bytes earlier. One with no
// match ends a block. It is laid out as libzstd's ZSTD_Sequence.
type Sequence struct{ Offset, Literals, Match, _ uint32 }
