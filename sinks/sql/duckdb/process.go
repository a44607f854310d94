//go:build cgo

package duckdb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
)

// processArgument is the only argument of a query's process. It reads a task from its input, writes the
// answer to its output, and says on its error output why it could not.
const processArgument = "--run-one-query"

// The exit codes of a query's process. Go's runtime has 2 for a crash.
const (
	exitFailed  = 1
	exitRefused = 3
)

// task is a query as its process gets it.
type task struct {
	Query              sql.Query
	Filtered           bool
	Filters            []sql.Filter // one for each table, if Filtered
	Warehouse, Scratch string
}

func newTask(q sql.Query, warehouse, scratch string) task {
	t := task{Query: q, Filtered: q.Policy != nil, Warehouse: warehouse, Scratch: scratch}
	for i := 0; t.Filtered && i < len(q.Tables); i++ {
		t.Filters = append(t.Filters, q.Policy(q.Tables[i].Name))
	}
	return t
}

func (t task) filter(name sql.Name) sql.Filter {
	return t.Filters[slices.IndexFunc(t.Query.Tables, func(table sql.Table) bool { return table.Name == name })]
}

// ServeIfAsked runs a query and exits, if an Engine has started this process. Otherwise it returns.
func ServeIfAsked() {
	if len(os.Args) != 2 || os.Args[1] != processArgument {
		return
	}
	signal.Ignore(os.Interrupt, syscall.SIGTERM) // the server decides how long a query may drain
	err := serve(context.Background())
	if err == nil {
		os.Exit(0)
	}
	fmt.Fprint(os.Stderr, err)
	if errors.As(err, new(*sql.Refusal)) {
		os.Exit(exitRefused)
	}
	os.Exit(exitFailed)
}

func serve(ctx context.Context) error {
	if err := boundMemory(limits.QueryProcessBytes); err != nil {
		return fmt.Errorf("bound the memory of a query: %w", err)
	}
	var t task
	if err := json.NewDecoder(os.Stdin).Decode(&t); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // however it ends, the server is gone
		os.RemoveAll(t.Scratch)
		os.Exit(exitFailed)
	}()
	store, err := objects.Open(ctx, t.Warehouse)
	if err != nil {
		return err
	}
	if t.Filtered {
		t.Query.Policy = t.filter
	}
	s := &session{store: store, scratch: t.Scratch}
	s.read = s.readIceberg
	if bounds := t.Query.Bounds; bounds != nil {
		s.mostRows = bounds.Rows + 1 // one more tells whether there are more
		return s.run(ctx, t.Query, result.NewExcerpter(os.Stdout, *bounds))
	}
	return s.run(ctx, t.Query, result.NewSender(&bounded{os.Stdout, limits.QueryDiskBytes}))
}

// bounded refuses an answer that is longer than its room.
type bounded struct {
	io.Writer
	room int64
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.room -= int64(len(p)); b.room < 0 {
		return 0, errTooLarge
	}
	return b.Writer.Write(p)
}
