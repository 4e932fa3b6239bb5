package store

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/load/pool"
)

// sealedMessageHeader is the header of a request or an answer whose data is an age file.
const sealedMessageHeader = "Simload-Sealed"

// needsSealing reports whether a command's call names a pool on a shared store whose configuration is sealed.
// It fails if this process has no key for that, so that no item is leased which could not be read.
func (s *Store) needsSealing(ctx context.Context, c pool.Call) (bool, error) {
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

// packSealed is pack, and seals a secret that is to pass through a NATS server.
func (s *Store) packSealed(subject string, data []byte, secret bool) (*nats.Msg, error) {
	m := pack(subject, data)
	if !secret || !s.shared {
		return m, nil
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil, err
	}
	m.Header.Set(sealedMessageHeader, "age")
	m.Data, err = keys.Seal(m.Data)
	return m, err
}

func unpackSealed[T any](s *Store, m *nats.Msg, into *T) (err error) {
	data := m.Data
	if m.Header.Get(sealedMessageHeader) != "" {
		data, err = s.keys.Open(data)
	}
	if err != nil {
		return fmt.Errorf("a pool's items are sealed, and %w", err)
	}
	return unpackJSON(m.Header, data, into)
}
