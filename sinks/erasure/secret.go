// Package erasure finds all that a tap has of some keys, and keeps the list by which shards delete that and by which
// later records are dropped.
//
// Keys are in the clear only while a request is served. Find reads raw with them, and Store writes down their keyed
// digests and the places of their messages, in one transaction. That is all that workers ever need, so any of them can
// finish an erasure after a crash.
package erasure

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
)

// secret keys a tap's digests. A plain hash of an email or a number is undone by guessing, so a stored digest is the
// key's hash encrypted with this. It is a file in the warehouse, and so is in no dump or backup of the database.
//
// One block of AES over a hash is as good a MAC as HMAC, and can be undone to the hash. So a worker opens the list
// once, and then pays only for the hash that merge takes of every key anyway.
type secret struct{ cipher.Block }

// A secret's file is secretHeader, whose last byte is the version of the digests, and then an AES-256 key.
const (
	secretHeader = "TLERASE\x01"
	secretBytes  = 32
)

func readSecret(ctx context.Context, store objects.Store, location string) (s secret, err error) {
	data, err := store.Get(ctx, location)
	if errors.Is(err, objects.ErrNotFound) {
		return s, fmt.Errorf("the list of erased keys cannot be read without %s; restore that file, "+
			"or `taplake erase forget` each erasure by its ID and erase the keys again: %w", location, err)
	} else if err != nil {
		return s, err
	}
	key, known := bytes.CutPrefix(data, []byte(secretHeader))
	if !known || len(key) != secretBytes {
		return s, fmt.Errorf("%s is damaged, or is from a newer taplake", location)
	}
	s.Block, err = aes.NewCipher(key)
	return s, err
}

// ensureSecret reads a tap's secret. It makes one if there is none, or if that is lost and nothing is listed under it.
func ensureSecret(ctx context.Context, lake *iceberg.Lake, tapID string) (secret, error) {
	location, err := lake.DB.Erasures.Secret(ctx, tapID)
	switch {
	case errors.Is(err, control.ErrNotFound):
		location = lake.Objects.Root() + "/erasure-secrets/" + tapID + "-" + control.NewID()
	case err != nil:
		return secret{}, err
	default:
		s, err := readSecret(ctx, lake.Objects, location)
		if !errors.Is(err, objects.ErrNotFound) {
			return s, err
		}
		if listed, failure := lake.DB.Erasures.Keys(ctx, tapID); failure != nil || len(listed) > 0 {
			return s, errors.Join(err, failure)
		}
	}
	key := make([]byte, secretBytes)
	_, _ = rand.Read(key) // never fails
	if err := lake.Objects.Put(ctx, location, []byte(secretHeader), key); err != nil {
		return secret{}, err
	}
	if err := lake.DB.Update(ctx, func(tx control.Store) error { return tx.Erasures.OfferSecret(ctx, tapID, location) }); err != nil {
		return secret{}, err
	}
	return secretOf(ctx, lake, tapID) // another request may have come first
}

func secretOf(ctx context.Context, lake *iceberg.Lake, tapID string) (secret, error) {
	location, err := lake.DB.Erasures.Secret(ctx, tapID)
	if err != nil {
		return secret{}, err
	}
	return readSecret(ctx, lake.Objects, location)
}

// seal is the value of control.ErasedKeys.Digests. Its order says nothing.
func (s secret) seal(hashes []keyindex.Digest) []byte {
	digests := make([][]byte, len(hashes))
	for i, hash := range hashes {
		digests[i] = make([]byte, aes.BlockSize)
		s.Encrypt(digests[i], hash[:])
	}
	slices.SortFunc(digests, bytes.Compare)
	return bytes.Join(digests, nil)
}

// open undoes seal.
func (s secret) open(digests []byte) []keyindex.Digest {
	hashes := make([]keyindex.Digest, len(digests)/aes.BlockSize)
	for i := range hashes {
		s.Decrypt(hashes[i][:], digests[i*aes.BlockSize:])
	}
	return hashes
}
