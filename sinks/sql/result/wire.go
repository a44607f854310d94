package result

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-faster/jx"
)

// Sender is the Writer that streams an answer as one JSON document:
//
//	{"columns": ["id", "n"], "rows": [["a", 1], ["b", null]]}
//
// If there are notices, a list of them comes first. An answer that fails halfway is left unclosed,
// so no reader takes it for whole.
type Sender struct {
	out     *bufio.Writer
	text    jx.Encoder
	notices []string
}

// NewSender makes a Sender, which writes nothing before Begin.
func NewSender(w io.Writer) *Sender { return &Sender{out: bufio.NewWriter(w)} }

// Notice keeps a notice for Begin.
func (s *Sender) Notice(text string) { s.notices = append(s.notices, text) }

func (s *Sender) list(name string, texts []string) {
	s.text.FieldStart(name)
	s.text.ArrStart()
	for _, text := range texts {
		s.text.Str(text)
	}
	s.text.ArrEnd()
}

// Begin opens the document.
func (s *Sender) Begin(columns []string) error {
	s.text.ObjStart()
	if len(s.notices) > 0 {
		s.list("notices", s.notices)
	}
	s.list("columns", columns)
	s.text.FieldStart("rows")
	s.text.ArrStart()
	return s.drain()
}

// Row writes a row.
func (s *Sender) Row(values []json.RawMessage) error {
	s.text.ArrStart()
	for _, value := range values {
		s.text.Raw(value)
	}
	s.text.ArrEnd()
	return s.drain()
}

// End closes the document.
func (s *Sender) End() error {
	s.text.ArrEnd()
	s.text.ObjEnd()
	return errors.Join(s.drain(), s.out.Flush())
}

// drain passes on the encoder's bytes, and keeps its place in the document.
func (s *Sender) drain() error {
	_, err := s.out.Write(s.text.Bytes())
	s.text.SetBytes(s.text.Bytes()[:0])
	return err
}

// Receive reads what a Sender wrote, and hands it to out row by row.
func Receive(r io.Reader, out Writer) error {
	in := json.NewDecoder(r)
	columns, notices, err := receiveHead(in)
	if err != nil {
		return err
	}
	Notify(out, notices...)
	if err := expect(in, "rows", json.Delim('[')); err != nil {
		return err
	}
	if err := out.Begin(columns); err != nil {
		return err
	}
	for in.More() {
		var values []json.RawMessage
		if err := decode(in, &values); err != nil {
			return err
		}
		if len(values) != len(columns) {
			return fmt.Errorf("the answer has a row of %d values for %d columns", len(values), len(columns))
		}
		if err := out.Row(values); err != nil {
			return err
		}
	}
	if err := expect(in, json.Delim(']'), json.Delim('}')); err != nil {
		return err
	}
	return out.End()
}

func receiveHead(in *json.Decoder) (columns, notices []string, err error) {
	if err := expect(in, json.Delim('{')); err != nil {
		return nil, nil, err
	}
	switch name, failure := in.Token(); {
	case failure != nil:
		err = fmt.Errorf("the answer broke off: %w", failure)
	case name == "notices":
		err = errors.Join(decode(in, &notices), expect(in, "columns"))
	case name != "columns":
		err = fmt.Errorf("the answer has %v where columns belongs", name)
	}
	if err == nil {
		err = decode(in, &columns)
	}
	return columns, notices, err
}

func decode(in *json.Decoder, target any) error {
	if err := in.Decode(target); err != nil {
		return fmt.Errorf("the answer broke off: %w", err)
	}
	return nil
}

func expect(in *json.Decoder, tokens ...json.Token) error {
	for _, want := range tokens {
		got, err := in.Token()
		if err != nil {
			return fmt.Errorf("the answer broke off: %w", err)
		}
		if got != want {
			return fmt.Errorf("the answer has %v where %v belongs", got, want)
		}
	}
	return nil
}
