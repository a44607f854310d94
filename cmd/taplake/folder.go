package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/taplake/taplake/api"
)

// folder is the data folder. Whoever runs a stack on it holds its lock, which the system frees when
// that process ends. So a server.json is stale exactly when the lock can be had.
type folder string

const (
	serverFile = "server.json"
	partsFile  = "parts.json"
	tokenFile  = "admin.token"
)

// serverInfo is server.json: how to reach the `up` that runs on the folder.
type serverInfo struct {
	API   string `json:"api"`
	Kafka string `json:"kafka"`
	Token string `json:"token"`
	// Certificate is the API's own, in DER, when it serves TLS.
	Certificate []byte `json:"certificate,omitempty"`
}

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) create() error { return os.MkdirAll(string(f), 0o700) }

// tryLock takes the folder and clears away a stale server.json. It returns nil if another process has it.
func (f folder) tryLock() (*flock.Flock, error) {
	if err := f.create(); err != nil {
		return nil, err
	}
	lock := flock.New(f.path("lock"))
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	if err := f.remove(serverFile); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock, nil
}

func (f folder) remove(name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// write replaces a file in one step. Only its owner can read it.
func (f folder) write(name string, content []byte) error {
	draft := f.path(name + ".new")
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(content, '\n'))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(draft, f.path(name))
}

func (f folder) writeJSON(name string, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return f.write(name, text)
}

func (f folder) readJSON(name string, v any) (found bool, err error) {
	text, err := os.ReadFile(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := json.Unmarshal(text, v); err != nil {
		return false, fmt.Errorf("%s: %w", f.path(name), err)
	}
	return true, nil
}

// adminToken is made once for a folder, so that what was given it outlives a restart.
func (f folder) adminToken() (string, error) {
	text, err := os.ReadFile(f.path(tokenFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if token := strings.TrimSpace(string(text)); token != "" {
		return token, nil
	}
	token := api.NewSecret()
	return token, f.write(tokenFile, []byte(token))
}
