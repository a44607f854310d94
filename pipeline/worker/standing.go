package worker

import (
	"context"
	"fmt"
	"sync"

	"github.com/taplake/taplake/pipeline/bus"
)

// standing is what the rest of the process shares with its member of a group.
type standing struct {
	joined     chan struct{}
	markJoined func()

	mu      sync.Mutex
	offsets bus.GroupOffsets // not yet committed
}

func (e *Env) standing(group string) *standing {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.groups[group]
	if s == nil {
		s = &standing{joined: make(chan struct{}), offsets: bus.GroupOffsets{}}
		s.markJoined = sync.OnceFunc(func() { close(s.joined) })
		e.groups[group] = s
	}
	return s
}

// WaitJoined waits until this process has joined the named groups, after which new taps start at once.
// The first join on a new cluster takes seconds.
func (e *Env) WaitJoined(ctx context.Context, groups ...string) error {
	for _, group := range groups {
		select {
		case <-e.standing(group).joined:
		case <-ctx.Done():
			return fmt.Errorf("%s has not joined its consumer group: %w", group, ctx.Err())
		}
	}
	return nil
}

// ShowOffset tells Kafka, within a second or so, how far a group has come in a partition. That is for
// lag tools and autoscalers: nothing resumes from it. It does no I/O.
func (e *Env) ShowOffset(group, topic string, partition int, offset int64) {
	s := e.standing(group)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offsets.Set(topic, partition, offset)
}

// commit sends the offsets that were shown since the last commit, and keeps them if that fails.
func (s *standing) commit(ctx context.Context, member *bus.Member) error {
	s.mu.Lock()
	offsets := s.offsets
	s.offsets = bus.GroupOffsets{}
	s.mu.Unlock()
	if len(offsets) == 0 {
		return nil
	}
	err := member.Commit(ctx, offsets)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		for topic, partitions := range s.offsets {
			for p, offset := range partitions {
				offsets.Set(topic, p, offset)
			}
		}
		s.offsets = offsets
	}
	return err
}
