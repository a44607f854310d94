package parquet

import (
	"errors"
	"fmt"
	"io"

	pqcompress "github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/taplake/taplake/pipeline/compress"
)

const (
	// maxHeaderBytes leaves room for the statistics that other writers put in a page's header.
	maxHeaderBytes = 16 << 10
	// maxPlainBytes is far above any page that is written, and stops a damaged header from taking all memory.
	maxPlainBytes = 512 << 20
)

// page is a decompressed page. Only a V2 page has its levels apart from data.
type page struct {
	pageHeader
	reps, defs, data []byte
}

// pageStream reads the pages of a column chunk through a window. A page is valid until the next one.
type pageStream struct {
	source      Source
	codec       pqcompress.Compression
	offset, end int64 // the part of the chunk that has not been read yet
	windowBytes int
	window      []byte
	unread      []byte // the end of window
	plain       []byte
	valuesLeft  int64
}

func (s *pageStream) start(source Source, chunk *metadata.ColumnChunkMetaData, windowBytes int) error {
	s.source, s.codec, s.windowBytes, s.valuesLeft = source, chunk.Compression(), windowBytes, chunk.NumValues()
	s.offset, s.unread = chunk.DataPageOffset(), nil
	if at := chunk.DictionaryPageOffset(); chunk.HasDictionaryPage() && at > 0 {
		s.offset = min(s.offset, at)
	}
	s.end = s.offset + chunk.TotalCompressedSize()
	if s.offset < 0 || s.end < s.offset || s.end > source.Size() {
		return errors.New("the footer places it outside the file")
	}
	return nil
}

func (s *pageStream) release() {
	putBuffer(s.window)
	putBuffer(s.plain)
	*s = pageStream{}
}

func (s *pageStream) more() bool { return s.valuesLeft > 0 }

// fill reads on until n bytes are unread, or the chunk ends.
func (s *pageStream) fill(n int) error {
	kept := len(s.unread)
	if kept >= n || s.offset == s.end {
		return nil
	}
	size := kept + int(min(int64(max(n, s.windowBytes)-kept), s.end-s.offset))
	s.window = grow(append(s.window[:0], s.unread...), size-kept)[:size]
	if read, err := s.source.ReadAt(s.window[kept:], s.offset); read < size-kept {
		return err
	}
	s.offset += int64(size - kept)
	s.unread = s.window
	return nil
}

func (s *pageStream) next() (page, error) {
	if err := s.fill(maxHeaderBytes); err != nil {
		return page{}, err
	}
	header, size, err := readPageHeader(s.unread)
	if err != nil {
		return page{}, fmt.Errorf("a page header is damaged: %w", err)
	}
	if header.kind != dictionaryPage {
		s.valuesLeft -= int64(header.values)
	}
	if s.valuesLeft < 0 || header.plainBytes > maxPlainBytes {
		return page{}, errors.New("a page header is damaged: the page is larger than its column")
	}
	s.unread = s.unread[size:]
	if err := s.fill(header.storedBytes); err != nil {
		return page{}, err
	}
	if len(s.unread) < header.storedBytes {
		return page{}, io.ErrUnexpectedEOF
	}
	stored := s.unread[:header.storedBytes]
	s.unread = s.unread[header.storedBytes:]
	levelBytes := header.repBytes + header.defBytes
	p := page{header, stored[:header.repBytes], stored[header.repBytes:levelBytes], stored[levelBytes:]}
	if !header.uncompressed && len(p.data) > 0 {
		p.data, err = s.decompress(p.data, header.plainBytes-levelBytes)
	}
	return p, err
}

func (s *pageStream) decompress(stored []byte, size int) (plain []byte, err error) {
	s.plain = grow(s.plain[:0], size)
	if s.codec == pqcompress.Codecs.Zstd {
		plain, err = compress.Unzstd(s.plain, stored)
	} else {
		var codec pqcompress.Codec
		if codec, err = pqcompress.GetCodec(s.codec); err == nil {
			plain, err = pqcompress.Decode(codec, s.plain[:size], stored)
		}
	}
	if err == nil && len(plain) != size {
		err = fmt.Errorf("a page holds %d bytes, and its header says %d", len(plain), size)
	}
	return plain, err
}
