package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/state"
)

// replicaPause is the time between two reads of a record that a replica has delivered before the stream's leader.
const replicaPause = 2 * time.Millisecond

// WatchAs is like Watch, for an agent, at a cost that does not grow with the other agents. It omits heartbeats.
//
// From a shared store it gives only the agent's view of each run, when the agents' views change. A view may come after
// later writes of other records, but not after a later Update.Current. That covers the workspace, the leader lease and
// every write before theirs, and so all but the last second or so of the others. Runs that have no spec at the start
// are left out.
func (s *Store) WatchAs(ctx context.Context, agent string) (*state.Records, <-chan state.Update, error) {
	if !s.shared {
		return s.watch(ctx, nonHeartbeatFilter)
	}
	w := &agentWatch{
		watch: s.newWatch(nonHeartbeatFilter), agent: agent, wakeups: make(chan struct{}, 1),
		fetched: map[string]uint64{}, digests: map[string]string{}, pending: map[string]*message{},
	}
	w.reader.headersOnly, w.reader.beacon = true, &beacon{subject: s.control.prefix + leaderLeaseKey}
	w.reader.visit = func(m *message) error { return w.visitHeaders(ctx, m) }
	if err := w.catchUp(ctx); err != nil {
		w.reader.close()
		return nil, nil, err
	}
	updates := w.follow(ctx, w.notePoll)
	go w.followRuns(ctx)
	return w.records, updates, nil
}

// agentWatch gets only the headers of each write, and then fetches what the agent needs of it. It fetches views of runs
// on a goroutine of their own, so that a halt never waits for a leader that does not answer.
type agentWatch struct {
	*watch
	agent string
	// fetched holds, by subject, the sequence number of each record that was delivered and is not a run's.
	fetched map[string]uint64
	// digests holds, by subject, the digest of the delivered view of each run that has not ended.
	digests map[string]string
	// silentWriter has left a request unanswered during the current call of deliverPending.
	silentWriter string
	// wakeups gets a value after each visit and each poll.
	wakeups chan struct{}

	mu sync.Mutex
	// pending holds, by subject, the latest write of each run that has not been dealt with.
	pending map[string]*message
	visited uint64 // a sequence number
	// polledAt is the time of the latest poll that the reader has caught up with.
	polledAt time.Time
}

func (w *agentWatch) catchUp(ctx context.Context) error {
	if err := w.reader.catchUp(ctx); err != nil {
		return err
	}
	hasSpec := map[string]bool{}
	for _, spec := range w.records.Workspace.Specs {
		hasSpec[w.reader.prefix+runKeyPrefix+spec.Run] = true
	}
	maps.DeleteFunc(w.pending, func(subject string, _ *message) bool { return !hasSpec[subject] })
	_, err := w.deliverPending(ctx, w.reader.readThrough)
	return err
}

func (w *agentWatch) visitHeaders(ctx context.Context, m *message) error {
	isRun := strings.HasPrefix(m.Subject, w.reader.prefix+runKeyPrefix)
	if !isRun && m.Sequence > w.fetched[m.Subject] {
		whole, err := w.withData(ctx, m)
		if err != nil {
			return err
		}
		if err := w.visit(whole); err != nil {
			return err
		}
		w.fetched[m.Subject] = whole.Sequence
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.visited = m.Sequence
	if isRun {
		w.pending[m.Subject] = m
	}
	w.wake()
	return nil
}

func (w *agentWatch) notePoll(at time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.polledAt = at
	w.wake()
	return nil
}

func (w *agentWatch) wake() {
	select {
	case w.wakeups <- struct{}{}:
	default:
	}
}

// hasData is false for a message of which a consumer has delivered only the headers.
func hasData(m *message) bool { return m.Header.Get(nats.MsgSize) == "" }

// withData returns a message with its data, or a later one on its subject.
func (w *agentWatch) withData(ctx context.Context, m *message) (*message, error) {
	if hasData(m) {
		return m, nil
	}
	for began, pause := time.Now(), replicaPause; ; pause *= 2 {
		found, err := w.reader.latest(ctx, m.Subject)
		if err != nil || revisionOf(found) >= m.Sequence {
			return found, err
		}
		if time.Since(began) > maxReplicaLag { // if the store has lost data, the polls or the heartbeats will show that
			return nil, fmt.Errorf("the store does not return its record %q: %w", m.Subject, context.DeadlineExceeded)
		}
		if err := w.store.sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// followRuns delivers the views of the pending writes, until ctx ends or it delivers an error. It reports a poll only
// after the views from before it, so an agent that cannot get its view loses the right to send.
func (w *agentWatch) followRuns(ctx context.Context) {
	var err error
	for reported := (time.Time{}); ctx.Err() == nil && (err == nil || isTransient(err)); {
		if err = w.awaitWakeup(ctx); err != nil {
			return
		}
		var polledAt time.Time
		polledAt, err = w.deliverPending(ctx, w.awaitVisit)
		if err == nil && polledAt.After(reported) {
			reported, err = polledAt, w.deliverCurrent(polledAt)
		}
	}
	if ctx.Err() == nil {
		_ = w.deliver(state.Update{Err: err}) // nobody listens once ctx has ended
	}
}

// visitFunc returns once the reader has visited the messages up to a sequence number.
type visitFunc func(ctx context.Context, sequence uint64) error

// deliverPending deals with the writes that are pending now, oldest first. It returns the latest poll before that.
func (w *agentWatch) deliverPending(ctx context.Context, visitThrough visitFunc) (polledAt time.Time, _ error) {
	w.mu.Lock()
	writes, polledAt := slices.Collect(maps.Values(w.pending)), w.polledAt
	w.mu.Unlock()
	slices.SortFunc(writes, func(a, b *message) int { return cmp.Compare(a.Sequence, b.Sequence) })
	w.silentWriter = ""
	for _, m := range writes {
		if err := w.deliverView(ctx, m, visitThrough); err != nil {
			return time.Time{}, err
		}
	}
	return polledAt, nil
}

// deliverView deals with a write of a run. What it fetches may be from a later write, which must not overtake a halt
// that came before it. So it first calls visitThrough.
func (w *agentWatch) deliverView(ctx context.Context, m *message, visitThrough visitFunc) error {
	view, source, err := w.fetchView(ctx, m)
	if err != nil {
		return err
	}
	if err := visitThrough(ctx, source.Sequence); err != nil {
		return err
	}
	w.mu.Lock()
	if revisionOf(w.pending[m.Subject]) <= source.Sequence {
		delete(w.pending, m.Subject)
	}
	w.mu.Unlock()
	if view == nil {
		return nil
	}
	_, w.digests[m.Subject] = viewNamedBy(source)
	if view.Phase.Ended() {
		delete(w.digests, m.Subject)
	}
	return w.deliver(state.Update{Run: view})
}

// fetchView returns the agent's view of a run, and the write that it is from. The view is nil if it has been delivered
// already, and for a placeholder.
func (w *agentWatch) fetchView(ctx context.Context, m *message) (view *state.Run, source *message, err error) {
	writer, digest := viewNamedBy(m)
	if digest != "" && digest == w.digests[m.Subject] {
		return nil, m, nil
	}
	if digest != "" && writer != w.silentWriter && !hasData(m) {
		view, err = w.store.requestView(ctx, writer, digest, w.agent)
		if err == nil {
			return view, m, nil
		} else if errors.Is(err, context.DeadlineExceeded) {
			w.silentWriter = writer
		}
	}
	if source, err = w.withData(ctx, m); err != nil {
		return nil, nil, err
	}
	run, err := decodeRecord[state.Run](source)
	if run == nil {
		return nil, source, err
	}
	return run.ViewOf(w.agent), source, nil
}

func (w *agentWatch) awaitVisit(ctx context.Context, sequence uint64) error {
	defer w.wake() // followRuns must not miss a wakeup that is taken here
	for {
		w.mu.Lock()
		visited := w.visited
		w.mu.Unlock()
		if visited >= sequence {
			return nil
		}
		if err := w.awaitWakeup(ctx); err != nil {
			return err
		}
	}
}

func (w *agentWatch) awaitWakeup(ctx context.Context) error {
	select {
	case <-w.wakeups:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
