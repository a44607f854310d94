// Package layout_test holds the repository to its layers.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/taplake/taplake/"

// A package may import its own layer and those after it.
var layers = []string{"test", "cmd", "api", "stages", "sinks", "schemas", "pipeline"}

// objection says why the package in the folder from may not import the one in to, or is empty.
func objection(from, to string) string {
	importer, imported := strings.Split(from, "/"), strings.Split(to, "/")
	above, below := slices.Index(layers, importer[0]), slices.Index(layers, imported[0])
	switch {
	case above < 0 || below < 0:
		return "one of them is in no layer"
	case above > below:
		return "imports run " + strings.Join(layers, " -> ")
	case importer[0] == "stages" && imported[0] == "stages" && len(imported) == 2 && importer[1] != imported[1]:
		return "stages meet through Kafka and the database, not through each other's workers"
	}
	return ""
}

func TestImportsRunOneWay(t *testing.T) {
	root, checked := os.DirFS("../.."), 0
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			full, _ := strconv.Unquote(spec.Path.Value) // the parser has accepted it
			if to, ours := strings.CutPrefix(full, module); ours {
				checked++
				if why := objection(path.Dir(name), to); why != "" {
					t.Errorf("%s imports %s: %s", name, to, why)
				}
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

func TestWhatALayerMayImport(t *testing.T) {
	for _, c := range []struct {
		from, to string
		allowed  bool
	}{
		{"cmd/taplake", "stages/merge", true},
		{"stages/check", "stages/check/checker", true},
		{"stages/rebuild", "stages/check/checker", true},
		{"stages/rebuild", "stages/check", false},
		{"pipeline/row", "sinks/iceberg", false},
		{"stages/merge", "api", false},
		{"api", "test/harness", false},
		{"api", "util", false},
	} {
		if why := objection(c.from, c.to); (why == "") != c.allowed {
			t.Errorf("%s importing %s: allowed should be %t (%s)", c.from, c.to, c.allowed, why)
		}
	}
}
