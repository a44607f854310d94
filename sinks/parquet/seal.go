package parquet

import (
	"runtime"

	"github.com/taplake/taplake/pipeline/compress"
)

// asideBytes is the size from which a page is worth a goroutine of its own.
const asideBytes = 16 << 10

// sealers bounds the pages of a process that are compressed beside their writers.
var sealers = make(chan struct{}, runtime.GOMAXPROCS(0))

// sealed is a page on its way through zstd. It is packed once done is closed, or if that is nil.
type sealed struct {
	header pageHeader
	series *compress.Series
	packed []byte
	done   chan struct{}
}

// seal compresses a page, on another processor if one may be free, and releases its buffer. The series
// is in use until the page is packed.
func seal(header pageHeader, page []byte, series *compress.Series) *sealed {
	header.plainBytes = len(page)
	s := &sealed{header: header, series: series}
	if len(page) >= asideBytes {
		select {
		case sealers <- struct{}{}:
			s.done = make(chan struct{})
			go func() {
				s.compress(page)
				<-sealers
				close(s.done)
			}()
			return s
		default:
		}
	}
	s.compress(page)
	return s
}

func (s *sealed) compress(page []byte) {
	s.packed = s.series.Zstd(getBuffer(len(page)+len(page)/128+128), page)
	putBuffer(page)
}

// store waits for a page, and adds it to a part of the column's chunk.
func (c *column) store(to *rope, s *sealed) {
	if s.done != nil {
		<-s.done
	}
	s.header.storedBytes = len(s.packed)
	c.addHeader(to, s.header)
	to.add(s.packed)
	putBuffer(s.packed)
}

// collect stores the column's last page, if that was still being compressed.
func (c *column) collect() {
	if c.sealing != nil {
		c.store(&c.pages, c.sealing)
		c.sealing = nil
	}
}
