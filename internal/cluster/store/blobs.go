package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/keyring"
)

// A blob is data that a record names by its digest. One that holds a secret is stored as sealedHeader,
// a line of JSON for those who have no key, and an age file. No JSON begins like the header, so the
// first release fails on such a blob, where it might otherwise take it for an empty configuration.
const (
	blobPrefix   = "blob/"
	sealedHeader = "simload sealed 1\n"
)

// An object's metadata lists the ids of the keys that open it. The first release wrote no list.
const (
	keysField = "keys"
	noKeys    = "none"
)

func metadataFor(keys keyring.Keys) map[string]string {
	if len(keys) == 0 {
		return map[string]string{keysField: noKeys}
	}
	return map[string]string{keysField: strings.Join(keys.IDs(), ",")}
}

// keyIDs is empty for an object that is not sealed.
func (o *object) keyIDs() []string {
	if list := o.Metadata[keysField]; list != "" && list != noKeys {
		return strings.Split(list, ",")
	}
	return nil
}

// ErrSourcesLost is what reading a blob fails with when the store does not have it.
var ErrSourcesLost = errors.New("what was applied is missing")

// PutBlob stores data that holds no secret under its digest, and returns that.
func (s *Store) PutBlob(ctx context.Context, data []byte) (digest string, err error) {
	sum := sha256.Sum256(data)
	digest = hex.EncodeToString(sum[:])
	return digest, s.putIfAbsent(ctx, blobPrefix+digest, metadataFor(nil), bytes.NewReader(data), nil)
}

// PutSealedBlob stores data that only a key opens, with a line of JSON that anyone can read.
// The digest that it returns depends on the key, since a plain one would let a secret be guessed.
func (s *Store) PutSealedBlob(ctx context.Context, data, public []byte) (digest string, err error) {
	keys, err := s.keys.Keys()
	if err != nil {
		return "", err
	}
	stored, err := sealBlob(keys, data, public)
	if err != nil {
		return "", err
	}
	digest = keys.Digest(data)
	return digest, s.putIfAbsent(ctx, blobPrefix+digest, metadataFor(keys), bytes.NewReader(stored), nil)
}

func sealBlob(keys keyring.Keys, data, public []byte) ([]byte, error) {
	sealed, err := keys.Seal(data)
	return bytes.Join([][]byte{[]byte(sealedHeader), public, []byte("\n"), sealed}, nil), err
}

// splitBlob returns what anyone can read of a blob, and the rest if it is sealed.
func splitBlob(stored []byte) (public, sealed []byte) {
	rest, isSealed := bytes.CutPrefix(stored, []byte(sealedHeader))
	if !isSealed {
		return stored, nil
	}
	public, sealed, _ = bytes.Cut(rest, []byte("\n"))
	return public, sealed
}

// Blob fetches data by its digest. If it is sealed and no key fits, the error is a *keyring.KeyError.
func (s *Store) Blob(ctx context.Context, digest string) ([]byte, error) {
	public, sealed, err := s.blobParts(ctx, digest)
	if sealed == nil {
		return public, err
	}
	data, err := s.keys.Open(sealed)
	if err != nil {
		return nil, sealedError(err)
	}
	return data, nil
}

func sealedError(err error) error { return fmt.Errorf("what was applied is sealed, and %w", err) }

// PublicBlob needs no key. It fetches what was given as public for a sealed blob, and all of any other.
func (s *Store) PublicBlob(ctx context.Context, digest string) ([]byte, error) {
	public, _, err := s.blobParts(ctx, digest)
	return public, err
}

func (s *Store) blobParts(ctx context.Context, digest string) (public, sealed []byte, err error) {
	stored, err := s.readObject(ctx, blobPrefix+digest)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, nil, fmt.Errorf("the store is damaged: %w (%w); run `simload repair`", ErrSourcesLost, err)
	} else if err != nil {
		return nil, nil, fmt.Errorf("reading what was applied: %w", err)
	}
	public, sealed = splitBlob(stored)
	return public, sealed, nil
}

// IsSealed reports whether a blob needs a key. One that is missing does not.
func (s *Store) IsSealed(ctx context.Context, digest string) (bool, error) {
	ids, err := s.blobKeyIDs(ctx, digest)
	return len(ids) > 0, err
}

func (s *Store) blobKeyIDs(ctx context.Context, digest string) ([]string, error) {
	o, err := s.findObject(ctx, blobPrefix+digest)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return o.keyIDs(), nil
}
