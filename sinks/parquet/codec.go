package parquet

import (
	pqcompress "github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/taplake/taplake/pipeline/data/compress"
)

// arrow-go's reader takes its codecs from a table of the process. Its own zstd is in Go, and slower than libzstd.
func init() {
	own, _ := pqcompress.GetCodec(pqcompress.Codecs.Zstd) // it always has that one
	pqcompress.RegisterCodec(pqcompress.Codecs.Zstd, pageCodec{own})
}

// pageCodec is arrow-go's zstd, with our way to decompress.
type pageCodec struct{ pqcompress.Codec }

// DecodeWithError implements pqcompress.ErrorCodec. A page that fits into dst is put there.
func (pageCodec) DecodeWithError(dst, src []byte) ([]byte, error) {
	return compress.Unzstd(dst[:0:len(dst)], src)
}
