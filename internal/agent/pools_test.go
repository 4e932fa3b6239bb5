package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

// poolName has what neither a key nor a subject may.
const poolName = `users["eu west.*>"]`

// fixture is a real agent on a real store, with one pool.
type fixture struct {
	testing.TB
	folder datadir.Folder
	store  *store.Store
	// stop ends the agent with no chance to clean up.
	stop func()
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// numbered returns a pool whose keys and rows are the numbers below size.
func numbered(size int, checks ...*program.PoolCheck) *program.Pool {
	p := &program.Pool{Name: poolName, DefaultLease: time.Hour, Reuse: true, Checks: checks}
	p.CheckSimulation, p.Client = &program.Simulation{End: traffic.Never}, new(program.Client)
	for n := range size {
		p.Keys = append(p.Keys, strconv.Itoa(n))
	}
	p.Rows = p.Keys
	return p
}

func newFixture(tb testing.TB, p *program.Pool) *fixture {
	f := &fixture{TB: tb, folder: datadir.Folder(tb.TempDir())}
	f.start(p)
	f.change(func(w *state.Workspace) {
		w.Pools = map[string]state.PoolSpec{poolName: {Revision: 1, Opened: 1, Served: true, Config: "applied"}}
	})
	_, err := f.store.Restore(f.Context(), poolName, nil, false) // it is answered once the pool is loaded
	f.must(err)
	return f
}

// run runs an agent whose applied sources compile to a pool, or are missing if that is nil. It returns a function that
// waits for the agent's exit.
func (f *fixture) run(s *store.Store, p *program.Pool, signals <-chan os.Signal) (wait func()) {
	a := newAgent("test", io.Discard)
	a.store, a.folder, a.programs = s, f.folder, &programs{store: s, log: a.log}
	if p != nil {
		a.programs.lastConfig = "applied"
		a.programs.last = compiled{program: &program.Program{Pools: []*program.Pool{p}}, getenv: os.LookupEnv}
	}
	var err error
	a.api, err = listen(f.TempDir(), api.Listen, "", "")
	f.must(err)
	var running sync.WaitGroup
	running.Go(func() { a.run(node.Options{SharedStore: s.Shared()}, signals) })
	f.await("the agent to serve the pools", func() bool {
		err := s.ReleaseLease(f.Context(), "", "no such lease")
		return !errors.Is(err, store.ErrNoAllocator)
	})
	return func() {
		running.Wait()
		a.api.Close()
		if a.socket != nil {
			a.socket.Close()
		}
	}
}

func (f *fixture) await(what string, done func() bool) {
	f.Helper()
	for began := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			f.Fatalf("gave up waiting for %s", what)
		}
	}
}

// start runs the embedded agent.
func (f *fixture) start(p *program.Pool) {
	s, err := Open(f.Context(), f.folder, time.Minute)
	f.must(err)
	wait := f.run(s, p, nil)
	f.store, f.stop = s, sync.OnceFunc(func() {
		s.Close()
		wait()
	})
	f.Cleanup(f.stop)
}

func (f *fixture) dial() *store.Store {
	s, err := store.DialAgent(f.Context(), f.folder, time.Minute)
	f.must(err)
	f.Cleanup(s.Close)
	return s
}

func (f *fixture) change(edit func(*state.Workspace)) {
	_, err := f.store.UpdateWorkspace(f.Context(), func(w *state.Workspace) error { edit(w); return nil })
	f.must(err)
}

func (f *fixture) borrow(sequence uint64, r pool.Request) pool.Reply {
	r.Pool = poolName
	replies, err := borrowFrom(f.Context(), f.store, "a", sequence, []pool.Request{r})
	f.must(err)
	return replies[0]
}

func (f *fixture) state() *state.Records {
	records, err := f.store.Read(f.Context())
	f.must(err)
	return records
}

func returns(grants []pool.Grant, outcome pool.Outcome) (back []pool.Return) {
	for _, g := range grants {
		back = append(back, pool.Return{Ticket: g.Ticket, Outcome: outcome, Reason: "banned"})
	}
	return back
}

func TestWhatADeadAgentHeldGoesDirty(t *testing.T) {
	p := numbered(pool.PageSize+10, &program.PoolCheck{})
	p.RestoreConcurrency = 0 // so that only the test restores items
	f := newFixture(t, p)
	dirty := f.borrow(1, pool.Request{Restore: pool.PageSize + 8}).Restore
	request := pool.Request{
		Returns: append(returns(dirty[:1], pool.Unhealthy), returns(dirty[2:], pool.Healthy)...), Lease: 5,
	}
	if first, again := f.borrow(2, request), f.borrow(2, request); len(first.Leased) != 5 ||
		!reflect.DeepEqual(first, again) {
		t.Errorf("one request got %v, and then %v", first, again)
	}
	lasting, err := f.store.Acquire(t.Context(), poolName, 1, 0)
	f.must(err)
	_, err = f.store.Acquire(t.Context(), poolName, 1, time.Nanosecond)
	f.must(err)
	f.stop()

	f.store, err = Open(t.Context(), f.folder, time.Minute)
	f.must(err)
	want := state.ItemCounts{Free: pool.PageSize - 1, Leased: 1, Dirty: 9, Quarantined: 1}
	if r := f.state().Pools[poolName]; r.Counts != want || r.Busy || r.Outside != 1 {
		t.Errorf("with no agent, the record is %+v", r)
	}
	if q, err := f.store.Quarantined(t.Context(), poolName); len(q) != 1 || q[0] != (pool.QuarantinedItem{
		Key: "0", Reason: "banned",
	}) {
		t.Errorf("quarantined: %v, %v", q, err)
	}
	if err := f.store.ReleaseLease(t.Context(), "", lasting[0].ID); !errors.Is(err, store.ErrNoAllocator) {
		t.Errorf("with no agent: %v", err)
	}
	f.store.Close()

	f.start(p)
	if lease, err := f.store.Renew(t.Context(), "", lasting[0].ID, 0); err != nil ||
		string(lease.Item) != string(lasting[0].Item) {
		t.Errorf("the next agent renewed %s: %v", lease.Item, err)
	}
}

func TestRefusalsCrossTheConnection(t *testing.T) {
	f := newFixture(t, numbered(2))
	s := f.dial()
	refused := func(name string, count int, want error) {
		t.Helper()
		if _, err := s.Acquire(t.Context(), name, count, 0); !errors.Is(err, want) || errors.Is(err, pool.ErrNoLease) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	refused("other", 1, pool.ErrUnknown)
	refused(poolName, 3, pool.ErrExhausted)
	leases, err := s.Acquire(t.Context(), poolName, 2, 0)
	if f.must(err); f.state().Idle() {
		t.Error("idle while leases are out")
	}
	f.change(func(w *state.Workspace) { w.HaltedAt = time.Now() })
	refused(poolName, 1, pool.ErrHalted)
	f.must(s.ReleaseLease(t.Context(), "", leases[0].ID))
	f.change(func(w *state.Workspace) {
		w.Pools[poolName] = state.PoolSpec{Revision: 2, Opened: 1, CloseBy: time.Now()}
	})
	refused(poolName, 1, pool.ErrClosed)
	if err := s.ReleaseLease(t.Context(), "", leases[1].ID); !errors.Is(err, pool.ErrNoLease) || !f.state().Idle() {
		t.Errorf("after closing: %v, %+v", err, f.state().Pools[poolName])
	}
}

func TestAPoolThatCannotBeLoadedStillTakesItemsBack(t *testing.T) {
	f := newFixture(t, numbered(2))
	leases, err := f.store.Acquire(t.Context(), poolName, 1, 0)
	f.must(err)
	f.stop()
	f.start(nil)
	_, err = f.store.Acquire(t.Context(), poolName, 1, 0)
	if want := fmt.Sprintf("pool %q: the pool cannot be served: ", poolName); !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("got %v", err)
	}
	f.must(f.store.ReleaseLease(t.Context(), "", leases[0].ID))
	if r := f.state().Pools[poolName]; r.Error == "" || r.Counts.Free != 2 {
		t.Errorf("the record is %+v", r)
	}
}

func TestASecondWriterOfALedgerFails(t *testing.T) {
	f := newFixture(t, numbered(2))
	f.borrow(1, pool.Request{Lease: 1})
	ledgerStore, ledger, err := f.store.OpenLedger(t.Context(), state.PoolStatus{Name: poolName})
	f.must(err)
	_, _, err = f.store.OpenLedger(t.Context(), state.PoolStatus{Name: poolName})
	f.must(err)
	if ledger.ForfeitAll(); ledgerStore.Save(t.Context(), ledger) == nil {
		t.Error("a ledger was overwritten unread")
	}
}

// join runs an agent of a cluster, and returns a function that makes it leave.
func (f *fixture) join(p *program.Pool) (leave func()) {
	signals := make(chan os.Signal, 2)
	wait := f.run(f.store, p, signals)
	leave = sync.OnceFunc(func() {
		signals <- os.Interrupt
		signals <- os.Interrupt
		wait()
	})
	f.Cleanup(leave)
	return leave
}

func TestANewLeaderKeepsWhatLiveAgentsHold(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a NATS server")
	}
	ctx := t.Context()
	s, err := store.Connect(ctx, natstest.Single(t, natstest.Options{}).Backend("pools"))
	f := &fixture{TB: t, store: s}
	f.must(err)
	t.Cleanup(s.Close)
	f.change(func(w *state.Workspace) {
		w.Pools = map[string]state.PoolSpec{poolName: {Revision: 1, Opened: 1, Config: "applied"}}
	})
	for _, id := range []string{"live", "left", "removed"} {
		f.must(s.PutAgent(ctx, &state.Agent{ID: id, Timeout: time.Minute}))
	}
	p := numbered(20)
	p.Reuse = false
	borrow := func(holder string, sequence uint64, r pool.Request) []pool.Grant {
		r.Pool = poolName
		replies, err := borrowFrom(ctx, s, holder, sequence, []pool.Request{r})
		f.must(err)
		return replies[0].Leased
	}
	expect := func(want state.ItemCounts) {
		t.Helper()
		_, err := s.Restore(ctx, poolName, nil, false) // which has the record written
		f.must(err)
		if got := f.state().Pools[poolName].Counts; got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}

	leave := f.join(p)
	first := borrow("live.1", 1, pool.Request{Lease: 2})
	unanswered := pool.Request{Lease: 3, Waiting: 3, Returns: returns(first[:1], pool.Used)}
	granted := borrow("live.1", 2, unanswered)
	borrow("left.1", 1, pool.Request{Lease: 2})
	borrow("removed.1", 1, pool.Request{Lease: 4})
	outside, err := s.Acquire(ctx, poolName, 1, time.Hour)
	f.must(err)
	leave()
	f.must(s.PutAgent(ctx, &state.Agent{ID: "left", Gone: true}))
	f.must(s.RemoveAgent(ctx, "removed"))

	f.join(p)
	if again := borrow("live.1", 2, unanswered); len(granted) != 3 || !reflect.DeepEqual(again, granted) {
		t.Errorf("a repeated request got %v, and at first %v", again, granted)
	}
	_, err = s.Renew(ctx, "", outside[0].ID, time.Hour)
	f.must(err)
	expect(state.ItemCounts{Free: 8, Leased: 5, Spent: 7})

	f.must(s.PutAgent(ctx, &state.Agent{ID: "live", Gone: true}))
	f.await("the agent to expire", func() bool { return f.state().Agents["live"] == nil })
	if _, err := borrowFrom(ctx, s, "live.2", 1, []pool.Request{{Pool: poolName, Lease: 1}}); err == nil {
		t.Error("an expired agent was served")
	}
	expect(state.ItemCounts{Free: 8, Leased: 1, Spent: 11})
}

func borrowFrom(ctx context.Context, s *store.Store, holder string, seq uint64,
	r []pool.Request) ([]pool.Reply, error) {
	answer, err := s.CallAllocator(ctx, pool.Call{Verb: pool.VerbBorrow, Holder: holder, Sequence: seq, Requests: r})
	return answer.Replies, err
}
