package store

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

// Read returns all of the workspace's current records.
func (s *Store) Read(ctx context.Context) (*state.Records, error) { return s.read(ctx, ">") }

func (s *Store) read(ctx context.Context, keys string) (*state.Records, error) {
	records := state.NewRecords()
	if err := s.control.each(ctx, s.control.prefix+keys, s.applyTo(records)); err != nil {
		return nil, err
	}
	return records, nil
}

// errDisconnected is what a watch ends with when the connection to the store has ended for good.
var errDisconnected = errors.New("the connection to the store was lost")

// Watch returns the current records, and delivers every later write until ctx ends. Writes to one record in quick
// succession may be coalesced. A watch survives any outage of a shared store, but ends with state.ErrReplaced if the
// store comes back without what was already delivered.
func (s *Store) Watch(ctx context.Context) (*state.Records, <-chan state.Update, error) {
	return s.watch(ctx, ">")
}

func (s *Store) watch(ctx context.Context, keys string) (*state.Records, <-chan state.Update, error) {
	w := s.newWatch(keys)
	if err := w.reader.catchUp(ctx); err != nil {
		w.reader.close()
		return nil, nil, err
	}
	return w.records, w.follow(ctx, w.deliverCurrent), nil
}

// watch turns the messages of the control stream into updates.
type watch struct {
	store   *Store
	reader  *reader
	records *state.Records
	// deliver applies an update to records until follow is called. From then on it sends it to the watcher.
	deliver func(state.Update) error
}

func (s *Store) newWatch(keys string) *watch {
	w := &watch{store: s, records: state.NewRecords()}
	w.reader = &reader{stream: s.control, filter: s.control.prefix + keys, detector: new(rollbackDetector), visit: w.visit}
	w.deliver = w.records.Apply
	return w
}

func (w *watch) visit(m *message) error {
	u := w.store.decodeUpdate(m)
	if u.Workspace != nil && u.Err == nil {
		u.Err = w.reader.detector.recordDelivery(time.Now(), w.store.latestWorkspace.observe(m), u.Workspace)
	}
	if u.Err != nil || u == (state.Update{}) {
		return u.Err
	}
	return w.deliver(u)
}

func (w *watch) deliverCurrent(t time.Time) error { return w.deliver(state.Update{Current: t}) }

// follow delivers the later writes in the background, until ctx ends. It calls upToDate after each poll.
func (w *watch) follow(ctx context.Context, upToDate func(time.Time) error) <-chan state.Update {
	updates := make(chan state.Update)
	w.deliver = func(u state.Update) error { return send(ctx, updates, u) }
	go func() {
		err := w.reader.follow(ctx, upToDate)
		_ = w.deliver(state.Update{Err: err}) // nobody listens once ctx has ended
	}()
	return updates
}

func (s *Store) applyTo(records *state.Records) func(*message) error {
	return func(m *message) error { return records.Apply(s.decodeUpdate(m)) }
}

// decodeUpdate returns the zero Update for a message that watchers ignore, such as a placeholder.
func (s *Store) decodeUpdate(m *message) (u state.Update) {
	switch key := strings.TrimPrefix(m.Subject, s.control.prefix); {
	case key == workspaceKey:
		u.Workspace, u.Err = decodeWorkspace(s.latestWorkspace.observe(m))
	case key == leaderLeaseKey:
		u.Lease, u.Err = decodeRecord[state.LeaderLease](m)
	case strings.HasPrefix(key, runKeyPrefix):
		u.Run, u.Err = decodeRecord[state.Run](m)
	case strings.HasPrefix(key, agentKeyPrefix):
		u.Agent, u.Err = decodeRecord[state.Agent](m)
	case strings.HasPrefix(key, poolKeyPrefix):
		u.Pool, u.Err = decodeRecord[state.PoolStatus](m)
	case strings.HasPrefix(key, applyKeyPrefix):
		u.AttachedApply = strings.TrimPrefix(key, applyKeyPrefix)
	}
	return u
}

// CachedReader is for reading the records repeatedly. Each read fetches only what has changed since the last. It is
// safe for concurrent use, and does nothing in the background.
type CachedReader struct {
	store *Store

	mu          sync.Mutex
	records     *state.Records
	lastVisited uint64
	generation  int64 // of the store's latestWorkspace; when it changes, the cache is discarded
}

// NewCachedReader returns a reader with an empty cache.
func (s *Store) NewCachedReader() *CachedReader {
	return &CachedReader{store: s, records: state.NewRecords()}
}

// Read returns the current records, which the caller must not modify.
func (r *CachedReader) Read(ctx context.Context) (*state.Records, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if generation := r.store.latestWorkspace.generation.Load(); generation != r.generation {
		r.records, r.lastVisited, r.generation = state.NewRecords(), 0, generation
	}
	before := maps.Clone(r.records.Agents)
	if err := r.catchUp(ctx); err != nil {
		return nil, err
	}
	// A deletion leaves no message, so check that each agent without a new heartbeat still exists.
	for id, a := range before {
		if r.records.Agents[id] != a {
			continue
		}
		if m, err := r.store.control.latest(ctx, r.store.control.prefix+agentKeyPrefix+id); err != nil {
			return nil, err
		} else if m == nil {
			delete(r.records.Agents, id)
		}
	}
	snapshot := *r.records
	snapshot.Runs, snapshot.Pools = maps.Clone(snapshot.Runs), maps.Clone(snapshot.Pools)
	snapshot.Agents = maps.Clone(snapshot.Agents)
	return &snapshot, nil
}

func (r *CachedReader) catchUp(ctx context.Context) error {
	control := r.store.control
	rd := &reader{
		stream: control, filter: control.prefix + ">", lastVisited: r.lastVisited, visit: r.store.applyTo(r.records),
	}
	defer func() { r.lastVisited = rd.lastVisited }()
	defer rd.close()
	// Fetching a few messages is cheaper than creating a consumer.
	for n := 0; r.lastVisited > 0 && n < consumerBatch; n++ {
		m, err := rd.next(ctx, rd.filter, rd.lastVisited)
		if m == nil {
			return err
		}
		if err := rd.handle(delivery{m, 1}); err != nil {
			return err
		}
	}
	return rd.catchUp(ctx)
}

// latestMessage keeps the newest message seen on one subject, to make reads monotonic. A watch may be served by a
// replica that has applied a write before the stream's leader, which serves reads. A read that follows the watch's
// event could otherwise return an older value.
type latestMessage struct {
	mu         sync.Mutex
	message    *message
	generation atomic.Int64 // counts the calls of Store.Reopen
}

// observe considers a message, which may be nil, and returns the newest so far.
func (l *latestMessage) observe(m *message) *message {
	l.mu.Lock()
	defer l.mu.Unlock()
	if revisionOf(m) > revisionOf(l.message) {
		l.message = m
	}
	return l.message
}

func (l *latestMessage) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.message = nil
	l.generation.Add(1)
}

// maxReplicaLag is how long reads may disagree with a watch. A brief mismatch is normal, since a replica can deliver a
// write before the stream's leader, which serves reads, has applied it.
const maxReplicaLag = time.Second

// rollbackDetector detects that a store was wiped or rolled back during a watch. It compares the last workspace record
// that the watch delivered with the record that each poll (a periodic direct read) finds.
type rollbackDetector struct {
	// delivered is nil until the watch has delivered a workspace record. deliveredAt is on the local clock.
	delivered   *message
	deliveredAt time.Time
	lineage     string // the workspace's random id
	serial      int64  // the workspace's count of changes
	// mismatchSince is when the polls began to disagree with the watch. It is zero while they agree.
	mismatchSince time.Time
}

// recordDelivery remembers the next workspace record of the watch. It fails if the record proves a wipe or rollback.
func (c *rollbackDetector) recordDelivery(now time.Time, m *message, w *state.Workspace) error {
	if c.lineage != "" && (w.Lineage != c.lineage || w.Serial < c.serial) {
		return state.ErrReplaced
	}
	c.delivered, c.deliveredAt, c.lineage, c.serial = m, now, w.Lineage, w.Serial
	return nil
}

// verify reports whether a poll found the record that was last delivered. The watch must have read up to the poll.
func (c *rollbackDetector) verify(p poll) (confirmed bool, err error) {
	switch {
	case !p.streamGone && sameMessage(p.workspace, c.delivered):
		c.mismatchSince = time.Time{}
		return true, nil
	case c.deliveredAt.After(p.startedAt):
		return false, nil // the poll began before the latest delivery
	case hasDiverged(p.workspace, c.delivered):
		return false, state.ErrReplaced
	case c.mismatchSince.IsZero():
		c.mismatchSince = p.startedAt
	case p.startedAt.Sub(c.mismatchSince) >= maxReplicaLag:
		return false, state.ErrReplaced
	}
	return false, nil
}

func sameMessage(a, b *message) bool {
	return revisionOf(a) == revisionOf(b) && (a == nil || a.Header.Get(writeIDHeader) == b.Header.Get(writeIDHeader))
}

// hasDiverged reports whether m was written later than known, yet has no higher sequence number. That proves a reset.
func hasDiverged(m, known *message) bool {
	return m != nil && known != nil && m.Sequence <= known.Sequence && m.Time.After(known.Time.Add(maxReplicaLag))
}

// Reopen clears what is cached about a shared store, and recreates the workspace if it is gone. Existing watches
// continue only if the store has not lost data.
func (s *Store) Reopen(ctx context.Context) error {
	// Other goroutines are using s's stream handles. Those hold only names, so they also work for recreated streams.
	scratch := newStore(s.conn, s.layout, s.shared)
	if err := scratch.openStreams(ctx, true); err != nil {
		return err
	}
	s.latestWorkspace.reset()
	s.tails.reset()
	return nil
}

// HeartbeatRolledBack reports whether an agent's stored heartbeat is older than the last one that the store
// acknowledged, which proves a rollback. Call it before Reopen, which forgets that acknowledgement.
func (s *Store) HeartbeatRolledBack(ctx context.Context, agent string) (bool, error) {
	subject := s.control.prefix + agentKeyPrefix + agent
	acknowledged := s.tails.get(subject).revision
	for began := time.Now(); time.Since(began) < maxReplicaLag; {
		found, err := s.control.latest(ctx, subject)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return false, nil
		}
		if err != nil || found == nil || found.Sequence >= acknowledged {
			return false, err
		}
		if err := s.sleep(ctx, retryPause); err != nil {
			return false, err
		}
	}
	return true, nil
}
