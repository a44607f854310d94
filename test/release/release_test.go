//go:build release

// Package release_test tries the archive of `make dist` as someone who has nothing else.
package release_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var archive = flag.String("archive", "", "the `file` that make dist wrote")

const nobody = 65534

// The stranger is not root, and has an empty environment and a folder far from the checkout.
func TestAStrangerRunsTheDemoFromTheArchive(t *testing.T) {
	home, err := os.MkdirTemp("", "taplake-release-") // the parent of t.TempDir is closed to other users
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(home)) })
	name := filepath.Base(*archive)
	for _, suffix := range []string{"", ".sha256"} {
		content, err := os.ReadFile(*archive + suffix)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(home, name+suffix), content, 0o644))
	}
	var stranger syscall.SysProcAttr
	if os.Geteuid() == 0 {
		stranger.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		must(t, os.Chown(home, nobody, nobody))
	}
	expect := func(want, program string, args ...string) string {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = home, []string{"PATH=/usr/bin:/bin"}, &stranger
		output, err := cmd.CombinedOutput()
		if err != nil || !strings.Contains(string(output), want) {
			t.Fatalf("%s: %v; want %q in:\n%s", cmd, err, want, output)
		}
		return string(output)
	}
	expect("OK", "sha256sum", "-c", name+".sha256")
	expect("/docs/console.md", "tar", "-xzvf", name)
	release := filepath.Join(home, strings.TrimSuffix(name, ".tar.gz"))
	taplake := filepath.Join(release, "taplake")
	if version := strings.Fields(expect("taplake ", taplake, "version"))[1]; !strings.HasPrefix(name, "taplake-"+version+"-") {
		t.Errorf("%s holds the version %s", name, version)
	}
	expect("ISS-1", taplake, "demo")
	expect("orders", taplake, "plan", filepath.Join(release, "examples", "shop.yaml"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
