//go:build cgo

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/taplake/taplake/test/guidetest"
	"github.com/taplake/taplake/test/rig"
)

// The guide to Debezium needs real services, so it is among the integration tests.
func TestTheGuidesDoWhatTheyShow(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"assistant", "bad-deploy", "erasure"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			guide := guidetest.Open(t, "../..", name, dir, "/path/to/examples/"+name, dir)
			guide.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
			var session *mcp.ClientSession
			do := map[string]func(guidetest.Step) error{
				"console": guide.Run,
				"text":    func(step guidetest.Step) error { return guide.Compare(step, callShown(t, session, step.Line)) },
			}
			for _, block := range guide.Blocks {
				switch {
				case block.Language == "json":
					session = connectShown(t, guide.Real(block.Text), guide.Env)
				case do[block.Language] == nil:
					t.Fatalf("nothing runs this block of %s:\n%s", block.Language, block.Text)
				default:
					for _, step := range block.Steps() {
						if err := do[block.Language](step); err != nil {
							t.Error(err)
						}
					}
				}
			}
		})
	}
}

// connectShown starts a server as an assistant with these settings would.
func connectShown(t *testing.T, settings string, env []string) *mcp.ClientSession {
	var file struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
			Env     map[string]string
		}
	}
	rig.Must(t, json.Unmarshal([]byte(settings), &file))
	shown := file.MCPServers["taplake"]
	server := exec.Command(shown.Command, shown.Args...)
	server.Dir, server.Env, server.Stderr = t.TempDir(), env, os.Stderr
	for name, value := range shown.Env {
		server.Env = append(server.Env, name+"="+value)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, session.Close()) })
	return session
}

// callShown takes a tool's name and its arguments on one line.
func callShown(t *testing.T, session *mcp.ClientSession, line string) string {
	tool, arguments, _ := strings.Cut(line, " ")
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	rig.Must(t, err)
	return result.Content[0].(*mcp.TextContent).Text
}

func TestAGuidesOutputMayDifferOnlyInTimesAndIDs(t *testing.T) {
	guide := guidetest.Open(t, "../..", "erasure", t.TempDir())
	for _, c := range []struct {
		shown, printed string
		same           bool
	}{
		{"a  2026-01-31T09:12:40Z\n", "a 2027-02-01T00:00:00.5Z \n", true},
		{"1 row\n", "2 rows\n", false},
		{"a\n", "a\nwarning\n", false},
		{"", "warning\n", false},
		{"a\n…\nd …\n", "a\nb\nc\nd e\n", true},
		{"a …\n", "a b\nc\n", false},
		{"undo 5f1c9a7e02b3d4e6\n", "undo 0123456789abcdef\n", true},
		{"undo 5f1c9a7e02b3d4e6\n", "undo fedcba9876543210\n", false},
	} {
		if err := guide.Compare(guidetest.Step{Output: c.shown}, c.printed); (err == nil) != c.same {
			t.Errorf("%q for %q: %v", c.printed, c.shown, err)
		}
	}
}
