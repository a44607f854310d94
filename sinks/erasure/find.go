package erasure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// Request names some keys of one tap, which may be retired.
type Request struct {
	TapID string
	// Keys are as a person has typed them or, if Stored is set, as the tables spell them.
	Keys   []string
	Stored bool
}

// BadKey says that a request has text which can be no key of its tap. It never quotes that.
type BadKey struct {
	Index int
	Form  string
}

func (e *BadKey) Error() string { return fmt.Sprintf("key number %d is not %s", e.Index+1, e.Form) }

// Findings is what a tap has of some keys.
type Findings struct {
	Tap     control.Tap
	Retired bool
	// Keys is how many are to be listed. Unmatched has the indexes of those of the request that no message has,
	// and Former of those that were taken for a key that the tap had before.
	Keys              int
	Unmatched, Former []int
	// Messages counts rows of raw, Quarantined those of quarantine, and Rows those of each other table by its name.
	Messages, Quarantined int64
	Rows                  map[string]int64

	hashes     []keyindex.Digest
	places     map[Place]bool
	former     FormerKeys
	unseenFrom int64
}

// search is one look at a tap, as of one moment.
//
// A key is a value of the key that the tap has now. Raw has that beside most messages, and only the others are read:
// those that had no readable key, and those from before a change of key. Some of the latter cannot have today's key, as
// a tombstone cannot. They go with the records that had their key of that day, unless one that stays had it too.
type search struct {
	lake *iceberg.Lake
	Findings
	metadata map[control.TableName]string
	// eras has a plan for each key that the tap has had, today's first, and eraOf the era of each version of the plan.
	eras  []*tableplan.Tap
	eraOf map[int64]int

	// wanted has, for each era, the hashes of the request's keys, each with its index there.
	wanted []map[keyindex.Digest]int
	// lookalikes has those of them that are wanted only as another way to write a key's accents.
	lookalikes map[keyindex.Digest]bool
	// refused has the values of keyless messages, unless refusedAltered says that quarantine may not have them as they were sent.
	refused        map[Place][]byte
	refusedAltered bool
	// list has the keys that were erased before, once it is needed.
	list *List

	mu sync.Mutex
	// seen has those of wanted[0] that a message has, and matched the keys of the request that led to any message.
	seen    map[keyindex.Digest]bool
	matched map[int]bool
	// earlier has, for each era but the first, the keys that the wanted records had then.
	earlier []map[keyindex.Digest]int
	// since has today's keys of the messages that once had a key of the request.
	since map[int][]keyindex.Digest
}

// Find reads a tap's raw table for some keys, and counts their rows. It changes nothing.
func Find(ctx context.Context, lake *iceberg.Lake, r Request) (*Findings, error) {
	s := &search{lake: lake, eraOf: map[int64]int{}}
	if err := lake.DB.View(ctx, func(tx control.Store) error { return s.view(ctx, tx, r.TapID) }); err != nil {
		return nil, err
	}
	readers, err := s.newReaders()
	if err != nil {
		return nil, err
	}
	spellings, err := s.spell(r, readers)
	if err != nil {
		return nil, err
	}
	if err := s.readRefused(ctx); err != nil {
		return nil, err
	}
	if err := s.findByKey(ctx); err != nil {
		return nil, err
	}
	if err := s.spareLookalikes(ctx, spellings); err != nil {
		return nil, err
	}
	if err := s.followFormerKeys(ctx, spellings, readers[0].Numeric()); err != nil {
		return nil, err
	}
	if err := s.findByEarlierKey(ctx); err != nil {
		return nil, err
	}
	s.choose(spellings)
	if err := s.countRows(ctx); err != nil {
		return nil, err
	}
	return &s.Findings, s.findFormerDeletions(ctx)
}

// TapOf finds a tap by its ID, and reports whether it has left its plugin.
func TapOf(ctx context.Context, tx control.Store, id string) (_ control.Tap, retired bool, _ error) {
	tap, missing := tx.Taps.Get(ctx, id)
	if !errors.Is(missing, control.ErrNotFound) {
		return tap, false, missing
	}
	all, err := tx.Taps.Retired(ctx)
	if err != nil {
		return tap, false, err
	}
	at := slices.IndexFunc(all, func(t control.Tap) bool { return t.ID == id })
	if at < 0 {
		return tap, false, missing
	}
	tap = all[at]
	tap.ErasuresAt, err = tx.Erasures.ChangedAt(ctx, id)
	return tap, true, err
}

func (s *search) view(ctx context.Context, tx control.Store, tapID string) (err error) {
	if s.Tap, s.Retired, err = TapOf(ctx, tx, tapID); err != nil {
		return err
	}
	if err := s.viewEras(ctx, tx); err != nil {
		return err
	}
	shards, err := tx.Progress.Get(ctx, s.Tap)
	if err != nil {
		return err
	}
	s.unseenFrom = shards[0].Position
	for _, progress := range shards {
		s.unseenFrom = min(s.unseenFrom, progress.Position)
	}
	names := []control.TableName{s.Tap.Raw(), s.Tap.Quarantine()}
	for _, table := range s.eras[0].AllTables() {
		names = append(names, s.nameOf(table.Name))
	}
	s.metadata = map[control.TableName]string{}
	for _, name := range names {
		pointer, err := tx.Catalog.Get(ctx, name)
		if err != nil {
			return err
		}
		s.metadata[name] = pointer.Metadata
	}
	return nil
}

func (s *search) nameOf(table string) control.TableName {
	if s.Retired {
		return s.Tap.HiddenTable(table)
	}
	return s.Tap.Table(table)
}

// unknownEra is that of a message whose stored key cannot be relied on.
const unknownEra = -1

func (s *search) viewEras(ctx context.Context, tx control.Store) error {
	plans, err := tx.Plans.List(ctx, s.Tap.ID)
	if err != nil {
		return err
	}
	rebuilds, err := tx.Rebuilds.OfTap(ctx, s.Tap.ID)
	if err != nil {
		return err
	}
	served := map[int64]bool{} // of the plans that waited for a rebuild
	for _, r := range rebuilds {
		served[r.PlanVersion] = served[r.PlanVersion] || r.State.Serves()
	}
	s.eras, s.refusedAltered = []*tableplan.Tap{&plans[s.Tap.PlanVersion-1]}, slices.ContainsFunc(plans, altersRefused)
	for i := range plans {
		version, plan := int64(i+1), asToday(&plans[i], s.eras[0])
		era := slices.IndexFunc(s.eras, func(other *tableplan.Tap) bool { return sameKey(other, plan) })
		if did, waited := served[version]; era == unknownEra && (did || !waited) {
			era, s.eras = len(s.eras), append(s.eras, plan)
		}
		s.eraOf[version] = era
	}
	if len(s.eras) > 1 {
		s.eraOf[0] = unknownEra // raw did not always name the plan
	}
	return nil
}

func (s *search) newReaders() (readers []*checker.KeyReader, err error) {
	readers = make([]*checker.KeyReader, len(s.eras))
	for i := 0; i < len(readers) && err == nil; i++ {
		readers[i], err = checker.NewKeyReader(s.eras[i])
	}
	return readers, err
}

// spell fills in wanted. It returns the hashes that each key of the request may have today, the likeliest first.
func (s *search) spell(r Request, readers []*checker.KeyReader) ([][]keyindex.Digest, error) {
	spellings := make([][]keyindex.Digest, len(r.Keys))
	exact := map[keyindex.Digest]bool{}
	s.lookalikes = map[keyindex.Digest]bool{}
	for range readers {
		s.wanted = append(s.wanted, map[keyindex.Digest]int{})
	}
	for index, text := range slices.Backward(r.Keys) { // so that the first of two that are alike counts
		for era, reader := range readers {
			var keys [][]byte
			exactly := 1
			if !r.Stored {
				keys, exactly = reader.Spell(text), len(reader.SpellExactly(text))
			} else if era == 0 {
				keys = [][]byte{[]byte(text)}
			}
			for i, key := range keys {
				hash := keyindex.DigestOf(key)
				if i < exactly {
					exact[hash], s.wanted[era][hash] = true, index
					delete(s.lookalikes, hash)
				} else if !exact[hash] {
					s.lookalikes[hash], s.wanted[era][hash] = true, index
				}
				if era == 0 {
					spellings[index] = append(spellings[index], hash)
				}
			}
		}
	}
	for index, text := range r.Keys {
		if spellings[index] == nil && !slices.ContainsFunc(readers, func(reader *checker.KeyReader) bool { return len(reader.Spell(text)) > 0 }) {
			return nil, &BadKey{index, readers[0].Form()}
		}
	}
	return spellings, nil
}

// findByKey finds the messages that have a wanted key today.
func (s *search) findByKey(ctx context.Context) error {
	s.places, s.Messages, s.seen, s.matched, s.since = map[Place]bool{}, 0, map[keyindex.Digest]bool{}, map[int]bool{}, map[int][]keyindex.Digest{}
	s.earlier = nil
	for _, wanted := range s.wanted {
		s.earlier = append(s.earlier, maps.Clone(wanted))
	}
	return s.eachMessage(ctx, func(m *stored) error {
		today, err := m.hashes(0)
		if err != nil {
			return err
		}
		for _, hash := range today {
			if index, wanted := s.wanted[0][hash]; wanted {
				return s.take(m, hash, index)
			}
		}
		if m.era == 0 || len(today) != 1 {
			return nil
		}
		now := today[0]
		return m.eachEarlier(func(era int, hash keyindex.Digest) {
			if index, wanted := s.wanted[era][hash]; wanted {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.since[index] = append(s.since[index], now)
			}
		})
	})
}

// take notes a message with a wanted key, and the keys that it has under each earlier plan.
func (s *search) take(m *stored, hash keyindex.Digest, index int) error {
	for era := 1; era < len(s.eras); era++ {
		hashes, err := m.hashes(era)
		if err != nil {
			return err
		}
		s.mu.Lock()
		if len(hashes) == 1 {
			s.earlier[era][hashes[0]] = index
		}
		s.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen[hash] = true
	s.add(m.Place, m.live, index)
	return nil
}

func (s *search) add(p Place, live bool, index int) {
	if s.matched[index] = true; live && !s.places[p] {
		s.Messages++
	}
	s.places[p] = true
}

// erasedBefore reports whether a value of today's key is on the list already. Call readList first.
func (s *search) erasedBefore(hash keyindex.Digest) bool {
	return !s.list.Empty() && s.list.Hashes()[hash] != 0
}

func (s *search) readList(ctx context.Context) (err error) {
	if s.list == nil {
		s.list, err = ReadList(ctx, s.lake, s.Tap)
	}
	return err
}

// spareLookalikes leaves out the other ways to write a key that the tap has, or has had, just as it was typed. Those are somebody else's.
func (s *search) spareLookalikes(ctx context.Context, spellings [][]keyindex.Digest) error {
	if len(s.lookalikes) == 0 {
		return nil
	}
	if err := s.readList(ctx); err != nil {
		return err
	}
	known := func(hash keyindex.Digest) bool { return !s.lookalikes[hash] && (s.seen[hash] || s.erasedBefore(hash)) }
	again := false
	for _, wanted := range s.wanted {
		maps.DeleteFunc(wanted, func(hash keyindex.Digest, index int) bool {
			spared := s.lookalikes[hash] && slices.ContainsFunc(spellings[index], known)
			again = again || spared && (s.seen[hash] || len(s.eras) > 1)
			return spared
		})
	}
	if !again {
		return nil
	}
	return s.findByKey(ctx)
}

// followFormerKeys takes a key that nothing has today for an earlier one, if records had it then. It does not if the key
// was erased before, or if today's key could be the same number, since those records would be somebody else's.
func (s *search) followFormerKeys(ctx context.Context, spellings [][]keyindex.Digest, numeric bool) error {
	if len(s.since) == 0 {
		return nil
	}
	if err := s.readList(ctx); err != nil {
		return err
	}
	for _, index := range slices.Sorted(maps.Keys(s.since)) {
		if s.matched[index] || numeric && len(spellings[index]) > 0 || slices.ContainsFunc(spellings[index], s.erasedBefore) {
			continue
		}
		s.Former = append(s.Former, index)
		for _, hash := range s.since[index] {
			if _, wanted := s.wanted[0][hash]; !wanted {
				s.wanted[0][hash] = index
			}
		}
	}
	if len(s.Former) == 0 {
		return nil
	}
	return s.findByKey(ctx)
}

// findByEarlierKey finds the messages that have no key today, by the one that they had.
func (s *search) findByEarlierKey(ctx context.Context) error {
	if len(s.eras) == 1 {
		return nil
	}
	type earlierKey struct {
		era  int
		hash keyindex.Digest
	}
	orphans, shared := map[earlierKey]map[Place]bool{}, map[earlierKey]bool{}
	err := s.eachMessage(ctx, func(m *stored) error {
		if m.era == 0 && m.key != nil || s.places[m.Place] {
			return nil
		}
		var had []earlierKey
		err := m.eachEarlier(func(era int, hash keyindex.Digest) {
			if _, wanted := s.earlier[era][hash]; wanted {
				had = append(had, earlierKey{era, hash})
			}
		})
		if err != nil || had == nil {
			return err
		}
		today, err := m.hashes(0)
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, key := range had {
			if shared[key] = shared[key] || len(today) > 0; orphans[key] == nil {
				orphans[key] = map[Place]bool{}
			}
			orphans[key][m.Place] = m.live
		}
		return err
	})
	for key, places := range orphans {
		if shared[key] {
			delete(s.earlier[key.era], key.hash)
			continue
		}
		for p, live := range places {
			s.add(p, live, s.earlier[key.era][key.hash])
		}
	}
	return err
}

// choose settles what is listed: each spelling of a key that a message has, or else the likeliest.
func (s *search) choose(spellings [][]keyindex.Digest) {
	chosen := maps.Clone(s.seen)
	for index, hashes := range spellings {
		if slices.ContainsFunc(hashes, func(hash keyindex.Digest) bool { return s.seen[hash] }) {
			continue
		}
		if _, former := slices.BinarySearch(s.Former, index); len(hashes) > 0 && !former {
			chosen[hashes[0]] = true
		}
		if !s.matched[index] {
			s.Unmatched = append(s.Unmatched, index)
		}
	}
	s.hashes = slices.Collect(maps.Keys(chosen))
	s.Keys = len(s.hashes)
}
