package iceberg

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/parquet"
)

// A session uploads so many files at once, and so many bytes: two full files, with room for their footers.
const (
	uploadsAtOnce = 8
	uploadBytes   = 2*limits.FileBytes + limits.FileBytes/4
)

// uploads stores a session's files while it goes on with its rows.
type uploads struct {
	ctx     context.Context
	lake    *Lake
	room    *semaphore.Weighted
	running sync.WaitGroup

	mu  sync.Mutex
	err error
}

func newUploads(ctx context.Context, lake *Lake) *uploads {
	return &uploads{ctx: ctx, lake: lake, room: semaphore.NewWeighted(uploadBytes)}
}

// start waits for room, and then stores a Parquet file in the background. It reports any earlier failure.
func (u *uploads) start(location string, written *parquet.File) error {
	return u.run(written.Size, func() error {
		defer written.Release()
		return u.lake.put(u.ctx, location, written.Parts...)
	})
}

// startBytes is start for any other file.
func (u *uploads) startBytes(location string, data []byte) error {
	return u.run(int64(len(data)), func() error { return u.lake.put(u.ctx, location, data) })
}

func (u *uploads) run(size int64, put func() error) error {
	weight := min(max(size, uploadBytes/uploadsAtOnce), uploadBytes)
	if err := u.room.Acquire(u.ctx, weight); err != nil {
		return err
	}
	u.running.Go(func() {
		defer u.room.Release(weight)
		if err := put(); err != nil {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.err = err
		}
	})
	return u.failure()
}

func (u *uploads) wait() error {
	u.running.Wait()
	return u.failure()
}

func (u *uploads) failure() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.err
}
