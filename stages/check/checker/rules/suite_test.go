package rules

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/document"
	"github.com/taplake/taplake/pipeline/schema"
)

type suiteGroup struct {
	Description string
	Schema      json.RawMessage
	Tests       []suiteCase
}

type suiteCase struct {
	Description string
	Data        json.RawMessage
	Valid       bool
}

// TestOfficialSuite runs a copy of json-schema-org/JSON-Schema-Test-Suite, with each schema read as
// a plugin's is. With -v it counts the cases by outcome. A departure of an unknown kind fails it.
func TestOfficialSuite(t *testing.T) {
	folder := os.Getenv("JSON_SCHEMA_TEST_SUITE")
	if folder == "" {
		t.Skip("JSON_SCHEMA_TEST_SUITE names no folder")
	}
	outcomes := map[string]int{}
	for draft, url := range map[string]string{"draft7": "http://json-schema.org/draft-07/schema#", "draft2020-12": "https://json-schema.org/draft/2020-12/schema"} {
		files, _ := filepath.Glob(filepath.Join(folder, "tests", draft, "*.json"))
		formats, _ := filepath.Glob(filepath.Join(folder, "tests", draft, "optional", "format", "*.json"))
		for _, file := range append(files, formats...) {
			var groups []suiteGroup
			text, err := os.ReadFile(file)
			if err = errors.Join(err, json.Unmarshal(text, &groups)); err != nil {
				t.Fatal(err)
			}
			for _, group := range groups {
				runGroup(t, file, url, group, outcomes)
			}
		}
	}
	if len(outcomes) == 0 {
		t.Fatalf("%s has no tests", folder)
	}
	for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
		t.Logf("%5d %s", outcomes[outcome], outcome)
	}
}

func runGroup(t *testing.T, file, draft string, group suiteGroup, outcomes map[string]int) {
	root, err := document.Parse(group.Schema, document.Place{})
	if err != nil {
		t.Fatal(err)
	}
	if root.Kind == document.Object && root.Get("$schema") == nil {
		root.Set("$schema", document.NewString(draft))
	}
	read := schema.Read(schema.Source{Root: root, Open: func(string) (*document.Value, error) { return nil, os.ErrNotExist }})
	if len(read.Problems) > 0 {
		outcomes["not run: plan refuses the schema"] += len(group.Tests)
		t.Logf("%s: %s: %v", filepath.Base(file), group.Description, read.Problems[0])
		return
	}
	standalone := read.Standalone(nil)
	ours := judge(t, standalone)
	for _, c := range group.Tests {
		outcome := "agree"
		if valid := len(ours(c.Data)) == 0; valid != c.Valid {
			outcome = departure(t, group, c, standalone)
		}
		if outcomes[outcome]++; outcome == "" {
			t.Errorf("%s: %s: %s: valid is not %v", file, group.Description, c.Description, c.Valid)
		}
	}
}

var nullMember = regexp.MustCompile(`":\s*null`)

func departure(t *testing.T, group suiteGroup, c suiteCase, standalone []byte) string {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(c.Data))
	if decoder.UseNumber(); decoder.Decode(&value) != nil {
		return ""
	}
	has := func(text string) bool { return strings.Contains(string(group.Schema), text) }
	switch libraryToo := (library(t, standalone).Validate(value) == nil) != c.Valid; {
	case !c.Valid && !libraryToo && nullMember.Match(c.Data):
		return "departs: a member that is not required may be null"
	case !c.Valid && !libraryToo && (has(`"date"`) || has(`"date-time"`)):
		return "departs: more spellings of dates and times"
	case libraryToo && has(`"format"`) && strings.Contains(c.Description, "only an annotation"):
		return "departs: formats are asserted"
	case !c.Valid && has(`"uri-template"`):
		return "departs: a URI template needs only its braces in pairs"
	case libraryToo && has(`"format"`):
		return "departs: the library reads a format differently, or does not know it"
	case libraryToo && has(`"$id"`):
		return "departs: a relative $id is ignored"
	case libraryToo && group.Description == "empty enum":
		return "departs: the library ignores an empty enum"
	case libraryToo && strings.Contains(group.Description, "boolean schema"):
		return "not run: the record's own schema is false"
	case libraryToo && has("metaschema"):
		return "departs: custom vocabularies are ignored"
	}
	return ""
}
