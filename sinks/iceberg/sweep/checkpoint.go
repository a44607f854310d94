package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/compress"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
)

const checkpointVersion = 1

// checkpoint is all that decides which files are dead, at one moment.
type checkpoint struct {
	Version int `json:"version"`
	// Tables has the current metadata files in each folder. That of a dropped table has none.
	Tables  map[string][]string `json:"tables"`
	Writers map[string]writer   `json:"writers"`
	// Commits has the last entry of each tap's commit log, by tap ID.
	Commits map[string]int64 `json:"commits"`

	unnoted []string // the metadata of tables whose folders the database does not list yet
}

type writer struct {
	Epoch int64    `json:"epoch"`
	Floor int64    `json:"floor"`
	State []string `json:"state,omitempty"`
	// Opaque says that its State could not be read, so all its state files must stay.
	Opaque bool `json:"opaque,omitempty"`
}

func (s Sweeper) takeCheckpoint(ctx context.Context, now time.Time) error {
	c, err := s.observe(ctx)
	if err != nil {
		return err
	}
	for _, metadata := range c.unnoted {
		if err := s.DB.NoteLocation(ctx, metadata); err != nil {
			return err
		}
	}
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return s.DB.AddCheckpoint(ctx, now.UnixMilli(), compress.Zstd(nil, body))
}

func parseCheckpoint(body []byte) (c checkpoint, err error) {
	if body, err = compress.Unzstd(nil, body); err == nil {
		err = json.Unmarshal(body, &c)
	}
	if err == nil && c.Version != checkpointVersion {
		err = fmt.Errorf("it has format %d, and this taplake reads %d", c.Version, checkpointVersion)
	}
	if err != nil {
		return checkpoint{}, fmt.Errorf("read a checkpoint: %w", err)
	}
	return c, nil
}

// observe reads the present.
func (s Sweeper) observe(ctx context.Context) (checkpoint, error) {
	c := checkpoint{Version: checkpointVersion, Tables: map[string][]string{}, Writers: map[string]writer{}, Commits: map[string]int64{}}
	var writers []control.Writer
	err := s.DB.View(ctx, func(db control.Store) (err error) {
		if err := c.readTables(ctx, db); err != nil {
			return err
		}
		if writers, err = db.Writers(ctx); err != nil {
			return err
		}
		taps, err := db.Taps(ctx)
		for _, tap := range taps {
			c.Commits[tap.ID] = tap.CommitSeq
		}
		return err
	})
	for _, w := range writers {
		state, err := iceberg.StateFiles(w)
		c.Writers[w.ID] = writer{Epoch: w.Epoch, Floor: w.FileFloor, State: state, Opaque: err != nil}
	}
	return c, err
}

func (c *checkpoint) readTables(ctx context.Context, db control.Store) error {
	locations, err := db.Locations(ctx)
	if err != nil {
		return err
	}
	for _, location := range locations {
		c.Tables[location.Path] = nil
	}
	current, err := db.MetadataUnder(ctx, "")
	for _, metadata := range current {
		location := control.TableLocation(metadata)
		if _, noted := c.Tables[location]; !noted {
			c.unnoted = append(c.unnoted, metadata)
		}
		c.Tables[location] = append(c.Tables[location], metadata)
	}
	return err
}

// mayCommit reports whether the file's writer may still commit it.
func (c *checkpoint) mayCommit(name iceberg.FileName) bool {
	w, known := c.Writers[name.Writer]
	return known && (name.Epoch > w.Epoch || name.Epoch == w.Epoch && name.Number >= w.Floor)
}

// epochs changes whenever a writer is taken over, and so may have left files behind.
func (c *checkpoint) epochs() (sum int64) {
	for _, w := range c.Writers {
		sum += w.Epoch
	}
	return sum
}
