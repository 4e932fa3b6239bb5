package store

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/load/pool"
)

// sealedMessage is the header of a request or an answer whose data is an age file.
const sealedMessage = "Simload-Sealed"

// isAboutSecrets reports whether a command's call names a pool on a shared store whose configuration is sealed.
// It fails if this process has no key for that, so that no item is leased which could not be read.
func (s *Store) isAboutSecrets(ctx context.Context, c pool.Call) (bool, error) {
	if !s.shared || c.Verb != pool.VerbAcquire && len(c.Keys) == 0 {
		return false, nil
	}
	w, err := s.Workspace(ctx)
	if err != nil {
		return false, err
	}
	ids, err := s.blobKeyIDs(ctx, w.Pools[c.Pool].Config)
	if err != nil || len(ids) == 0 {
		return false, err
	}
	if err := s.keys.Require(ids); err != nil {
		return false, sealedError(err)
	}
	return true, nil
}

// packSecret is pack, and seals a secret that is to pass through a NATS server.
func (s *Store) packSecret(subject string, data []byte, secret bool) (*nats.Msg, error) {
	m := pack(subject, data)
	if !secret || !s.shared {
		return m, nil
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil, err
	}
	m.Header.Set(sealedMessage, "age")
	m.Data, err = keys.Seal(m.Data)
	return m, err
}

func unpackSecret[T any](s *Store, m *nats.Msg, into *T) (err error) {
	data := m.Data
	if m.Header.Get(sealedMessage) != "" {
		data, err = s.keys.Open(data)
	}
	if err != nil {
		return fmt.Errorf("a pool's items are sealed, and %w", err)
	}
	return unpackJSON(m.Header, data, into)
}
