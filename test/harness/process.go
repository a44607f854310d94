//go:build integration || chaos || bench || browser

package harness

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a program that runs until it is ended or the test is over.
type Process struct {
	// Log is the file that has its output. Data is its --data folder, if it is taplake.
	Log, Data string
	// URL is where it serves /metrics and /readyz, if it is taplake.
	URL string

	cmd  *exec.Cmd
	done chan struct{}
	t    testing.TB
}

// Launch starts any program in the cluster's folder, with its output added to <name>.log.
func (c *Cluster) Launch(name string, env map[string]string, program string, args ...string) *Process {
	c.t.Helper()
	p := &Process{Log: filepath.Join(c.Dir, name+".log"), cmd: exec.Command(program, args...), done: make(chan struct{}), t: c.t}
	log := Must(os.OpenFile(p.Log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)).Get(c.t)
	defer log.Close()
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = c.Dir, c.Environ(env), log, log
	// A test that times out runs no cleanup, and must still leave nothing behind.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	Check(c.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome
		close(p.done)
	}()
	c.t.Cleanup(func() {
		if c.t.Failed() && !p.Ended() {
			c.t.Logf("the end of %s.log:\n%s", name, p.Tail(15))
		}
		p.Kill()
	})
	return p
}

// PID is the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended reports whether the process is over.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal signals the process and its children, unless it is over.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Ended() {
		return
	}
	if err := syscall.Kill(-p.PID(), signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		p.t.Errorf("signal %d to process %d: %v", signal, p.PID(), err)
	}
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop sends SIGTERM, and fails the test unless the process then exits with 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
		if !p.cmd.ProcessState.Success() {
			p.t.Errorf("after SIGTERM: %s\n%s", p.cmd.ProcessState, p.Tail(15))
		}
	case <-time.After(2 * time.Minute):
		p.t.Fatalf("still running two minutes after SIGTERM\n%s", p.Tail(15))
	}
}

// Await tries until it gets no error. It ends the test if the process or the limit ends first.
func (p *Process) Await(limit time.Duration, try func() error) {
	p.t.Helper()
	Eventually(p.t, limit, func() error {
		if p.Ended() {
			p.t.Fatalf("%s: %s\n%s", p.cmd, p.cmd.ProcessState, p.Tail(15))
		}
		return try()
	})
}

// Output is all that the process has logged.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.Log) // a log that cannot be read shows as empty
	return string(text)
}

// Tail is the log's last lines.
func (p *Process) Tail(lines int) string {
	all := strings.Split(strings.TrimSpace(p.Output()), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
