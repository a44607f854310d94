package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/test/embedtest"
	"github.com/taplake/taplake/test/erasetest"
	"github.com/taplake/taplake/test/rig"
)

func TestAnErasedKeyLeavesEveryFileOfTheDataFolder(t *testing.T) {
	t.Parallel()
	const grace = 2 * time.Second
	data, log := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "log")
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command("taplake", args...) // TestMain has put this binary on the PATH under that name
		cmd.Env = []string{"TAPLAKE_DATA=" + data, "TAPLAKE_LISTEN=127.0.0.1:0", "TAPLAKE_KAFKA_LISTEN=127.0.0.1:0", "AWS_EC2_METADATA_DISABLED=true"}
		return cmd
	}
	logFile, err := os.Create(log)
	rig.Must(t, err)
	up := command("up", "--file-grace", grace.String(), "--commit-every", "200ms",
		"--embeddings-url", embedtest.Start(t, embedtest.Anagrams).URL, "--embeddings-model", "one", "--embeddings-key", embedtest.Key)
	up.Stderr = logFile
	rig.Must(t, up.Start())
	t.Cleanup(func() {
		rig.Must(t, up.Process.Signal(os.Interrupt))
		if err := up.Wait(); err != nil || t.Failed() {
			text, _ := os.ReadFile(log)
			t.Errorf("the server ended with %v after this log:\n%s", err, text)
		}
		rig.Must(t, logFile.Close())
	})
	rig.Eventually(t, "the server is ready", func() bool {
		_, err := os.Stat(filepath.Join(data, "server.json"))
		return err == nil
	})

	erasetest.Erase(t, erasetest.Stack{
		Grace: grace, Holders: []string{`/control\.db`, `/broker/.*users-\d`, `/broker/.*checked`, `/broker/.*quarantine`, `/search\.vectors\.`, `/vectors/files/`},
		Run: func(args ...string) string {
			var stderr strings.Builder
			cmd := command(args...)
			cmd.Stderr = &stderr
			out, err := cmd.Output()
			if err != nil {
				t.Fatalf("taplake %s: %v\n%s", strings.Join(args, " "), err, &stderr)
			}
			return string(out)
		},
		Each: func(visit erasetest.Visit) {
			erasetest.Folder(t, data, visit)
			erasetest.Folder(t, log, visit)
		},
	})
}
