package clustersim

import (
	"cmp"
	"context"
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
)

// store is the store in memory, with the watches and the pool calls that go through it.
type store struct {
	*memstore.Store
	world *world
	// log holds every write, in order. generation counts the times that the store has lost data.
	log        []memstore.Write
	generation int
	watches    []*watch
	// allocators are the listeners for pool calls. A former leader may still be among them.
	allocators []allocator
}

type allocator struct {
	ctx     context.Context
	process *process
	deliver func(pool.Call, func(pool.Answer))
}

func newStore(w *world) *store {
	s := &store{Store: memstore.New(), world: w}
	s.Clock, s.OnWrite, s.CopyRun, s.KeepSamples = w.trueTime, s.append, (*state.Run).Clone, true
	s.Records.Workspace.HeartbeatTimeout = w.timeout
	return s
}

func (s *store) append(write memstore.Write) {
	s.world.target.observeWrite(write)
	s.log = append(s.log, write)
	end := len(s.log)
	s.watches = slices.DeleteFunc(s.watches, (*watch).ended)
	for _, w := range s.watches {
		if w.wants(write) {
			w.process.carry(func() { w.deliverUpTo(end) })
		}
	}
}

// replace empties the store, or takes it back to a backup. Existing watches deliver nothing more.
func (s *store) replace(contents memstore.Contents) {
	s.Contents = contents
	s.generation++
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

// watch gives a process the writes that follow some point of the log, in order and once each.
type watch struct {
	ctx     context.Context
	process *process
	wants   func(memstore.Write) bool
	deliver func(memstore.Write)
	// next is the index in the log of the next write.
	next, generation int
	// workspace is the last workspace record delivered. mismatchSince is when the store's began to differ, or 0.
	workspace     *state.Workspace
	mismatchSince time.Duration
}

func (s *store) watch(ctx context.Context, p *process, wants func(memstore.Write) bool, deliver func(memstore.Write)) {
	w := &watch{
		ctx: ctx, process: p, wants: wants, deliver: deliver,
		next: len(s.log), generation: s.generation, workspace: s.Records.Workspace,
	}
	s.watches = append(s.watches, w)
	p.after(pollInterval, w.poll)
}

func (w *watch) ended() bool { return w.process.dead || w.ctx.Err() != nil }

func (w *watch) deliverUpTo(end int) {
	s := w.process.store
	for ; w.next < end && w.generation == s.generation && s.world.now >= w.process.watchStalledUntil; w.next++ {
		if write := s.log[w.next]; w.wants(write) {
			w.workspace = cmp.Or(write.Workspace, w.workspace)
			w.deliver(write)
		}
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
		end, workspace := len(p.store.log), p.store.Records.Workspace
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
	io.process.agent = a.ID
	return io.Store.PutAgent(ctx, a)
}

func (io nodeIO) Watch(ctx context.Context, withHeartbeats bool, deliver func(state.Update)) (*state.Records, error) {
	wants := func(w memstore.Write) bool { return w.Sequence == 0 && (withHeartbeats || w.Agent == nil) }
	io.process.store.watch(ctx, io.process, wants, func(w memstore.Write) { deliver(w.Update) })
	return io.Snapshot(), nil
}

func (io nodeIO) WatchSamples(ctx context.Context, after uint64, deliver func(uint64, metrics.Sample, error)) error {
	backlog := io.Samples[min(after, uint64(len(io.Samples))):]
	io.process.store.watch(ctx, io.process, func(w memstore.Write) bool { return w.Sequence > 0 }, func(w memstore.Write) {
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
