//go:build cgo

package duckdb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/sql"
)

// Engine is a sql.Engine over one warehouse. It is safe for concurrent use. It starts the running program
// again for each query, so that program must begin with ServeIfAsked.
type Engine struct {
	store objects.Store
	slots chan struct{}

	mu      sync.Mutex
	waiting []*answerFile // the oldest first
	room    int64         // how many bytes those may have together
}

// answerFile is a whole answer, in a file that has no name.
type answerFile struct {
	*os.File
	size int64
}

// New makes an Engine. It costs nothing until a query runs.
func New(store objects.Store) *Engine {
	return &Engine{store: store, slots: make(chan struct{}, limits.QueriesAtOnce), room: limits.QueryDiskBytes}
}

var (
	errTooSlow = sql.Refuse("the query ran for more than %v; narrow it, or run it in Trino", limits.QueryTime)
	errDied    = sql.Refuse("the query's process died, as it does at %d MiB of memory; narrow the query, or run it in Trino", limits.QueryProcessBytes>>20)
)

// Run runs a query, once one of the engine's slots is free. It frees the slot before it writes, so a
// client that does not read holds up nobody.
func (e *Engine) Run(ctx context.Context, q sql.Query, out io.Writer) error {
	answer, err := e.answer(ctx, q)
	if err != nil {
		return err
	}
	defer e.keep(answer)()
	_, err = io.Copy(out, io.NewSectionReader(answer, 0, answer.size))
	return err
}

// keep counts an answer among those that wait to be read, until done is called. It drops the oldest to make room.
func (e *Engine) keep(answer *answerFile) (done func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	total := answer.size
	for _, other := range e.waiting {
		total += other.size
	}
	for ; total > e.room && len(e.waiting) > 0; e.waiting = e.waiting[1:] {
		total -= e.waiting[0].size
		e.waiting[0].Close()
	}
	e.waiting = append(e.waiting, answer)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.waiting = slices.DeleteFunc(e.waiting, func(other *answerFile) bool { return other == answer })
		answer.Close()
	}
}

func (e *Engine) answer(ctx context.Context, q sql.Query) (*answerFile, error) {
	select {
	case e.slots <- struct{}{}:
		defer func() { <-e.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limits.QueryTime, errTooSlow)
	defer cancel()
	scratch, err := sql.NewScratch()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	file, err := os.Create(filepath.Join(scratch, "answer"))
	if err != nil {
		return nil, err
	}
	answer := &answerFile{File: file}
	if err = runProcess(ctx, newTask(q, e.store.Root(), scratch), file); err == nil {
		answer.size, err = file.Seek(0, io.SeekEnd)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return answer, nil
}

func runProcess(ctx context.Context, t task, answer *os.File) error {
	program, err := ownProgram()
	if err != nil {
		return err
	}
	var said head
	process := exec.CommandContext(ctx, program)
	process.Args, process.Stdout, process.Stderr = []string{os.Args[0], processArgument}, answer, &said
	input, err := process.StdinPipe() // which stays open for as long as the answer is wanted
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return fmt.Errorf("start a process for the query: %w", err)
	}
	_ = json.NewEncoder(input).Encode(t) // it fails if the process has ended, and Wait then says why
	switch err := process.Wait(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case process.ProcessState.ExitCode() == exitRefused:
		return sql.Refuse("%s", said)
	case process.ProcessState.ExitCode() == exitFailed:
		return errors.New(string(said))
	default:
		return fmt.Errorf("%w: %w: %s", errDied, err, said)
	}
}

// head keeps the start of what is written to it. A query chooses the length of its own error.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const most = 16 << 10
	*h = append(*h, p[:min(len(p), most-len(*h))]...)
	return len(p), nil
}
