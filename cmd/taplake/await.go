package main

import (
	"fmt"
	"time"

	"github.com/taplake/taplake/api"
)

// remindEvery is how often a long wait says what it waits for, where no terminal shows it.
const remindEvery = 30 * time.Second

// await repeats a wait, each time with the marks of the one before, until it is done.
func (a *app) await(wait func([]api.Mark) (api.Waited, error)) error {
	line, reminded := newProgress(a.stderr, 0), time.Now()
	defer line.clear()
	var marks []api.Mark
	for {
		waited, err := wait(marks)
		if err != nil || waited.Done {
			return err
		}
		marks = waited.Marks
		text := fmt.Sprint("waiting for ", waited.WaitingFor)
		line.show(text)
		if !isTerminal(a.stderr) && time.Since(reminded) >= remindEvery {
			a.note("%s", text)
			reminded = time.Now()
		}
	}
}
