package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/keyring"
	"github.com/simload/simload/internal/pool"
)

// saltKind begins the name of a pool's salt, which is sealed like a blob and never expires.
const saltKind = "salt/"

// Salt returns what a pool's ledger hides its secrets with. If the pool has none that a key here
// opens, it makes one if that is needed, and otherwise returns nil.
func (s *Store) Salt(ctx context.Context, name string, needed bool) (pool.Salt, error) {
	stored, err := s.object(ctx, saltKind+token(name))
	if err == nil {
		_, sealed := splitBlob(stored)
		stored, err = s.keys.Open(sealed)
	}
	if unavailable := errors.Is(err, jetstream.ErrObjectNotFound) || keyring.IsKeyError(err); !unavailable {
		return stored, err
	}
	if !needed {
		return nil, nil
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil, err
	}
	salt := []byte(rand.Text())
	content, err := sealBlob(keys, salt, nil)
	if err != nil {
		return nil, err
	}
	return salt, s.putObject(ctx, saltKind+token(name), metadataFor(keys), bytes.NewReader(content), func([]byte) error { return nil })
}
