package singer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/taplake/taplake/stages/sync/feed"
	"github.com/taplake/taplake/stages/sync/fill"
)

const (
	// gracePeriod is how long a tap has to end after SIGTERM.
	gracePeriod = 5 * time.Second
	logBytes    = 16 << 10
)

// inherited lists the variables that a tap is given. The rest hold taplake's and other plugins' secrets.
var inherited = []string{
	"PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
}

// process is a running tap.
type process struct {
	cmd    *exec.Cmd
	output io.ReadCloser
	log    tail
}

// start runs the command as it is declared, with no shell and no placeholders. Values reach the
// tap in files that have no name, as /dev/fd/N, so no secret is in its arguments or stays on disk.
func start(ctx context.Context, call *feed.Call) (*process, error) {
	declared := call.Option.Custom
	if err := call.Allowed.Command(declared.Command); err != nil {
		return nil, err
	}
	config, err := call.Scope.JSON(declared.Config)
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.CommandContext(ctx, declared.Command[0], declared.Command[1:]...)}
	defer func() {
		for _, file := range p.cmd.ExtraFiles {
			_ = file.Close() // the tap has its own descriptor
		}
	}()
	for i, content := range [][]byte{config, declared.Catalog, call.State} {
		if err := p.pass([]string{"--config", "--catalog", "--state"}[i], content); err != nil {
			return nil, err
		}
	}
	p.cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(inherited, name)
	}), "PYTHONUTF8=1")
	p.cmd.Stderr, p.cmd.WaitDelay = &p.log, gracePeriod
	if p.output, err = p.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	p.cmd.Cancel = func() error {
		_ = p.output.Close() // a child of the tap may hold the other end open
		return p.cmd.Process.Signal(syscall.SIGTERM)
	}
	return p, p.cmd.Start()
}

func (p *process) pass(flag string, content []byte) error {
	if content == nil {
		return nil
	}
	file, err := feed.Scratch()
	if err != nil {
		return err
	}
	const standardStreams = 3
	p.cmd.Args = append(p.cmd.Args, flag, fmt.Sprintf("/dev/fd/%d", standardStreams+len(p.cmd.ExtraFiles)))
	p.cmd.ExtraFiles = append(p.cmd.ExtraFiles, file)
	_, err = file.WriteAt(content, 0)
	return err
}

func (p *process) wait() error { return p.cmd.Wait() }

// lastWords gives the end of the tap's log, without secrets.
func (p *process) lastWords(secrets *fill.Secrets) string {
	const shown = 3
	lines := strings.Split(strings.TrimSpace(secrets.Redact(string(p.log.text))), "\n")
	lines = lines[max(len(lines)-shown, 0):]
	for i := range lines {
		lines[i] = secrets.Excerpt(lines[i])
	}
	return strings.Join(lines, " / ")
}

// tail keeps the last whole lines written to it. Part of a line could start with part of a secret.
type tail struct {
	text []byte
	// midLine is set while the rest of a line that was too long is being dropped.
	midLine bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	for len(t.text) > logBytes || t.midLine && len(t.text) > 0 {
		_, rest, ended := bytes.Cut(t.text, []byte("\n"))
		t.text, t.midLine = rest, !ended
	}
	return len(p), nil
}
