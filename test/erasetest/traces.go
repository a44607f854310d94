// Package erasetest erases a key from a running taplake, and searches every byte that it keeps for what is left. The unit
// tests run that on the embedded stack, and the integration tests on real services.
package erasetest

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// The search shares no code with taplake, and does not go by what a file is meant to be. It unpacks whatever looks like zstd,
// a block of Avro or base 64, wherever that stands: in a Parquet page, a broker's segment or a free page of SQLite.

// Visit is shown the bytes of one place, such as a file, a topic or a table of the database.
type Visit func(place string, data []byte)

// Folder visits every file below a folder. Files may come and go meanwhile.
func Folder(t testing.TB, dir string, visit Visit) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
			visit(filepath.ToSlash(path), data)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

var (
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
	avroMagic = []byte("Obj\x01")
	base64Run = regexp.MustCompile(`"[A-Za-z0-9+/]{20,}={0,2}"`)
)

// searcher looks for some bytes.
type searcher struct {
	needles [][]byte
	zstd    *zstd.Decoder
}

func (s searcher) finds(data []byte, depth int) bool {
	for _, needle := range s.needles {
		if bytes.Contains(data, needle) {
			return true
		}
	}
	for _, inner := range s.unpack(data, depth) {
		if s.finds(inner, depth-1) {
			return true
		}
	}
	return false
}

// unpack keeps what it could read before an error, since a frame is followed by other bytes.
func (s searcher) unpack(data []byte, depth int) (all [][]byte) {
	if depth == 0 {
		return nil
	}
	for rest := data; ; rest = rest[len(zstdMagic):] {
		at := bytes.Index(rest, zstdMagic)
		if at < 0 {
			break
		}
		if rest = rest[at:]; s.zstd.Reset(bytes.NewReader(rest)) == nil {
			plain, _ := io.ReadAll(s.zstd)
			all = append(all, plain)
		}
	}
	for _, text := range base64Run.FindAll(data, -1) {
		plain, _ := base64.StdEncoding.AppendDecode(nil, text[1:len(text)-1])
		all = append(all, plain)
	}
	return append(all, avroBlocks(data)...)
}

// avroBlocks inflates those of a container file, which ends with the marker that stands before each.
func avroBlocks(data []byte) (all [][]byte) {
	const markerBytes = 16
	if !bytes.HasPrefix(data, avroMagic) || len(data) < markerBytes {
		return nil
	}
	for _, block := range bytes.Split(data, data[len(data)-markerBytes:])[1:] {
		rest := bytes.NewReader(block)
		_, _ = binary.ReadVarint(rest) // its count
		_, _ = binary.ReadVarint(rest) // and its size
		plain, _ := io.ReadAll(flate.NewReader(rest))
		all = append(all, plain)
	}
	return all
}
