package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

// Formats maps the name of a format to the test of a value.
type Formats map[string]func(value any) bool

const compiledURL = "taplake:///record.json"

// Compile compiles the schema of a plan, with formats asserted. The given formats replace or add to
// the library's. It reads no file and no network.
func Compile(doc json.RawMessage, formats ...Formats) (*jsonschema.Schema, error) {
	c := jsonschema.NewCompiler()
	c.Draft, c.AssertFormat = jsonschema.Draft2020, true
	c.LoadURL = func(url string) (io.ReadCloser, error) {
		return nil, fmt.Errorf("%s is not part of the schema", url)
	}
	for _, more := range formats {
		maps.Copy(c.Formats, more)
	}
	if err := c.AddResource(compiledURL, bytes.NewReader(doc)); err != nil {
		return nil, err
	}
	return c.Compile(compiledURL)
}
