package needless

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/zeebo/xxh3"
)

const (
	// pileMessages is how many messages are held in memory at once, unless that would take over mostPiles files.
	pileMessages = 100_000
	mostPiles    = 512
	// thinAt is how many messages one key gathers before it is asked which it still needs.
	thinAt = 4096
)

// Groups brings together the messages of each key, in the order in which they were added. If they are many, it deals
// them out by key into piles on disk, and reads those back one at a time.
type Groups struct {
	// Thin, if set, is given the messages so far of a key that has many, and returns those that are to stay.
	Thin func([]*Message) ([]*Message, error)

	piles []pile
	keys  map[string]*group
}

type pile struct {
	file    *os.File
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

type group struct {
	messages []*Message
	thinned  int // how many the last Thin left
}

// NewGroups makes room for about so many messages. Its files in dir have no names, so no crash leaves them behind.
func NewGroups(dir string, messages int64) (*Groups, error) {
	g := &Groups{keys: map[string]*group{}}
	if messages <= pileMessages {
		return g, nil
	}
	err := os.MkdirAll(dir, 0o700)
	for range min(messages/pileMessages+1, mostPiles) {
		var file *os.File
		if err == nil {
			file, err = os.CreateTemp(dir, "retention")
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("make room to sort raw's messages: %w", err), g.Close())
		}
		buffer := bufio.NewWriterSize(file, 16<<10)
		g.piles, err = append(g.piles, pile{file, buffer, gob.NewEncoder(buffer)}), os.Remove(file.Name())
	}
	return g, err
}

// Add adds a message, which is the caller's no longer.
func (g *Groups) Add(m *Message) error {
	if len(g.piles) == 0 {
		return g.gather(m)
	}
	return g.piles[xxh3.Hash(m.Cue.Verdict.Key)%uint64(len(g.piles))].encoder.Encode(m)
}

func (g *Groups) gather(m *Message) (err error) {
	own := g.keys[string(m.Cue.Verdict.Key)]
	if own == nil {
		own = new(group)
		g.keys[string(m.Cue.Verdict.Key)] = own
	}
	if own.messages = append(own.messages, m); g.Thin != nil && len(own.messages) >= max(thinAt, 2*own.thinned) {
		own.messages, err = g.Thin(own.messages)
		own.thinned = len(own.messages)
	}
	return err
}

// Each visits the messages of each key, once all have been added.
func (g *Groups) Each(visit func([]*Message) error) error {
	for i := range max(1, len(g.piles)) {
		if i < len(g.piles) {
			if err := g.read(g.piles[i]); err != nil {
				return fmt.Errorf("sort raw's messages: %w", err)
			}
		}
		for _, own := range g.keys {
			if len(own.messages) == 0 {
				continue
			}
			if err := visit(own.messages); err != nil {
				return err
			}
		}
		clear(g.keys)
	}
	return nil
}

func (g *Groups) read(p pile) error {
	if err := p.buffer.Flush(); err != nil {
		return err
	}
	_, err := p.file.Seek(0, io.SeekStart)
	for decoder := gob.NewDecoder(p.file); err == nil; {
		m := new(Message)
		if err = decoder.Decode(m); err == nil {
			err = g.gather(m)
		}
	}
	if errors.Is(err, io.EOF) {
		return p.file.Truncate(0)
	}
	return err
}

// Close frees the piles.
func (g *Groups) Close() (err error) {
	for _, p := range g.piles {
		err = errors.Join(err, p.file.Close())
	}
	return err
}
