// Package retention is what the parts of a tap's retention tell one another.
//
// The rebuild stage finds the messages that raw can do without, and stores them as an Order. The shards carry that out,
// each for the rows that it holds, and a replay leaves its rows out meanwhile, so no one sees half of it. With the
// Order, the stage stores the messages that the dropped ones have left to stand alone: an undo of those, the Relied,
// could not bring back what they beat.
//
// All of it is the state of one writer for each tap, with files for what grows. None of it has a key or a value.
package retention

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/sinks/iceberg"
)

// Format is the version of State, and of the files that it names.
const Format = 1

// Writer is the ID of the writer that has a tap's State.
func Writer(tapID string) string { return tapID + ".retention" }

// State is how far a tap's retention has come.
type State struct {
	Format int `json:"format"`
	// Orders counts the orders so far. Order locates the last one, until every shard has carried it out.
	Orders int64  `json:"orders,omitempty"`
	Order  string `json:"order,omitempty"`
	// Forget locates that order's lists of index entries.
	Forget []string `json:"forget,omitempty"`
	Relied string   `json:"relied,omitempty"`
	// Notes locates what the stage keeps for itself between two searches.
	Notes string `json:"notes,omitempty"`
}

// Files lists the files that the state names.
func (s *State) Files() (locations []string) {
	for _, location := range append([]string{s.Order, s.Relied, s.Notes}, s.Forget...) {
		if location != "" {
			locations = append(locations, location)
		}
	}
	return locations
}

// Read reads a tap's state, which is zero if it has never had retention.
func Read(ctx context.Context, tx control.Store, tapID string) (s State, err error) {
	writer, err := tx.Writers.Get(ctx, Writer(tapID))
	if errors.Is(err, control.ErrNotFound) {
		return s, nil
	}
	if err == nil {
		err = iceberg.OwnerState(writer, &s)
	}
	if s.Format > Format {
		return s, fmt.Errorf("the tap's retention has format %d, which is newer than this taplake: upgrade it", s.Format)
	}
	return s, err
}

// Put stores a value in a file, which lasts for as long as the state names it.
func Put(ctx context.Context, session *iceberg.Session, value any) (location string, err error) {
	text, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	return session.PutState(ctx, "json.zst", compress.Zstd(nil, text))
}

// Get reads what Put stored. With no location, it leaves target as it is.
func Get(ctx context.Context, lake *iceberg.Lake, location string, target any) error {
	if location == "" {
		return nil
	}
	data, err := lake.Objects.Get(ctx, location)
	if err == nil {
		data, err = compress.Unzstd(nil, data)
	}
	if err == nil {
		err = json.Unmarshal(data, target)
	}
	if err != nil {
		return fmt.Errorf("read the tap's retention from %s: %w", location, err)
	}
	return nil
}
