package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/taplake/taplake/pipeline/limits"
)

var (
	startsAsJSON = regexp.MustCompile(`^\s*(\{\s*"|\{?\s*/[/*]|\[\s*["{\[])`)

	errEmpty    = errors.New("is empty; write a JSON or YAML object in it")
	errTooLarge = fmt.Errorf("is larger than %d MiB; split it, or leave out what the taps do not use", limits.DocumentBytes>>20)
	errTooDeep  = fmt.Errorf("nests more than %d levels deep; move the inner parts out and refer to them", limits.DocumentDepth)
	errTooMany  = fmt.Errorf("holds more than %d values; share the parts that repeat through $ref", limits.DocumentValues)
)

// Parse reads JSON or YAML in UTF-8, UTF-16 or Windows-1252. The places of its values start at
// root. An error is of type Problems.
func Parse(data []byte, root Place) (*Value, error) {
	v, err := parse(data)
	if err != nil {
		return nil, Problems{{root, err.Error()}}
	}
	v.root = root
	return v, nil
}

func parse(data []byte) (*Value, error) {
	if len(data) > limits.DocumentBytes {
		return nil, errTooLarge
	}
	text, err := encodingOf(data).NewDecoder().Bytes(data)
	if err != nil {
		return nil, fmt.Errorf("is not text (%w); save it as UTF-8", err)
	}
	var syntax *json.SyntaxError
	if !errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		tokens := json.NewDecoder(bytes.NewReader(text))
		tokens.UseNumber()
		return (&jsonReader{tokens: tokens}).value(0)
	}
	if !startsAsJSON.Match(text) {
		return parseYAML(text)
	}
	before := text[:max(syntax.Offset-1, 0)]
	line, column := bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])+1
	return nil, fmt.Errorf("is not valid JSON at line %d, column %d: %w; look there for a stray or missing comma, "+
		"quote or bracket, or a comment", line, column, syntax)
}

func encodingOf(data []byte) encoding.Encoding {
	switch {
	case len(data) >= 2 && (data[0] == 0xff && data[1] == 0xfe || data[0] != 0 && data[1] == 0):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case len(data) >= 2 && (data[0] == 0xfe && data[1] == 0xff || data[0] == 0):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case utf8.Valid(data):
		return unicode.UTF8BOM
	}
	return charmap.Windows1252
}

// budget counts the values of one document.
type budget struct{ values int }

func (b *budget) spend(depth int) error {
	if b.values++; b.values > limits.DocumentValues {
		return errTooMany
	}
	if depth > limits.DocumentDepth {
		return errTooDeep
	}
	return nil
}

type jsonReader struct {
	budget
	tokens *json.Decoder
}

func (r *jsonReader) value(depth int) (*Value, error) {
	token, err := r.tokens.Token()
	if err := errors.Join(err, r.spend(depth)); err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case string:
		return NewString(token), nil
	case json.Number:
		return &Value{Kind: Number, Text: token.String()}, nil
	case bool:
		return &Value{Kind: Bool, Text: strconv.FormatBool(token)}, nil
	case json.Delim:
		if token == '[' {
			return r.contents(&Value{Kind: Array}, depth)
		}
		return r.contents(&Value{Kind: Object}, depth)
	}
	return &Value{Kind: Null}, nil
}

func (r *jsonReader) contents(v *Value, depth int) (*Value, error) {
	var key *Value
	for r.tokens.More() {
		next, err := r.value(depth + 1)
		switch {
		case err != nil:
			return nil, err
		case v.Kind == Array:
			v.adoptItem(next)
		case key == nil:
			key = next
		default:
			v.adoptMember(key.Text, next)
			key = nil
		}
	}
	_, err := r.tokens.Token()
	return v, err
}
