package retention

import (
	"context"
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/objects"
)

// Order is what a tap's shards are to drop. Carrying it out twice does no harm.
type Order struct {
	// Raw has the messages.
	Raw iceberg.Rows `json:"raw"`
	// Refusals has the RefusalOf those that have rows in quarantine, sorted.
	Refusals []uint64 `json:"refusals,omitempty"`
	// Generation is the one whose key index has the entries to forget, and Through how far raw had come with those.
	Generation int64        `json:"generation"`
	Through    batch.Cursor `json:"through"`
}

// ReadOrder reads the order that the shards may have yet to carry out. It is empty if there is none, or if its file
// is lost: the messages then stay, which is no reason to stop the tap.
func ReadOrder(ctx context.Context, lake *iceberg.Lake, s State) (o Order, err error) {
	if err = Get(ctx, lake, s.Order, &o); errors.Is(err, objects.ErrNotFound) {
		return Order{}, nil
	}
	return o, err
}

// RefusalOf names a message as its rows of quarantine can.
func RefusalOf(partition, offset, loadedAt int64) uint64 {
	var room [32]byte
	return xxh3.Hash(row.AppendLong(row.AppendLong(row.AppendLong(room[:0], partition), offset), loadedAt))
}

// Forget is some entries of the shards' key indexes that stand only for dropped events.
type Forget struct {
	// Digests has them one after another. That of a key must stay if the key has had a message since.
	Digests []byte `json:"digests"`
}
