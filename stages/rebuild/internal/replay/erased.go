package replay

import (
	"context"

	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/stages/rebuild/internal/losses"
)

// excuseErased leaves out of the serving side of a comparison the rows of erasures that its shards have failed at. The
// new shards have dropped those, and that is no loss. It returns a number that those rows do not exceed.
func (r *Replay) excuseErased(ctx context.Context, v *View, before *losses.Side) (atMost int64, err error) {
	if v.Tap.ErasuresAt == 0 {
		return 0, nil
	}
	list, err := erasure.ReadList(ctx, r.Lake, v.Tap)
	if err != nil || list.Empty() {
		return 0, err
	}
	group := before.Group
	before.Group = func(key []byte, loadedAt int64) ([]byte, error) {
		if list.OfKey(key) != 0 {
			return nil, nil
		}
		return group(key, loadedAt)
	}
	pending, err := r.Lake.DB.Erasures.Pending(ctx, v.Tap.ID)
	for _, e := range pending {
		atMost += e.Messages
	}
	return atMost, err
}
