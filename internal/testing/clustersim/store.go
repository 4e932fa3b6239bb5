package clustersim

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/memstore"
	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// pollInterval is how often a watch asks the store whether it has missed anything.
	pollInterval = 250 * ms
	// maxReplicaLag is how long the store's answers may contradict a watch before the watch fails.
	maxReplicaLag = time.Second
	// viewTimeout is how long an agent waits for the leader before it reads a run's whole record.
	viewTimeout = 250 * ms
)

// store is the store in memory, with the watches and the pool calls that go through it.
type store struct {
	*memstore.Store
	world *world
	// Each kind of watch has a feed: of all records, of what agents act on, and of samples.
	records, views, samples feed
	// lastViews holds the agents' view of each run as of its last write.
	lastViews map[string]*state.Run
	// generation counts the times that the store has lost data.
	generation int
	// allocators are the listeners for pool calls. A former leader may still be among them.
	allocators []allocator
	// queueListeners are by agent.
	queueListeners map[string]queueListener
}

// feed holds some kinds of write, in order, and the watches on them.
type feed struct {
	log     []memstore.Write
	watches []*watch
}

type allocator struct {
	ctx     context.Context
	process *process
	deliver func(pool.Call, func(pool.Answer))
}

func newStore(w *world) *store {
	s := &store{
		Store: memstore.New(), world: w, lastViews: map[string]*state.Run{}, queueListeners: map[string]queueListener{},
	}
	s.Clock, s.OnWrite, s.CopyRun, s.KeepSamples = w.trueTime, s.append, (*state.Run).Clone, true
	s.Records.Workspace.HeartbeatTimeout = w.timeout
	return s
}

func (s *store) append(write memstore.Write) {
	s.world.target.observeWrite(write)
	if write.Sequence > 0 {
		s.samples.append(write)
		return
	}
	s.records.append(write)
	if run := write.Run; run != nil {
		view := run.AgentsView()
		if reflect.DeepEqual(view, s.lastViews[run.ID]) {
			return
		}
		s.lastViews[run.ID] = view
	}
	if write.Agent == nil {
		s.views.append(write)
	}
}

func (f *feed) append(write memstore.Write) {
	f.log = append(f.log, write)
	end := len(f.log)
	f.watches = slices.DeleteFunc(f.watches, (*watch).ended)
	for _, w := range f.watches {
		w.process.carry(func() { w.deliverUpTo(end) })
	}
}

// replace empties the store, or takes it back to a backup. Existing watches deliver nothing more.
func (s *store) replace(contents memstore.Contents) {
	s.Contents = contents
	s.generation++
	clear(s.lastViews)
}

// edit changes the workspace as a command does.
func (s *store) edit(change func(*state.Workspace)) {
	_, _ = s.UpdateWorkspace(context.Background(), func(w *state.Workspace) error { // it cannot fail
		change(w)
		return nil
	})
}

// callPools takes a call from the store to whoever listens for it, and the answer back to the store.
func (s *store) callPools(c pool.Call, reply func(pool.Answer)) {
	s.allocators = slices.DeleteFunc(s.allocators, func(a allocator) bool { return a.process.dead || a.ctx.Err() != nil })
	for _, a := range s.allocators {
		a.process.carry(func() {
			a.deliver(c, func(answer pool.Answer) { a.process.carry(func() { reply(answer) }) })
		})
	}
}

// watch gives a process the writes that follow some point of a feed, in order and once each.
type watch struct {
	ctx     context.Context
	process *process
	feed    *feed
	deliver func(memstore.Write)
	// next is the index in the feed of the next write.
	next, generation int
	// workspace is the last workspace record delivered. mismatchSince is when the store's began to differ, or 0.
	workspace     *state.Workspace
	mismatchSince time.Duration
}

func (s *store) watch(ctx context.Context, p *process, f *feed, deliver func(memstore.Write)) {
	w := &watch{
		ctx: ctx, process: p, feed: f, deliver: deliver,
		next: len(f.log), generation: s.generation, workspace: s.Records.Workspace,
	}
	f.watches = append(f.watches, w)
	p.after(pollInterval, w.poll)
}

func (w *watch) ended() bool { return w.process.dead || w.ctx.Err() != nil }

func (w *watch) deliverUpTo(end int) {
	s := w.process.store
	for ; w.next < end && w.generation == s.generation && s.world.now >= w.process.watchStalledUntil; w.next++ {
		write := w.feed.log[w.next]
		w.workspace = cmp.Or(write.Workspace, w.workspace)
		w.deliver(write)
	}
}

// poll catches up with the log, and then confirms that the watch is current if it has the store's workspace record.
func (w *watch) poll() {
	p := w.process
	if w.ended() {
		return
	}
	began := p.clock()
	pollAgain := func() { p.after(pollInterval, w.poll) }
	lost := func() { p.after(resendInterval, w.poll) }
	p.carryOr(p.latency(), func() {
		end, workspace := len(w.feed.log), p.store.Records.Workspace
		p.carryOr(p.latency(), func() {
			pollAgain()
			w.deliverUpTo(end)
			switch intact := w.generation == p.store.generation; {
			case p.now < p.watchStalledUntil:
			case intact || workspace == w.workspace:
				w.deliver(memstore.Write{Update: state.Update{Current: began}})
			case w.mismatchSince == 0:
				w.mismatchSince = p.now
			case p.now-w.mismatchSince >= maxReplicaLag:
				w.deliver(memstore.Write{Update: state.Update{Err: state.ErrReplaced}})
			}
		}, lost)
	}, lost)
}

// nodeIO serves a process's requests once they have reached the store. It is a node.IO, which documents the methods.
type nodeIO struct {
	*memstore.Store
	process *process
}

func (io nodeIO) Post(e node.Event) { io.process.post(e) }

func (io nodeIO) Reopen(context.Context) error {
	io.ForgetHeartbeats(io.process.agent)
	return nil
}

func (io nodeIO) PutAgent(ctx context.Context, a *state.Agent) error {
	io.process.agent, io.process.machineOf[a.ID] = a.ID, io.process.machine
	return io.Store.PutAgent(ctx, a)
}

func (io nodeIO) Watch(ctx context.Context, deliver func(state.Update)) (*state.Records, error) {
	s := io.process.store
	s.watch(ctx, io.process, &s.records, func(w memstore.Write) { deliver(w.Update) })
	return io.Snapshot(), nil
}

// WatchAs delivers a view after a request to the leader, or sometimes after that has timed out. Later writes of other
// records may overtake it, but a later poll does not.
func (io nodeIO) WatchAs(ctx context.Context, agent string, deliver func(state.Update)) (*state.Records, error) {
	p, lastViewAt := io.process, time.Duration(0)
	p.store.watch(ctx, p, &p.store.views, func(w memstore.Write) {
		if !w.Current.IsZero() && lastViewAt > p.now {
			p.schedule(lastViewAt-p.now, func() { deliver(w.Update) })
			return
		} else if w.Run == nil {
			deliver(w.Update)
			return
		}
		delay := p.latency() + p.latency()
		if l := p.store.Lease; l == nil || !p.answers(l.Agent) {
			delay += viewTimeout
		}
		lastViewAt = max(lastViewAt, p.now+delay)
		p.schedule(lastViewAt-p.now, func() { deliver(state.Update{Run: w.Run.ViewOf(agent)}) })
	})
	records := &state.Records{
		Workspace: io.Records.Workspace, Lease: io.Lease, Pools: maps.Clone(io.Pools), Runs: map[string]*state.Run{},
	}
	for id, run := range io.Runs {
		records.Runs[id] = run.ViewOf(agent)
	}
	return records, nil
}

// answers reports whether an agent would answer a request at once.
func (w *world) answers(agent string) bool {
	m := w.machineOf[agent]
	return m != nil && !m.process.dead && w.now >= max(m.frozenUntil, m.partitionedUntil)
}

func (io nodeIO) WatchSamples(ctx context.Context, after uint64, deliver func(uint64, metrics.Sample, error)) error {
	backlog := io.Samples[min(after, uint64(len(io.Samples))):]
	io.process.store.watch(ctx, io.process, &io.process.store.samples, func(w memstore.Write) {
		for _, s := range backlog {
			after++
			deliver(after, s, nil)
		}
		backlog = nil
		if w.Sequence > 0 {
			deliver(w.Sequence, w.Sample, nil)
		}
	})
	return nil
}

func (io nodeIO) ServePools(ctx context.Context, deliver func(pool.Call, func(pool.Answer))) error {
	s := io.process.store
	s.allocators = append(s.allocators, allocator{ctx, io.process, deliver})
	return nil
}

// CallPools repeats a call each second until it is answered, like the real client. A slow link may add a late copy.
func (io nodeIO) CallPools(ctx context.Context, c pool.Call, reply func([]pool.Reply, error)) {
	p, answered := io.process, false
	send := func() {
		p.store.callPools(c, func(answer pool.Answer) {
			p.carry(func() {
				answered = true
				reply(answer.Replies, answer.Err)
			})
		})
	}
	var resendLater func()
	resendLater = func() {
		p.after(resendInterval, func() {
			if !answered && ctx.Err() == nil {
				p.carry(send)
				resendLater()
			}
		})
	}
	send()
	resendLater()
	if p.now < p.slowUntil && p.oneIn(3) {
		p.counts["repeat"]++
		p.schedule(p.between(0, 2*p.timeout), func() { p.store.callPools(c, func(pool.Answer) {}) })
	}
}

func (io nodeIO) Compile(_ context.Context, config string) (*program.Program, error) {
	return io.process.programs[config], nil
}

func (io nodeIO) Thresholds(_ context.Context, spec *state.RunSpec) ([]*program.Threshold, error) {
	return io.process.programs[spec.Config].Simulation(spec.Simulation).Thresholds, nil
}
