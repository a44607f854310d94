package objects

import (
	"io"
	"sort"
)

// joined reads several slices as one.
type joined struct {
	parts [][]byte
	ends  []int64 // the offset after each part
}

// join gives a body that can be rewound for a retry.
func join(parts [][]byte) *io.SectionReader {
	j := joined{parts: parts, ends: make([]int64, len(parts))}
	var size int64
	for i, part := range parts {
		size += int64(len(part))
		j.ends[i] = size
	}
	return io.NewSectionReader(j, 0, size)
}

func (j joined) ReadAt(p []byte, offset int64) (n int, err error) {
	i := sort.Search(len(j.ends), func(i int) bool { return j.ends[i] > offset })
	for ; i < len(j.parts) && n < len(p); i++ {
		start := j.ends[i] - int64(len(j.parts[i]))
		n += copy(p[n:], j.parts[i][offset+int64(n)-start:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
