// Package checker turns a Kafka message into a verdict, as a tap's plan says.
package checker

import (
	"errors"

	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/tableplan"
)

// Options says how messages are read.
type Options struct {
	// IgnoreHeaders is for an attached topic, whose headers belong to its owners.
	IgnoreHeaders bool
}

// Program is a compiled plan. Goroutines may share it.
type Program struct{}

// Compile prepares a plan for checking.
func Compile(*tableplan.Tap, Options) (*Program, error) {
	return nil, errors.New("the checker is not built yet")
}

// Checker checks messages, for one goroutine.
type Checker struct{}

// NewChecker makes a checker.
func (*Program) NewChecker() *Checker { return &Checker{} }

// Check gives the verdict on m, which is valid until the next call.
func (*Checker) Check(*record.Message) *record.Verdict { return nil }

// Redact is a message's value without the excluded top-level fields, or nil if it is no JSON object.
func Redact(_ []byte, _ []string) []byte { return nil }
