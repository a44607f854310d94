// Package guidetest follows a page of docs/guides as its reader would, and compares what happens with what the page shows.
package guidetest

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Guide is a page that a test follows.
type Guide struct {
	// Blocks has the page's blocks of code in order, but for those that show a file.
	Blocks []Block
	// Env is the environment of the commands.
	Env []string

	t   testing.TB
	dir string
	// real has, for each ID and token on the page, the one that came in its place.
	real map[string]string
}

// Block is a fenced block of code.
type Block struct{ Language, Text string }

// Step is what follows a prompt, and the output that the page shows for it.
type Step struct{ Line, Output string }

// A block shows a file if the text before it ends with a link into examples, and a colon.
var fenced = regexp.MustCompile("(?s)(?:\\]\\((\\.\\./\\.\\./examples/[^)]+)\\):\n\n)?```(\\w*)\n(.*?)```")

// Open reads a guide, and copies its folder of examples to dir. Each file that the page shows must be the one in that folder.
// In both, it replaces words by the pairs in ours, so that a test can put its own addresses and names for the page's.
func Open(t testing.TB, root, name, dir string, ours ...string) *Guide {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(path ...string) string {
		t.Helper()
		text, err := os.ReadFile(filepath.Join(path...))
		check(err)
		return string(text)
	}
	g := &Guide{t: t, dir: dir, real: map[string]string{}}
	pages, examples, replacer := filepath.Join(root, "docs", "guides"), filepath.Join(root, "examples", name), strings.NewReplacer(ours...)
	for _, block := range fenced.FindAllStringSubmatch(read(pages, name+".md"), -1) {
		if file, text := block[1], block[3]; file == "" {
			g.Blocks = append(g.Blocks, Block{block[2], replacer.Replace(text)})
		} else if text != read(pages, file) {
			t.Errorf("the page does not show %s as it is", file)
		}
	}
	if len(g.Blocks) == 0 {
		t.Fatal("the page has nothing to run")
	}
	files, err := os.ReadDir(examples)
	check(err)
	for _, file := range files {
		if !file.IsDir() { // whoever has followed the guide by hand has left a data folder
			check(os.WriteFile(filepath.Join(dir, file.Name()), []byte(replacer.Replace(read(examples, file.Name()))), 0o600))
		}
	}
	return g
}

// Steps splits a block at the lines that begin with the prompt of its first line, which is "$ " or "> ".
func (b Block) Steps() (steps []Step) {
	for line := range strings.Lines(b.Text) {
		if typed, prompted := strings.CutPrefix(line, b.Text[:len("$ ")]); prompted {
			steps = append(steps, Step{Line: strings.TrimSpace(typed)})
		} else {
			steps[len(steps)-1].Output += line
		}
	}
	return steps
}

// Run runs a step in a shell. It must succeed, and print what the page shows, standard error included.
func (g *Guide) Run(step Step) error {
	cmd := exec.CommandContext(g.t.Context(), "sh", "-c", g.Real(step.Line))
	cmd.Dir, cmd.Env = g.dir, g.Env
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", step.Line, err, output)
	}
	return g.Compare(step, string(output))
}

const (
	idPattern    = `\b[0-9a-f]{16}\b`
	timePattern  = `\d{4}-\d\d-\d\dT[\d:.]+Z`
	shownToken   = "tl_…"
	tokenPattern = `tl_\w+`
)

var (
	madeUp = regexp.MustCompile(idPattern + "|" + shownToken)
	aTime  = regexp.MustCompile(timePattern)
)

// Real puts the real IDs and tokens for those of the page that some output has shown so far.
func (g *Guide) Real(text string) string {
	return madeUp.ReplaceAllStringFunc(text, func(shown string) string {
		if id, known := g.real[shown]; known {
			return id
		}
		return shown
	})
}

// Compare says how some output differs from what the page shows for a step. Times and the widths of columns may differ. An ID or a
// token may too, but must stay the same from then on. An ellipsis stands for any text in a line or, alone, for any lines.
func (g *Guide) Compare(step Step, output string) error {
	var shown []string
	pattern := aTime.ReplaceAllLiteralString(squeezed(step.Output), "TIME")
	pattern = madeUp.ReplaceAllStringFunc(regexp.QuoteMeta(pattern), func(name string) string {
		if shown = append(shown, name); name == shownToken {
			return "(" + tokenPattern + ")"
		}
		return "(" + idPattern + ")"
	})
	pattern = strings.NewReplacer("\n…\n", `\n(?:.*\n)*`, "…", ".*").Replace(pattern)
	match := regexp.MustCompile(`\A` + pattern + `\z`).FindStringSubmatch(aTime.ReplaceAllLiteralString(squeezed(output), "TIME"))
	same, seen := match != nil, maps.Clone(g.real)
	for i := 0; same && i < len(shown); i++ {
		earlier, known := seen[shown[i]]
		same, seen[shown[i]] = !known || earlier == match[i+1], match[i+1]
	}
	if !same {
		return fmt.Errorf("%s printed\n%s\nbut the page shows\n%s", step.Line, output, g.Real(step.Output))
	}
	g.real = seen
	return nil
}

// squeezed puts a line break around each line that is not blank, and one space between its words.
func squeezed(text string) string {
	lines := "\n"
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			lines += strings.Join(words, " ") + "\n"
		}
	}
	return lines
}
