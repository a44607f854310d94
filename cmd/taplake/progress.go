package main

import (
	"fmt"
	"io"
	"time"
)

const redrawEvery = 200 * time.Millisecond

// progress keeps one line of a terminal up to date, and is silent anywhere else. It counts the bytes
// that are written to it.
type progress struct {
	out            io.Writer // nil unless a terminal
	total          int64     // 0 if unknown
	bytes, records int64
	began, drawn   time.Time
}

func newProgress(out io.Writer, total int64) *progress {
	p := &progress{total: total, began: time.Now(), drawn: time.Now()}
	if isTerminal(out) {
		p.out = out
	}
	return p
}

func (p *progress) Write(read []byte) (int, error) {
	p.bytes += int64(len(read))
	if p.out != nil && time.Since(p.drawn) >= redrawEvery {
		p.drawn = time.Now()
		p.show(p.line(p.drawn.Sub(p.began)))
	}
	return len(read), nil
}

func (p *progress) line(elapsed time.Duration) string {
	line := fmt.Sprintf("%d records, %.1f MiB, %.0f records/s", p.records, float64(p.bytes)/(1<<20), float64(p.records)/elapsed.Seconds())
	if p.total > 0 {
		line = fmt.Sprintf("%d%%: %s", min(100, 100*p.bytes/p.total), line)
	}
	return line
}

func (p *progress) show(line string) {
	if p.out != nil {
		fmt.Fprint(p.out, "\r\x1b[K", printable(line))
	}
}

func (p *progress) clear() { p.show("") }
