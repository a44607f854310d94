package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/compress"
	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/shard"
)

// fileSet holds only hashes, since a table's past may have millions of files. It is safe for concurrent use.
type fileSet struct {
	mu     sync.Mutex
	hashes hashed.Map[bool]
}

// add reports whether the file is new.
func (s *fileSet) add(location string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := xxh3.HashString128(location)
	known := s.hashes.Get(key)
	s.hashes.Set(key, true)
	return !known
}

func (s *fileSet) has(location string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hashes.Get(xxh3.HashString128(location))
}

// pass checks one view.
type pass struct {
	verifier
	// whole has the data files that this pass or an earlier one has decoded, and seen the files that this one has met.
	whole *fileSet
	seen  fileSet

	mu     sync.Mutex
	report Report
}

func (p *pass) fault(of about, kind, file, problem string) {
	if kind == Unreadable {
		of.remedy = storeRemedy
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.note(Fault{Kind: kind, Subject: of.subject, File: file, Problem: problem, Remedy: of.remedy})
}

func compareFaults(a, b Fault) int {
	return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.File, b.File), cmp.Compare(a.Problem, b.Problem))
}

// failed notes that the warehouse did not give a file.
func (p *pass) failed(of about, file string, err error) {
	if errors.Is(err, objects.ErrNotFound) {
		p.fault(of, Missing, file, "the file is missing")
	} else {
		p.fault(of, Unreadable, file, "the file cannot be read: "+err.Error())
	}
}

func (p *pass) count(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.Files, p.report.Bytes = p.report.Files+1, p.report.Bytes+bytes
}

// read gives a whole file to decode, and reports whether that went well.
func (p *pass) read(ctx context.Context, of about, file string, decode func([]byte) error) bool {
	data, err := p.lake.Objects.Get(ctx, file)
	if p.count(int64(len(data))); err != nil {
		p.failed(of, file, err)
		return false
	}
	return p.decodes(of, file, guarded(func() error { return decode(data) }))
}

func (p *pass) decodes(of about, file string, err error) bool {
	if err != nil {
		p.fault(of, Damaged, file, "the file is damaged: "+strings.TrimPrefix(err.Error(), file+": "))
	}
	return err == nil
}

// guarded takes a panic for an error, since decoders trust what taplake has written.
func guarded(decode func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return decode()
}

var errChanged = errors.New("it has other bytes than were stored")

func (p *pass) check(ctx context.Context, v *view) error {
	rows := make([]rowsByWriter, len(v.tables))
	for i, t := range v.tables {
		rows[i] = p.checkTable(ctx, t)
	}
	for _, w := range v.writers {
		if !p.checkState(ctx, w) || !w.serving {
			continue
		}
		var census shard.Census
		err := guarded(func() (err error) {
			census, err = shard.TakeCensus(ctx, w.Writer, stateFiles{p.lake.Objects}, p.indexes)
			return err
		})
		if err != nil { // the sweeper may have had a file since it was read
			p.fault(w.about, Damaged, w.ID, "it cannot be read: "+err.Error())
		} else {
			p.compare(v, w, census, rows)
		}
	}
	if v.tap != nil {
		p.report.Taps = 1
		p.checkUnowned(v, rows)
		p.checkIndex(ctx, v)
	}
	if v.secret != "" {
		of := about{"the list of erased keys of " + v.about.subject, putBack + "; without it, no record of an erased key can be told from others"}
		p.read(ctx, of, v.secret, func([]byte) error { return nil })
	}
	return ctx.Err()
}

// checkState reads the files that a writer's last commit names, and reports whether all are whole.
func (p *pass) checkState(ctx context.Context, w storedWriter) bool {
	files, err := iceberg.StateFiles(w.Writer)
	if err != nil {
		p.fault(w.about, Damaged, "", err.Error())
	}
	whole := err == nil
	for _, file := range files {
		whole = p.read(ctx, w.about, file, func(data []byte) error {
			switch {
			case strings.HasSuffix(file, ".keys") && !keyindex.Intact(data):
				return errChanged
			case strings.HasSuffix(file, ".zst"):
				_, err := compress.Unzstd(nil, data)
				return err
			}
			return nil
		}) && whole
	}
	return whole
}

func (p *pass) checkIndex(ctx context.Context, v *view) {
	of := about{"the search index of " + v.about.subject, v.about.remedy}
	for _, file := range v.index {
		found := true
		intact := file.Intact(func(chunk string) (content []byte) {
			found = p.read(ctx, of, chunk, func(data []byte) error { content = data; return nil }) && found
			return content
		})
		if found && !intact {
			p.decodes(of, strings.Join(file.Chunks, " "), errChanged)
		}
	}
}

// compare holds a shard's live rows in each table that could be counted to what it committed with them.
func (p *pass) compare(v *view, w storedWriter, census shard.Census, rows []rowsByWriter) {
	hasWithheld := false
	for i, t := range v.tables {
		expect := func(want int64, by string) {
			if got := rows[i][w.ID]; rows[i] != nil && got != want {
				p.fault(t.about, Miscounted, "", fmt.Sprintf("it has %d rows of a shard, and %s has %d", got, by, want))
			}
		}
		switch main := t.slot == v.plan.Main().Slot(); {
		case t.withheld:
			hasWithheld = true
			expect(census.Withheld, w.subject)
		case t.slot == "":
		case v.plan.DataKind != tableplan.Event && (!main || rows[i][w.ID] != census.Indexed[t.slot]):
			expect(census.Indexed[t.slot], w.subject)
		case main: // the index does not list events, so the shard counts them
			expect(census.Counted, "the count that was committed with "+w.subject)
		}
	}
	if !hasWithheld && census.Withheld > 0 {
		p.fault(w.about, Miscounted, "", fmt.Sprintf("it withholds %d rows, and the tap has no withheld table", census.Withheld))
	}
}

// checkUnowned finds the rows of no shard that has committed, such as those that another generation wrote.
func (p *pass) checkUnowned(v *view, rows []rowsByWriter) {
	for i, t := range v.tables {
		for _, w := range v.writers {
			if w.serving {
				delete(rows[i], w.ID)
			}
		}
		var unowned int64
		for _, count := range rows[i] {
			unowned += count
		}
		if unowned > 0 {
			p.fault(t.about, Miscounted, "", fmt.Sprintf("it has %d rows that no key index knows of", unowned))
		}
	}
}

// stateFiles lets a key log be read, and not extended.
type stateFiles struct{ objects.Store }

// GetState implements keyindex.Files.
func (s stateFiles) GetState(ctx context.Context, location string) ([]byte, error) {
	return s.Get(ctx, location)
}

// PutState implements keyindex.Files.
func (stateFiles) PutState(context.Context, string, ...[]byte) (string, error) {
	return "", errors.ErrUnsupported
}
