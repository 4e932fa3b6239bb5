// Package store keeps a workspace's sources, records and figures on NATS
// JetStream: on a server or cluster that many machines share, or on the
// embedded server that it opens for one.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/state"
)

// FormatVersion is the version of everything in a store. A store with a higher
// one is refused.
const FormatVersion = 1

// Store is a connection to one workspace.
type Store struct {
	name   string
	shared bool
	// backend is empty for the embedded store.
	backend      state.Backend
	conn         *nats.Conn
	serverErrors *serverErrors
	js           jetstream.JetStream
	// These are laid out as NATS's key-value and object buckets, so that its tools can read
	// them. The library's own handles would neither read from the leader nor outlast an election.
	control, ledgers, objects stream
	// seconds holds the seconds.
	seconds, minutes, hours tier
	tails                   tailCache
	latestWorkspace         latestMessage
	capacity                capacityCache
	// accountLimited is set if the account has a limit on storage.
	accountLimited atomic.Bool
	closed         chan struct{}
	// boundAt is when the workspace was found to have all its streams.
	boundAt time.Time
	// server is set when this process holds the embedded store.
	server *embedded
	// marks is nil for a shared store.
	marks *markLog
	keys  *keyring.Keyring
}

// connect opens the workspace of the folder's store, creating what it lacks.
func (f Folder) connect(ctx context.Context, options ...nats.Option) (*Store, error) {
	s, err := connect(ctx, embeddedWorkspace, options...)
	if err != nil {
		return nil, err
	}
	if s.marks, err = f.openMarkLog(); err != nil {
		s.conn.Close()
		return nil, err
	}
	s.js = markingJetStream{s.js, s}
	return s, nil
}

// embeddedNames is a store without a connection, for the names of the embedded one's streams and subjects.
func embeddedNames() *Store { return &Store{name: "simload_" + embeddedWorkspace} }

func connect(ctx context.Context, workspace string, options ...nats.Option) (*Store, error) {
	s, err := dial(workspace, nats.DefaultURL, options...)
	if err != nil {
		return nil, err
	}
	if err := s.bind(ctx, true); err != nil {
		s.conn.Close()
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	return s, nil
}

func dial(workspace, urls string, options ...nats.Option) (s *Store, err error) {
	closed, heard := make(chan struct{}), newServerErrors()
	s = &Store{name: "simload_" + workspace, closed: closed, serverErrors: heard, keys: keyring.OfProcess()}
	options = append(options,
		nats.ClosedHandler(func(*nats.Conn) { close(closed) }),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) { heard.hear(conn, err) }),
		nats.ReconnectHandler(func(*nats.Conn) { heard.setRefusal(nil) }),
	)
	if s.conn, err = nats.Connect(urls, options...); err != nil {
		return nil, err
	}
	s.js, err = jetstream.New(s.conn)
	return s, err
}

// bind finds the workspace's streams. The control records are made last, so a workspace that has them is whole.
func (s *Store) bind(ctx context.Context, create bool) (err error) {
	var account *jetstream.AccountInfo
	if s.shared {
		if account, err = ask(ctx, s, s.js.AccountInfo); err != nil {
			return explainBind(err)
		}
	}
	control := s.bucket(&s.control, "control", controlBytes)
	switch err := s.bindStream(ctx, &s.control, control, nil); {
	case err == nil:
		// A workspace that has lost another stream may still have load, and must not pass for none.
		if err := s.checkFormat(ctx); err != nil {
			return err
		}
	case !create || !errors.Is(err, ErrNoWorkspace):
		return err
	}
	size := sync.OnceValues(func() (sizing, error) { return s.sizeStreams(ctx, account, control.Name) })
	var group errgroup.Group
	for st, config := range s.layout() {
		group.Go(func() error { return s.bindStream(ctx, st, config, size) })
	}
	err = group.Wait()
	if err == nil && s.control.Stream == nil {
		err = s.bindStream(ctx, &s.control, control, size)
	}
	if err == nil && s.shared {
		s.updateQuota(account)
	}
	return explainBind(err)
}

// checkFormat refuses a workspace of a later format. One that is damaged passes, so that it can be repaired.
func (s *Store) checkFormat(ctx context.Context) error {
	m, err := s.control.latest(ctx, s.control.prefix+workspaceKey)
	if err != nil {
		return err
	}
	if _, err := decodeWorkspace(m); errors.Is(err, state.ErrNewerFormat) {
		return err
	}
	return nil
}

// streams is the layout with the control records.
func (s *Store) streams() map[*stream]jetstream.StreamConfig {
	all := s.layout()
	all[&s.control] = s.bucket(&s.control, "control", controlBytes)
	return all
}

// layout gives the seconds no MaxAge: the server would apply it on opening, to
// the samples that a dead agent never got into its totals. An Archivist drops them.
func (s *Store) layout() map[*stream]jetstream.StreamConfig {
	s.objects.prefix, s.objects.fullBytes = "$O."+s.name+"_objects.", objectsBytes
	return map[*stream]jetstream.StreamConfig{
		&s.ledgers: s.bucket(&s.ledgers, "ledgers", ledgersBytes),
		&s.objects: {
			Name: "OBJ_" + s.name + "_objects", Subjects: []string{s.objects.prefix + "C.>", s.objects.prefix + "M.>"},
			Discard: jetstream.DiscardNew, AllowRollup: true,
		},
		&s.seconds.stream: s.tier(&s.seconds, "history", 0, secondsBytes),
		&s.minutes.stream: s.tier(&s.minutes, "minutes", minutesAge, minutesBytes),
		&s.hours.stream:   s.tier(&s.hours, "hours", historyAge, hoursBytes),
	}
}

func (s *Store) bucket(st *stream, name string, fullBytes int64) jetstream.StreamConfig {
	st.prefix, st.fullBytes = "$KV."+s.name+"_"+name+".", fullBytes
	return jetstream.StreamConfig{
		Name: "KV_" + s.name + "_" + name, Subjects: []string{st.prefix + ">"},
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, AllowRollup: true, DenyDelete: true,
	}
}

func (s *Store) tier(t *tier, name string, age time.Duration, bytes int64) jetstream.StreamConfig {
	t.prefix, t.fullBytes = s.name+"."+name+".", bytes
	return jetstream.StreamConfig{Name: s.name + "_" + name, Subjects: []string{t.prefix + ">"}, MaxAge: age, MaxBytes: bytes}
}

// bindStream finds a stream. If it is missing, it creates it, unless size is nil.
func (s *Store) bindStream(ctx context.Context, st *stream, config jetstream.StreamConfig, size func() (sizing, error)) error {
	found, err := ask(ctx, s, func(ctx context.Context) (jetstream.Stream, error) { return s.js.Stream(ctx, config.Name) })
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if size == nil {
			return ErrNoWorkspace
		}
		var z sizing
		if z, err = size(); err == nil {
			found, err = s.createStream(ctx, z.fit(config, st.fullBytes))
		}
	}
	if err != nil {
		return err
	}
	if s.shared && config.Discard == jetstream.DiscardNew {
		st.usage = new(usage)
		st.usage.set(found.CachedInfo())
	}
	// The handle would go by this to get messages directly, which a replica that is behind may answer.
	found.CachedInfo().Config.AllowDirect = false
	st.Stream, st.store = found, s
	if st == &s.control {
		s.boundAt = time.Now()
	}
	return nil
}

func (s *Store) createStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return ask(ctx, s, func(ctx context.Context) (jetstream.Stream, error) {
		made, err := s.js.CreateStream(ctx, config)
		if err != nil && !passing(err) {
			if theirs, missing := s.js.Stream(ctx, config.Name); !errors.Is(missing, jetstream.ErrStreamNotFound) {
				return theirs, missing // another process was making it too
			}
		}
		return made, err
	})
}

// Disconnected reports whether there is no connection. A shared store's may come back. The embedded
// store's is gone, as when its agent died, and that holds by the time a watch ends with errDisconnected.
func (s *Store) Disconnected() bool { return !s.conn.IsConnected() }

// Close ends the connection, and lets go of the embedded store if it holds it.
func (s *Store) Close() {
	if s.server == nil {
		s.conn.Close()
		return
	}
	sameFolder := s.marks.sameFolder()
	if sameFolder {
		s.server.chunksToKeep = s.chunksToKeep()
	}
	s.conn.Close()
	s.server.stop(sameFolder)
}
