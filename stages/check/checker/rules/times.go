package rules

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/taplake/taplake/pipeline/timetext"
	"github.com/taplake/taplake/stages/check/checker/tape"
)

const epochKeyword = "x-temporal-format"

var epochFault = fault("format", "is neither a date-time nor an epoch number of the years 0000 to 9999")

func isTimeText(text []byte) bool {
	_, ok := timetext.Date(text)
	return ok
}

func isTime(unit timetext.Unit) test {
	return func(c *Validator, v tape.Value) bool {
		_, ok := timetext.Read(c.t.Text(v), unit)
		return ok
	}
}

// epochUnits gives each schema's x-temporal-format, which only the document has.
func epochUnits(doc json.RawMessage) func(*jsonschema.Schema) timetext.Unit {
	var root any
	if bytes.Contains(doc, []byte(epochKeyword)) {
		decoder := json.NewDecoder(bytes.NewReader(doc))
		decoder.UseNumber()
		_ = decoder.Decode(&root) // the library has decoded it already
	}
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	return func(s *jsonschema.Schema) timetext.Unit {
		_, pointer, _ := strings.Cut(s.Location, "#")
		at := root
		for _, step := range strings.Split(pointer, "/")[1:] {
			step, _ = url.PathUnescape(step)
			at = childOf(at, unescape.Replace(step))
		}
		name, _ := childOf(at, epochKeyword).(string)
		return timetext.UnitOf(name)
	}
}

func childOf(container any, step string) any {
	switch container := container.(type) {
	case map[string]any:
		return container[step]
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(container) {
			return container[i]
		}
	}
	return nil
}
