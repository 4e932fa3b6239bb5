package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/state"
)

const (
	// compactDelay postpones the first merging of old samples, so that it does not slow a run's start.
	compactDelay    = 2 * time.Second
	compactInterval = time.Minute
	expireInterval  = time.Hour
)

// term is an incarnation's time as the leader. It runs the parts that only one agent of a workspace may run.
type term struct {
	scope
	inc    *incarnation
	writer Term
	// previousLease is the lease that this term replaced, or nil.
	previousLease *state.LeaderLease
	// leaseUntil is when the lease runs out, on this agent's clock.
	leaseUntil time.Time
	// tookOver is set once the coordinator has stored its first decisions, and so has taken over earlier terms' runs.
	tookOver bool

	// records mirrors the store, including heartbeats. Its workspace record is only ever set by a direct read, since the
	// watch could deliver an older one.
	records *state.Records
	// reading is set while the workspace is being read. readCallbacks wait for the read after that one.
	reading       bool
	readCallbacks []func()

	// These are nil until the term has set them up.
	coordinator *coordinatorLoop
	allocator   *allocator
	notices     *notices
	schedules   *schedules
	idle        *idleCheck
}

func newTerm(inc *incarnation, writer Term, previous *state.LeaderLease, until time.Time) *term {
	return &term{scope: inc.child(), inc: inc, writer: writer, previousLease: previous, leaseUntil: until}
}

func (t *term) epoch() int64 {
	if t.previousLease == nil {
		return 1
	}
	return t.previousLease.Epoch + 1
}

// holdsLease reports whether the leader lease is still valid. The embedded agent's lease never expires.
func (t *term) holdsLease() bool {
	return !t.sharedStore() || deadline.Overdue(t.now(), t.leaseUntil) < 0
}

func (t *term) fail(err error) {
	if !t.ended() {
		t.inc.election.fail(err)
	}
}

// then returns a request's callback, which ends the term if the request failed and otherwise calls next.
func then[T any](t *term, next func(T)) func(T, error) {
	return func(value T, err error) {
		if err != nil {
			t.fail(err)
			return
		}
		next(value)
	}
}

// start sets up the parts of the term. No part acts until all are listening, so that none misses another's writes.
func (t *term) start() {
	if t.sharedStore() {
		t.logf("agent %s coordinates, in term %d", t.inc.id, t.epoch())
		t.after(retryPause, t.renew)
	}
	t.watch(IO.Watch, then(t, func(records *state.Records) {
		t.records = records
		t.allocator = newAllocator(t)
		t.notices = newNotices(t)
		t.coordinator = newCoordinatorLoop(t)
		t.allocator.listen(func() { t.coordinator.takeOver(t.acceptCommands) })
	}), t.onUpdate)
}

func (t *term) acceptCommands() {
	if t.sharedStore() {
		t.startDuties()
		return
	}
	accept := write("accept commands", func(ctx context.Context, io IO) error { return io.AcceptCommands(ctx) })
	request(t.scope, accept.withoutStore(), then(t, func(none) {
		t.logf("agent %s started as process %d", t.inc.id, t.node.options.Process.PID)
		t.idle = newIdleCheck(t)
		t.inc.start()
		t.startDuties()
	}))
}

func (t *term) startDuties() {
	t.schedules = newSchedules(t)
	t.after(compactDelay, func() { t.compact(time.Time{}) })
	t.allocator.start()
	t.notices.review(t.records)
	t.coordinator.start()
}

func (t *term) onUpdate(u state.Update) {
	if u.Workspace != nil {
		t.readWorkspace(func() {})
	} else if err := t.records.Apply(u); err != nil {
		t.fail(err)
		return
	}
	t.coordinator.onUpdate(u)
	if u.Run != nil || u.Pool != nil {
		t.recordsChanged()
	}
}

func (t *term) recordsChanged() {
	if t.schedules != nil && !t.ended() {
		t.notices.review(t.records)
		t.allocator.step()
		t.idle.update()
	}
}

// readWorkspace calls done once records has the workspace as it was at some time after this call.
func (t *term) readWorkspace(done func()) {
	t.readCallbacks = append(t.readCallbacks, done)
	if !t.reading {
		t.beginRead()
	}
}

func (t *term) beginRead() {
	readers := t.readCallbacks
	t.readCallbacks, t.reading = nil, true
	workspace := read("workspace", func(ctx context.Context, io IO) (*state.Workspace, error) { return io.Workspace(ctx) })
	retry(t.scope, workspace, then(t, func(w *state.Workspace) {
		_ = t.records.Apply(state.Update{Workspace: w}) // it returns the update's error, and this one has none
		for _, done := range readers {
			if !t.ended() {
				done()
			}
		}
		t.reading = false
		if len(t.readCallbacks) > 0 {
			t.beginRead()
		}
		t.recordsChanged()
		if t.schedules != nil {
			t.schedules.setTimer()
		}
	}))
}

// leaseOp returns an operation that writes the lease.
func (t *term) leaseOp(name string, do func(Term, context.Context) error) operation[none] {
	tookOver := t.tookOver
	return write(name, func(ctx context.Context, _ IO) error {
		if tookOver {
			t.writer.MarkTakeoverDone()
		}
		return do(t.writer, ctx)
	})
}

func (t *term) renew() {
	if refused := t.inc.heartbeat.record.Refused; refused != "" {
		t.fail(errors.New(refused))
		return
	}
	if !t.holdsLease() {
		t.fail(errLeaseExpired)
		return
	}
	timeout := t.inc.timeout()
	until := t.now().Add(timeout)
	t.leaseUntil = earlier(t.leaseUntil, until) // peers may act on a shorter timeout as soon as it is stored
	renewal := t.leaseOp("renew lease", func(w Term, ctx context.Context) error { return w.Renew(ctx, timeout) })
	request(t.scope, renewal.withTimeout(min(t.timeLeft(), maxWriteWait)), func(_ none, err error) {
		pause := retryPause
		switch {
		case errors.Is(err, state.ErrNotLeader):
			t.fail(err)
			return
		case err == nil && t.holdsLease():
			t.leaseUntil = until
			pause = renewalInterval(timeout)
		}
		t.after(min(pause, t.timeLeft()), t.renew)
	})
}

func (t *term) timeLeft() time.Duration { return -deadline.Overdue(t.now(), t.leaseUntil) }

// compile compiles the sources with a digest. If this agent cannot and a peer might, the term ends before any failure
// is recorded. With no such peer, this agent stays the leader and fails the run.
func (t *term) compile(s scope, config string, done func(*program.Program, error)) {
	t.inc.compile(s, config, func(prog *program.Program, err error) {
		if errors.Is(err, reconciler.ErrCannotRun) && t.peerCanLead(config) {
			t.fail(fmt.Errorf("another agent should lead, because %w", err))
		}
		if !s.ended() {
			done(prog, err)
		}
	})
}

func (t *term) peerCanLead(config string) bool {
	self, configs := t.records.Agents[t.inc.id], append(configsInUse(t.records), config)
	return self == nil ||
		slices.ContainsFunc(peersOf(self, t.records.Agents), func(a *state.Agent) bool { return canCompile(a, configs) })
}

// compact merges old samples and, once an hour, removes old runs. A failure is only logged.
func (t *term) compact(lastExpiry time.Time) {
	now := t.now()
	expire := now.Sub(lastExpiry) >= expireInterval
	if expire {
		lastExpiry = now
	}
	compaction := write("compact", func(ctx context.Context, _ IO) error { return t.writer.Compact(ctx, now, expire) })
	request(t.scope, compaction, func(_ none, err error) {
		if err != nil {
			t.logf("history: %v", err)
		}
		t.after(compactInterval, func() { t.compact(lastExpiry) })
	})
}
