//go:build browser

// Package browser_test drives the console in headless Chromium, against the binary's embedded stack.
package browser_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/taplake/taplake/test/harness"
)

// server is `taplake up` on a folder of its own.
type server struct {
	t   *testing.T
	dir string
	up  *exec.Cmd
	// announced is the line that it printed once it was ready.
	announced string
}

func startServer(t *testing.T) *server {
	s := &server{t: t, dir: t.TempDir()}
	s.up = s.command("up", "--listen", "127.0.0.1:0", "--kafka-listen", "127.0.0.1:0", "--commit-every", "500ms")
	log := harness.Must(os.Create(filepath.Join(s.dir, "log"))).Get(t)
	defer log.Close()
	s.up.Stderr, s.up.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output := harness.Must(s.up.StdoutPipe()).Get(t)
	harness.Check(t, s.up.Start())
	t.Cleanup(s.stop)
	var err error
	if s.announced, err = bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatalf("up ended: %s", s.log())
	}
	return s
}

func (s *server) stop() {
	_ = s.up.Process.Kill() // it may have been stopped before
	_ = s.up.Wait()
}

func (s *server) log() string {
	return string(harness.Must(os.ReadFile(filepath.Join(s.dir, "log"))).Get(s.t))
}

func (s *server) command(args ...string) *exec.Cmd {
	cmd := exec.Command(harness.Binary(s.t), args...)
	cmd.Dir = s.dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "TAPLAKE_") })
	return cmd
}

func (s *server) run(args ...string) string { return s.feed("", args...) }

func (s *server) feed(input string, args ...string) string {
	s.t.Helper()
	cmd := s.command(args...)
	cmd.Stdin = strings.NewReader(input)
	return strings.TrimSpace(harness.Must(harness.Output(cmd)).Get(s.t))
}

func (s *server) send(tap string, records ...string) {
	s.t.Helper()
	s.feed(strings.Join(records, "\n"), "send", tap, "-")
}

func (s *server) applyDesk(edits ...string) { s.applyPlugin("desk.yaml", edits...) }

// applyPlugin applies a file of testdata, with each of some pairs of old and new text replaced.
func (s *server) applyPlugin(file string, edits ...string) {
	s.t.Helper()
	plugin := strings.NewReplacer(edits...).Replace(string(harness.Must(os.ReadFile(filepath.Join("testdata", file))).Get(s.t)))
	harness.Check(s.t, os.WriteFile(filepath.Join(s.dir, file), []byte(plugin), 0o600))
	s.run("apply", file)
}

func (s *server) expectRows(sql, want string) {
	s.t.Helper()
	if got := s.run("query", "--format", "csv", sql); strings.Join(strings.Fields(got)[1:], " ") != want {
		s.t.Errorf("%s: got %q, want the rows %q", sql, got, want)
	}
}
