package feed

import (
	"errors"
	"os"
)

// Scratch opens a temporary file that has no name, so nothing is left of it even after a crash.
func Scratch() (*os.File, error) {
	file, err := os.CreateTemp("", "taplake-sync-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
