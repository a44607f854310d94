package shard

import (
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
)

// Script is what has happened to all the keys of a tap at once, for a Rehearsal: the loads that deleted by absence,
// and the truncates. Each begins a scene, and scene 0 is before them all.
type Script struct {
	// Watched is the earliest load whose unread parents still withhold the keys that neither it nor a later one had, or 0.
	Watched int64

	scenes []scene
	active int64 // as ActiveVersion
}

type scene struct {
	// keys is what the shard remembers of all keys, in this scene.
	keys storedKeys
	// One of these began it, unless nothing did.
	deleting *load
	truncate *item
}

// NewScript begins the script of a tap that has had some loads, which come latest first.
func NewScript(loads []control.Load) (*Script, error) {
	s := &Script{scenes: make([]scene, 1)}
	for _, l := range loads {
		end, err := EndOf(l)
		if err != nil {
			return nil, err
		}
		if len(end.Unread) > 0 {
			s.Watched = l.ID
		}
		if surveys(end) && l.State != control.LoadShort {
			break
		}
	}
	return s, nil
}

// Scene is the number of the latest scene.
func (s *Script) Scene() int { return len(s.scenes) - 1 }

// Pause adds a scene in which nothing happens, to keep in step with another script.
func (s *Script) Pause() { s.scenes = append(s.scenes, scene{keys: s.scenes[s.Scene()].keys}) }

// Delete adds the scene of a full load that deletes what it lacks.
func (s *Script) Delete(stored control.Load) error {
	s.Pause()
	l, err := decodeLoad(stored)
	if err != nil {
		return err
	}
	if l.end.Activates != nil {
		if *l.end.Activates <= s.active {
			return nil
		}
		s.active = *l.end.Activates
	}
	now := &s.scenes[s.Scene()]
	if keys := &now.keys; l.ID > keys.AbsentBefore {
		now.deleting, keys.AbsentBefore, keys.SomeSpared = l, l.ID, l.partial()
	} else if keys.SomeSpared {
		now.deleting = l
	}
	return nil
}

// Truncate adds the scene of a truncate with an ordering value, which the script keeps.
func (s *Script) Truncate(order []byte, place record.Place) {
	s.Pause()
	if now := &s.scenes[s.Scene()]; now.keys.isNewTruncate(order) {
		now.keys.noteTruncate(order)
		now.truncate = &item{Record: &batch.Record{Verdict: record.Verdict{Kind: record.Truncate, Order: order}}, Replayed: batch.Replayed{Place: place}}
	}
}
