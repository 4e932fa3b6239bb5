package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/cluster/keyring"
)

func (s *Store) keysSubject() string { return s.layout.Name + ".keys" }

// ServeKeys has the embedded agent take the keys that commands offer, for as long as the store is open.
func (s *Store) ServeKeys() error {
	_, err := s.conn.Subscribe(s.keysSubject(), func(m *nats.Msg) {
		if keys, err := keyring.Parse(string(m.Data)); err == nil {
			s.keys.Adopt(keys)
		}
		_ = m.Respond(nil) // the command says so if it gets no answer
	})
	return err
}

// SendKeys hands the keys to the embedded agent, which may have been started with others. They travel over the
// private socket, on a subject that no stream records. It does nothing without such an agent, or without keys.
func (s *Store) SendKeys(ctx context.Context) error {
	if s.shared || s.OwnsServer() {
		return nil
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil //nolint:nilerr // whatever needs a key says so
	}
	_, err = s.conn.RequestWithContext(ctx, s.keysSubject(), []byte(keys.Text()))
	if errors.Is(err, nats.ErrNoResponders) {
		return errors.New("the running agent is another version of simload, and cannot open sealed secrets; " +
			"end it with `simload destroy`, and apply again")
	} else if err != nil {
		return fmt.Errorf("handing the key to the agent: %w", err)
	}
	return nil
}
