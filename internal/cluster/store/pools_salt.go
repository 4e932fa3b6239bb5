package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/load/pool"
)

// saltPrefix begins the name of a pool's salt, which is sealed like a blob and never expires.
const saltPrefix = "salt/"

// Salt returns what a pool's ledger hides its secrets with. If the pool has none that a key here
// opens, it makes one if that is needed, and otherwise returns nil.
func (s *Store) Salt(ctx context.Context, poolName string, needed bool) (pool.Salt, error) {
	name := saltPrefix + keyHash(poolName)
	salt, err := s.readSealedObject(ctx, name)
	missing := errors.Is(err, jetstream.ErrObjectNotFound)
	if !missing && !keyring.IsKeyError(err) {
		return salt, err
	}
	if !needed {
		return nil, nil
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil, err
	}
	content, err := sealBlob(keys, []byte(rand.Text()), nil)
	if err != nil {
		return nil, err
	}
	if missing { // another keeper may be making it too
		err = s.putIfAbsent(ctx, name, metadataFor(keys), bytes.NewReader(content), nil)
	} else {
		err = s.putObject(ctx, name, metadataFor(keys), bytes.NewReader(content), func([]byte) error { return nil })
	}
	if err != nil {
		return nil, err
	}
	return s.readSealedObject(ctx, name)
}

func (s *Store) readSealedObject(ctx context.Context, name string) ([]byte, error) {
	stored, err := s.readObject(ctx, name)
	if err != nil {
		return nil, err
	}
	_, sealed := splitBlob(stored)
	return s.keys.Open(sealed)
}
