package search

import "github.com/zeebo/xxh3"

// Intact reports whether the chunks that read gives are the bytes that were stored. It holds one chunk at a time.
func (f File) Intact(read func(location string) []byte) bool {
	hash := xxh3.New()
	for _, location := range f.Chunks {
		_, _ = hash.Write(read(location)) // never fails
	}
	return sumOf(hash) == f.Sum
}
