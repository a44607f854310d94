package files

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/taplake/taplake/pipeline/data/charset"
)

const (
	gzipMagic = "\x1f\x8b"
	utf8Mark  = "\xef\xbb\xbf"
)

// unreadable lists what people send in the belief that it is a table, by its first bytes.
var unreadable = []struct{ magic, advice string }{
	{"PK\x03\x04", "an Excel workbook (xlsx) or a zip archive; save the sheet as CSV, or unpack the archive"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook (xls); save the sheet as CSV"},
	{"PAR1\x15", "a Parquet file; export it as JSON Lines or CSV"},
	{"<?xml", "XML; convert it to JSON Lines or CSV"},
	{"<!DOCTYPE", "a web page, perhaps a download that failed"},
	{"<!doctype", "a web page, perhaps a download that failed"},
	{"<html", "a web page, perhaps a download that failed"},
}

// verifyText decodes all of a file that can be read twice, so that none of it is stored if some of it is no text.
func verifyText(src io.Reader, encoding string) error {
	file, ok := src.(io.Seeker)
	if !ok {
		return nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil // a pipe
	}
	text, err := decodeText(src, encoding)
	if err == nil {
		_, err = io.Copy(io.Discard, text)
	}
	if err == nil {
		_, err = file.Seek(start, io.SeekStart)
	}
	return err
}

// Text is the text of a file that holds something other than records.
func Text(src io.Reader, encoding string) (io.Reader, error) { return decodeText(src, encoding) }

// decodeText unpacks src and gives its text as UTF-8.
func decodeText(src io.Reader, encoding string) (io.Reader, error) {
	in, head, err := unpack(src)
	if err != nil {
		return nil, err
	}
	for _, u := range unreadable {
		if bytes.HasPrefix(head, []byte(u.magic)) {
			return nil, fmt.Errorf("cannot read this file: it is %s", u.advice)
		}
	}
	text, err := charset.NewReader(in, encoding)
	return &stickyReader{src: text}, err
}

func unpack(src io.Reader) (*bufio.Reader, []byte, error) {
	in := bufio.NewReaderSize(&stickyReader{src: src}, sniffBytes)
	head, _, err := peek(in)
	if err != nil || !bytes.HasPrefix(head, []byte(gzipMagic)) {
		return in, head, err
	}
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return nil, nil, fmt.Errorf("the gzip data is damaged: %w", err)
	}
	in = bufio.NewReaderSize(&stickyReader{src: unzipped, context: "the gzip data is cut short or damaged"}, sniffBytes)
	head, _, err = peek(in)
	return in, head, err
}

// stickyReader repeats its first error, which bufio reports only once. So a terminal is not asked
// for more after its end of input, and a failure met while peeking is met again while reading.
type stickyReader struct {
	src     io.Reader
	context string
	err     error
}

func (r *stickyReader) Read(p []byte) (n int, err error) {
	if r.err != nil {
		return 0, r.err
	}
	if n, r.err = r.src.Read(p); r.err == nil || errors.Is(r.err, io.EOF) {
		return n, r.err
	}
	if _, undecoded := errors.AsType[*charset.Error](r.err); undecoded {
		r.err = fmt.Errorf("%w; name the file's encoding with --encoding, as in windows-1252, iso-8859-2 or utf-16le", r.err)
	} else if r.context != "" {
		r.err = fmt.Errorf("%s: %w", r.context, r.err)
	}
	return n, r.err
}
