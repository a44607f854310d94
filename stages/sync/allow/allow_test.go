package allow_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/taplake/taplake/stages/sync/allow"
)

func TestVariables(t *testing.T) {
	listed := allow.Policy{Personal: true, Env: []string{"GITHUB_*", "acme=ACME_*", "*=SHARED", "wide=*", "AWS_REGION"}}
	for _, c := range []struct {
		policy          allow.Policy
		workspace, name string
		want            bool
	}{
		{allow.Policy{}, "default", "TOKEN", false},
		{allow.Policy{Personal: true}, "default", "TOKEN", true},
		{allow.Policy{Personal: true}, "default", "TAPLAKE_ADMIN_TOKEN", false},
		{allow.Policy{Personal: true}, "acme", "TOKEN", false},
		{listed, "default", "GITHUB_TOKEN", true}, {listed, "default", "ACME_KEY", false}, {listed, "default", "AWS_REGION", true},
		{listed, "acme", "ACME_KEY", true}, {listed, "acme", "GITHUB_TOKEN", false}, {listed, "acme", "SHARED", true},
		{listed, "wide", "TOKEN", true}, {listed, "wide", "AWS_SECRET_ACCESS_KEY", false},
	} {
		if err := c.policy.For(c.workspace).Env(c.name); (err == nil) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestPaths(t *testing.T) {
	root := t.TempDir()
	open, own := filepath.Join(root, "open"), filepath.Join(root, "open", "data")
	if err := os.MkdirAll(own, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(root, filepath.Join(open, "up")); err != nil {
		t.Fatal(err)
	}
	w := allow.Policy{Paths: []string{open, "s3://b/in/"}, Own: []string{own, "s3://b/in/lake"}}.For("default")
	for path, want := range map[string]bool{
		open + "/a": true, open + "/database": true, open + "/up/open/a": true, "s3://b/in/a": true,
		open + "ed/a": false, open + "/../a": false, open + "/up/a": false, own + "/server.json": false,
		"s3://b/inside/a": false, "s3://b/in/../a": false, "s3://b/in/lake/a": false,
	} {
		if _, err := w.Path(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestCommands(t *testing.T) {
	w := allow.Policy{Personal: true, Commands: []string{"python3 tap.py --mode=x", "tap-shop *", "acme=tap-acme"}}.For("default")
	for line, want := range map[string]bool{
		"python3 tap.py --mode=x": true, "tap-shop": true, "tap-shop --verbose": true,
		"python3": false, "python3 -c x": false, "python3 tap.py --mode=x more": false, "./tap-shop": false, "tap-acme": false,
	} {
		if err := w.Command(strings.Fields(line)); (err == nil) != want {
			t.Errorf("%s: %v", line, err)
		}
	}
}
