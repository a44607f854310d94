package api

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/taplake/taplake/pipeline/producer"
)

// The ways in which a request's body can hold records.
const (
	// FrameLines is a record on each line. Blank lines are skipped.
	FrameLines = "lines"
	// FrameLengths is each record after its length in four bytes, big-endian. It can carry any bytes.
	FrameLengths = "lengths"
)

// WriteFrame writes one record as FrameLengths has it.
func WriteFrame(w *bufio.Writer, value []byte) error {
	_, _ = w.Write(binary.BigEndian.AppendUint32(w.AvailableBuffer(), uint32(len(value)))) // the next write repeats an error
	_, err := w.Write(value)
	return err
}

const frameBuffer = 256 << 10

// eachFrame visits the records of a body. A value is valid until visit returns.
func eachFrame(body io.Reader, framing string, visit func([]byte) error) error {
	source := &failingReader{Reader: body}
	scanner := bufio.NewScanner(source)
	scanner.Buffer(make([]byte, frameBuffer), producer.MaxRecordBytes+4)
	switch framing {
	case "", FrameLines:
		scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			return bufio.ScanLines(data, atEOF && !source.failed) // half a line is no record
		})
	case FrameLengths:
		scanner.Split(scanLengths)
	default:
		return Invalid("framing is %s or %s, not %q", FrameLines, FrameLengths, framing)
	}
	for scanner.Scan() {
		if framing != FrameLengths && len(bytes.TrimSpace(scanner.Bytes())) == 0 {
			continue
		}
		if err := visit(scanner.Bytes()); err != nil {
			return err
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return tooLarge("a record", producer.MaxRecordBytes)
	case err != nil:
		return Invalid("the request's body was cut short: %v", err)
	}
	return nil
}

func scanLengths(data []byte, atEOF bool) (advance int, value []byte, err error) {
	if len(data) >= 4 {
		if end := 4 + int64(binary.BigEndian.Uint32(data)); end <= int64(len(data)) {
			return int(end), slices.Clip(data[4:end]), nil
		}
	}
	if atEOF && len(data) > 0 {
		return 0, nil, io.ErrUnexpectedEOF
	}
	return 0, nil, nil
}

// failingReader tells a body that broke off from one that ended, which bufio.Scanner does not.
type failingReader struct {
	io.Reader
	failed bool
}

func (r *failingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}
