package store

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/natsconn"
)

func TestAStreamThatWasJustFoundIsAskedForAgain(t *testing.T) {
	for name, c := range map[string]struct {
		whole   bool
		missing time.Duration
		want    error
	}{
		"the leader catches up":   {true, time.Second, nil},
		"the stream was deleted":  {true, time.Minute, jetstream.ErrStreamNotFound},
		"the stream was not made": {false, time.Millisecond, jetstream.ErrStreamNotFound},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, began := &Store{shared: true, conn: new(natsconn.Conn)}, time.Now()
			if c.whole {
				s.controlOpenedAt = began
			}
			err := s.retry(t.Context(), 0, func(context.Context) error {
				if time.Since(began) < c.missing {
					return jetstream.ErrStreamNotFound
				}
				return nil
			})
			if !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		})
	}
}
