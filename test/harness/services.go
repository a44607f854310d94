//go:build integration || chaos || bench || browser

// Package harness runs the taplake binary against real Kafka, MinIO, PostgreSQL and Trino.
//
// A test calls New for a Cluster: a database, a bucket prefix and a topic namespace of its own on the
// services that deploy/services has started. Whatever a test starts or stores goes when it ends.
package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// Services is one folder of deploy/services.
type Services struct {
	// Env is what `deploy/services env` prints: KAFKA_ADDRESS, AWS_ENDPOINT_URL and so on.
	Env map[string]string
	// settings are the script's own variables.
	settings []string
	// own says that the services end with their test, and take what it stored with them.
	own bool
	dir string // of services of the test's own
}

// Shared finds the services that run in SERVICES_DIR, or in the script's default folder.
func Shared(t testing.TB) *Services {
	t.Helper()
	s := &Services{}
	s.readEnv(t)
	return s
}

// Own starts Kafka, MinIO and PostgreSQL for this test alone, so that it may stop them or time them.
// Settings are variables of the script, such as KAFKA_JAVA_OPTIONS=-Xmx2g.
func Own(t testing.TB, settings ...string) *Services {
	t.Helper()
	s := newFolder(t, settings)
	Must(s.Do("start")).Get(t)
	s.readEnv(t)
	s.own = true
	return s
}

func newFolder(t testing.TB, settings []string) *Services {
	t.Helper()
	// PostgreSQL may run as another user, who could not enter t.TempDir.
	dir := Must(os.MkdirTemp("", "taplake-services-")).Get(t)
	s := &Services{dir: dir, settings: append([]string{"SERVICES_DIR=" + dir}, settings...)}
	t.Cleanup(func() {
		if _, err := s.Do("destroy"); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Do runs deploy/services and returns what it printed.
func (s *Services) Do(args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(Root(), "deploy", "services"), args...)
	cmd.Env = append(os.Environ(), s.settings...)
	out, err := Output(cmd)
	return strings.TrimSpace(out), err
}

func (s *Services) readEnv(t testing.TB) {
	t.Helper()
	s.Env = map[string]string{}
	for line := range strings.Lines(Must(s.Do("env")).Get(t)) {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		s.Env[name] = strings.ReplaceAll(value, `\`, "")
	}
}

// PID is the process of one of the test's own services.
func (s *Services) PID(t testing.TB, service string) int {
	t.Helper()
	text := Must(os.ReadFile(filepath.Join(s.dir, service+".pid"))).Get(t)
	return Must(strconv.Atoi(strings.TrimSpace(string(text)))).Get(t)
}

// Kafka is the broker's plain listener.
func (s *Services) Kafka() string { return s.Env["KAFKA_ADDRESS"] }

// DatabaseURL is the address of one PostgreSQL database.
func (s *Services) DatabaseURL(name string) string {
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", s.Env["POSTGRES_USER"], s.Env["POSTGRES_ADDRESS"], name)
}

// Root is the repository's top folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Output runs cmd and returns its standard output. A failure's error has its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, &stderr)
	}
	return string(out), err
}
