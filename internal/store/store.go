// Package store keeps a workspace's sources, records and figures on NATS
// JetStream, and opens the embedded server that holds them on one machine.
package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// FormatVersion is the version of everything in a store. A store with a higher
// one is refused.
const FormatVersion = 1

// Store is a connection to one workspace.
type Store struct {
	name    string
	conn    *nats.Conn
	js      jetstream.JetStream
	control jetstream.KeyValue
	ledgers jetstream.KeyValue
	objects jetstream.ObjectStore
	// history holds the seconds.
	history, minutes, hours tier
	closed                  chan struct{}
	// server is set when this process holds the embedded store.
	server *embedded
}

// connect opens a workspace through a server, creating what it lacks.
func connect(ctx context.Context, workspace string, options ...nats.Option) (*Store, error) {
	s := &Store{name: "simload_" + workspace, closed: make(chan struct{})}
	options = append(options,
		nats.ClosedHandler(func(*nats.Conn) { close(s.closed) }),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // each caller gets its own error
	)
	var err error
	if s.conn, err = nats.Connect(nats.DefaultURL, options...); err != nil {
		return nil, err
	}
	if s.js, err = jetstream.New(s.conn); err == nil {
		err = errors.Join(s.bindBucket(ctx, &s.control, "control"), s.bindBucket(ctx, &s.ledgers, "ledgers"),
			s.bindObjects(ctx), s.bindHistory(ctx))
	}
	if err != nil {
		s.conn.Close()
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	return s, nil
}

func (s *Store) bindBucket(ctx context.Context, kv *jetstream.KeyValue, suffix string) (err error) {
	bucket := s.name + "_" + suffix
	if *kv, err = s.js.KeyValue(ctx, bucket); !errors.Is(err, jetstream.ErrBucketNotFound) {
		return err
	}
	if _, err := s.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket}); err != nil {
		return err
	}
	// A direct get may be answered by a replica that is behind.
	stream, err := s.js.Stream(ctx, "KV_"+bucket)
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	config.AllowDirect = false
	if _, err := s.js.UpdateStream(ctx, config); err != nil {
		return err
	}
	*kv, err = s.js.KeyValue(ctx, bucket)
	return err
}

func (s *Store) bindObjects(ctx context.Context) (err error) {
	bucket := s.name + "_objects"
	if s.objects, err = s.js.ObjectStore(ctx, bucket); errors.Is(err, jetstream.ErrBucketNotFound) {
		s.objects, err = s.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: bucket})
	}
	return err
}

// Lost reports whether the connection is gone, as when the agent that served it
// died. It holds by the time that a watch ends with ErrLost.
func (s *Store) Lost() bool { return !s.conn.IsConnected() }

// Close ends the connection, and lets go of the embedded store if it holds it.
func (s *Store) Close() {
	s.conn.Close()
	if s.server != nil {
		s.server.stop()
	}
}
