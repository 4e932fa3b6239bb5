// Package store reads and writes a workspace's records, configurations, ledgers and metrics on NATS JetStream. A store
// is either shared, on a NATS server or cluster that many machines use, or embedded, in one machine's data folder.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store/embedded"
	"github.com/simload/simload/internal/cluster/store/natsconn"
	"github.com/simload/simload/internal/cluster/store/streams"
	"github.com/simload/simload/internal/state"
)

// ErrNoWorkspace is what ConnectExisting fails with if the workspace was never created.
var ErrNoWorkspace = errors.New("there is no such workspace")

// Store is a connection to one workspace. It is safe for concurrent use.
type Store struct {
	layout streams.Layout
	shared bool
	conn   *natsconn.Conn
	js     jetstream.JetStream
	keys   *keyring.Keyring

	// The streams of records, ledgers and files. They bypass the NATS client's key-value and object stores, which neither
	// read from the stream's leader nor survive an election.
	control, ledgers, objects stream
	seconds, minutes, hours   tier      // the streams of metrics
	controlOpenedAt           time.Time // when the control stream was found or created

	tails           tailCache
	latestWorkspace latestMessage
	capacity        capacityCache
	views           *viewServer // nil until ServeViews
	accountLimited  atomic.Bool // the NATS account has a storage limit
	// privateCipher encrypts the URLs and replies in exemplars. It is nil until one needs that.
	privateCipher atomic.Pointer[cachedCipher]

	// server is set if this process runs the embedded server. marks, the log of acknowledged writes, is nil if shared.
	server *embedded.Server
	marks  *embedded.MarkLog
}

func newStore(conn *natsconn.Conn, layout streams.Layout, shared bool) *Store {
	js, _ := jetstream.New(conn.Conn) // it fails only for invalid options
	return &Store{layout: layout, shared: shared, conn: conn, js: js, keys: keyring.OfProcess()}
}

// Connect opens a workspace in a shared store, creating it if necessary. The store reconnects until it is closed.
func Connect(ctx context.Context, b state.Backend) (*Store, error) {
	return connectShared(ctx, b, true)
}

// ConnectExisting is like Connect, but fails with ErrNoWorkspace instead of creating the workspace.
func ConnectExisting(ctx context.Context, b state.Backend) (*Store, error) {
	return connectShared(ctx, b, false)
}

func connectShared(ctx context.Context, b state.Backend, create bool) (*Store, error) {
	b.Workspace = cmp.Or(b.Workspace, state.DefaultWorkspace)
	if err := state.CheckWorkspaceName(b.Workspace); err != nil {
		return nil, fmt.Errorf("%q cannot name a workspace: %w", b.Workspace, err)
	}
	if !b.Shared() {
		return nil, errors.New("the backend has no URL: give one such as nats://127.0.0.1:4222")
	}
	conn, err := natsconn.DialShared(b)
	if err != nil {
		return nil, err
	}
	s := newStore(conn, streams.NewLayout(b.Workspace), true)
	err = s.openStreams(ctx, create)
	if err == nil && create {
		err = s.checkMaxPayload()
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("opening %s: %w", b, err)
	}
	return s, nil
}

// openStreams looks up the workspace's streams and creates the missing streams. The control stream is created last, and
// its presence means that the workspace exists. A missing control stream is an error unless create is set.
func (s *Store) openStreams(ctx context.Context, create bool) (err error) {
	var account *jetstream.AccountInfo
	if s.shared {
		if account, err = retryRead(ctx, s, s.js.AccountInfo); err != nil {
			return explainOpenStreams(err)
		}
	}
	l := &s.layout
	err = s.openStream(ctx, &s.control, l.Control, nil)
	if err == nil {
		// The workspace exists even if it has lost another stream, and may still have load running.
		err = s.checkFormat(ctx)
	} else if create && errors.Is(err, ErrNoWorkspace) {
		err = nil
	}
	if err != nil {
		return err
	}
	sizing := sync.OnceValues(func() (streams.Sizing, error) { return s.chooseSizing(ctx, account) })
	var group errgroup.Group
	for st, definition := range map[*stream]streams.Definition{
		&s.ledgers: l.Ledgers, &s.objects: l.Objects,
		&s.seconds.stream: l.Seconds, &s.minutes.stream: l.Minutes, &s.hours.stream: l.Hours,
	} {
		group.Go(func() error { return s.openStream(ctx, st, definition, sizing) })
	}
	err = group.Wait()
	if err == nil && s.control.Stream == nil {
		err = s.openStream(ctx, &s.control, l.Control, sizing)
	}
	if err == nil && s.shared {
		s.updateQuota(account)
	}
	return explainOpenStreams(err)
}

// checkFormat rejects a workspace with a newer format. It accepts a damaged record, so that repair can run.
func (s *Store) checkFormat(ctx context.Context) error {
	m, err := s.control.latest(ctx, s.layout.WorkspaceSubject)
	if err != nil {
		return err
	}
	if _, err := decodeWorkspace(m); errors.Is(err, state.ErrNewerFormat) {
		return err
	}
	return nil
}

// openStream fills in st. It creates a missing stream, unless sizing is nil.
func (s *Store) openStream(
	ctx context.Context, st *stream, definition streams.Definition, sizing func() (streams.Sizing, error),
) error {
	handle, err := s.lookUpStream(ctx, definition.Config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if sizing == nil {
			return ErrNoWorkspace
		}
		var size streams.Sizing
		if size, err = sizing(); err == nil {
			handle, err = s.createStream(ctx, size.Config(definition))
		}
	}
	if err != nil {
		return err
	}
	// Turn off NATS's direct gets, which a lagging replica may answer.
	handle.CachedInfo().Config.AllowDirect = false
	*st = stream{Stream: handle, store: s, prefix: definition.Prefix}
	if s.shared && definition.Config.Discard == jetstream.DiscardNew {
		st.usage = new(streams.Usage)
		st.usage.Reset(handle.CachedInfo())
	}
	if st == &s.control {
		s.controlOpenedAt = time.Now()
	}
	return nil
}

// lookUpStream returns a new handle, with fresh information. Calling Info on a shared handle would be a data race.
func (s *Store) lookUpStream(ctx context.Context, name string) (jetstream.Stream, error) {
	return retryRead(ctx, s, func(ctx context.Context) (jetstream.Stream, error) { return s.js.Stream(ctx, name) })
}

func (s *Store) createStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return retryRead(ctx, s, func(ctx context.Context) (jetstream.Stream, error) {
		created, err := s.js.CreateStream(ctx, config)
		if err != nil && !isTransient(err) {
			if existing, err := s.js.Stream(ctx, config.Name); !errors.Is(err, jetstream.ErrStreamNotFound) {
				return existing, err // another process created it at the same time
			}
		}
		return created, err
	})
}

// chooseSizing asks the servers how to size the streams that the workspace lacks.
func (s *Store) chooseSizing(ctx context.Context, account *jetstream.AccountInfo) (streams.Sizing, error) {
	if !s.shared {
		return streams.Unlimited, nil
	}
	if s.control.Stream != nil {
		return streams.NewSizing(account, s.control.replicas())
	}
	// A cluster name does not prove that JetStream can replicate, since every leaf node has such a name. So ask for a
	// replicated consumer of the missing stream: a single server rejects the replicas before it looks for the stream.
	_, err := retryRead(ctx, s, func(ctx context.Context) (jetstream.Consumer, error) {
		return s.js.CreateOrUpdateConsumer(ctx, s.layout.Control.Config.Name, jetstream.ConsumerConfig{
			FilterSubject: s.layout.Control.Prefix + dummyToken, Replicas: streams.ClusterReplicas,
			InactiveThreshold: consumerIdleTimeout,
		})
	})
	if _, answered := errors.AsType[*jetstream.APIError](err); err != nil && !answered {
		return streams.Sizing{}, err
	}
	if errorCode(err) == codeNoReplicas {
		return streams.NewSizing(account, 1)
	}
	return streams.NewSizing(account, streams.ReplicasInCluster(account))
}

// Shared reports whether the store is an external NATS server or cluster, and not the embedded one.
func (s *Store) Shared() bool { return s.shared }

// OwnsServer reports whether this process runs the embedded server. For a command, that means that no agent is alive.
func (s *Store) OwnsServer() bool { return s.server != nil }

// Disconnected reports whether there is no connection. A shared store may reconnect. The embedded store, as after
// its agent has died, never does; Disconnected is already true when a watch reports the lost connection.
func (s *Store) Disconnected() bool { return !s.conn.IsConnected() }

// ConnectionRejection returns why the server has ended or rejected the connection, as when credentials expire, or nil.
func (s *Store) ConnectionRejection() error { return s.conn.Rejection() }

// Close ends the connection, and stops the embedded server if this process runs it.
func (s *Store) Close() {
	if s.server == nil {
		s.conn.Close()
		return
	}
	var liveChunks map[string]bool
	isSameFolder := s.marks.IsSameFolder()
	if isSameFolder && s.server.ScrubRequested() {
		liveChunks = s.listLiveChunks()
	}
	s.conn.Close()
	s.server.Stop(isSameFolder, liveChunks)
}

// dummyToken replaces a key, a run id or a consumer name in a test request. Nothing real has this name.
const dummyToken = "probe"

// CheckPermissions fails with natsconn.ErrDenied unless this user has every permission that an agent needs. An agent
// would otherwise find out only while load is running. It stores and deletes nothing.
func (s *Store) CheckPermissions(ctx context.Context) error {
	err := s.retry(ctx, 0, func(ctx context.Context) error {
		for _, m := range s.permissionTests() {
			if err := s.conn.PublishMsg(m); err != nil {
				return err
			}
		}
		return s.testSubscriptions(ctx)
	})
	if err != nil {
		return err
	}
	return s.conn.CheckDenied() // the server reports any denials before it delivers the reply
}

// permissionTests returns a message for each kind of subject that an agent publishes to. None has any effect.
func (s *Store) permissionTests() (messages []*nats.Msg) {
	const empty = "{}"
	write := func(subject string) {
		m := nats.NewMsg(subject)
		m.Header.Set(jetstream.ExpectedStreamHeader, dummyToken)
		messages = append(messages, m)
	}
	callAPI := func(body string, tokens ...string) {
		subject := jetstream.DefaultAPIPrefix + strings.Join(tokens, ".")
		messages = append(messages, &nats.Msg{Subject: subject, Data: []byte(body)})
	}
	tiers := []stream{s.seconds.stream, s.minutes.stream, s.hours.stream}
	write(s.layout.ObjectChunkPrefix + dummyToken)
	write(s.layout.ObjectMetaPrefix + dummyToken)
	for _, st := range append([]stream{s.control, s.ledgers}, tiers...) {
		write(st.prefix + dummyToken)
	}
	callAPI(empty, "STREAM.MSG.DELETE", s.objects.name())
	for _, st := range append([]stream{s.control, s.objects}, tiers...) {
		// A server may treat an invalid body as empty, and purge everything, so this is a filter that matches nothing.
		callAPI(fmt.Sprintf(`{"filter":%q}`, st.prefix+"C."+dummyToken), "STREAM.PURGE", st.name())
	}
	for _, st := range append([]stream{s.control, s.ledgers, s.objects}, tiers...) {
		callAPI(empty, "STREAM.MSG.GET", st.name())
	}
	for _, st := range []stream{s.control, s.ledgers, s.objects, s.seconds.stream} {
		callAPI(empty, "CONSUMER.CREATE", st.name(), dummyToken, st.prefix+dummyToken)
		callAPI(empty, "CONSUMER.MSG.NEXT", st.name(), dummyToken)
		callAPI(empty, "CONSUMER.DELETE", st.name(), dummyToken)
	}
	// The allocator cannot act on an empty request.
	return append(messages, nats.NewMsg(s.allocatorSubject()), nats.NewMsg(s.layout.Name+viewSubject+dummyToken),
		nats.NewMsg(s.layout.Name+queueSubject+dummyToken))
}

// testSubscriptions subscribes to the subjects of the allocator and of queues, and then answers a request from itself.
func (s *Store) testSubscriptions(ctx context.Context) error {
	// Unsubscribe at once, or a caller would wait for an allocator that does not exist.
	for _, subject := range []string{s.allocatorSubject(), s.layout.Name + queueSubject + dummyToken} {
		subscription, err := s.conn.SubscribeSync(subject)
		if err == nil {
			err = subscription.Unsubscribe()
		}
		if err != nil {
			return err
		}
	}
	subject := s.layout.Name + "." + dummyToken + "." + newID()
	echo, err := s.conn.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond(nil) }) // the request fails without it
	if err != nil {
		return err
	}
	defer echo.Unsubscribe() //nolint:errcheck // it fails only once the connection has ended
	_, err = s.conn.RequestWithContext(ctx, subject, nil)
	return err
}
