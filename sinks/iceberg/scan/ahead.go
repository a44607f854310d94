package scan

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"runtime"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/semaphore"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/objects"
)

const (
	// aheadFiles bounds the files that one call of EachAhead reads at once, and aheadBytes what waits of each.
	aheadFiles = 4
	aheadBytes = 16 << 20
	chunkBytes = 256 << 10
)

// Selection is some rows of a file, deleted or not: those at Positions, or all if that is nil.
type Selection struct {
	File
	Positions *roaring.Bitmap
}

// EachAhead calls each with the given fields of the selected rows, in order, and with the index of their selection.
// Other goroutines fetch and decode the rows that come next.
func EachAhead(ctx context.Context, store objects.Store, selections []Selection, fields []row.Field, each func(selection int, position int64, row []byte) error) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var readings []*reading
	for i := range selections {
		for len(readings) < min(len(selections), i+min(aheadFiles, runtime.GOMAXPROCS(0))) {
			r := &reading{Selection: selections[len(readings)], chunks: make(chan *[]byte, aheadBytes/chunkBytes), room: semaphore.NewWeighted(aheadBytes)}
			readings = append(readings, r)
			running.Go(func() {
				defer close(r.chunks)
				r.err = r.read(ctx, store, fields)
			})
		}
		for chunk := range readings[i].chunks {
			for rest := *chunk; len(rest) > 0; {
				position, size := binary.LittleEndian.Uint32(rest), binary.LittleEndian.Uint32(rest[4:])
				if err := each(i, int64(position), rest[8:][:size:size]); err != nil {
					return err
				}
				rest = rest[8+size:]
			}
			readings[i].room.Release(weightOf(*chunk))
			*chunk = (*chunk)[:0]
			spareChunks.Put(chunk)
		}
		if err := readings[i].err; err != nil {
			return err
		}
	}
	return nil
}

var spareChunks = sync.Pool{New: func() any { return new([]byte) }}

// reading is one selection on its way. A chunk has rows, each after its position and its size in four bytes each.
type reading struct {
	Selection
	chunks chan *[]byte
	room   *semaphore.Weighted // for their bytes, since one row may be far larger than chunkBytes
	err    error               // once chunks is closed
}

// weightOf is the room that a chunk takes. Each takes enough that the channel never fills.
func weightOf(chunk []byte) int64 { return int64(min(max(len(chunk), chunkBytes), aheadBytes)) }

func (r *reading) read(ctx context.Context, store objects.Store, fields []row.Field) error {
	reader, source, err := Open(ctx, store, r.File)
	if err != nil {
		return err
	}
	defer source.Close()
	cursor := reader.Rows(ctx, fields)
	defer cursor.Close()
	next := cursor.Next
	if r.Positions != nil {
		positions := r.Positions.Iterator()
		next = func() bool {
			if !positions.HasNext() {
				return false
			}
			if cursor.SkipTo(int64(positions.Next())); !cursor.Next() {
				err = io.ErrUnexpectedEOF
			}
			return err == nil
		}
	}
	for more := true; more; {
		chunk := spareChunks.Get().(*[]byte)
		for len(*chunk) < chunkBytes && more {
			if more = next(); more {
				*chunk = binary.LittleEndian.AppendUint32(*chunk, uint32(cursor.Position()))
				*chunk = append(binary.LittleEndian.AppendUint32(*chunk, uint32(len(cursor.Row()))), cursor.Row()...)
			}
		}
		if err := r.room.Acquire(ctx, weightOf(*chunk)); err != nil {
			return err
		}
		r.chunks <- chunk
	}
	return inFile(r.File, cmp.Or(cursor.Err(), err))
}
