package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"reflect"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// poolName has what neither a key nor a subject may.
const poolName = `users["eu west.*>"]`

// keeping is a real store, served on its socket, with a keeper and one pool.
type keeping struct {
	testing.TB
	folder datadir.Folder
	store  *store.Store
	// stop ends the keeper with no chance to tidy up.
	stop func()
}

func (k *keeping) must(err error) {
	k.Helper()
	if err != nil {
		k.Fatal(err)
	}
}

// numbered returns a pool whose keys and rows are the numbers below size.
func numbered(size int, checks ...*program.PoolCheck) *program.Pool {
	p := &program.Pool{Name: poolName, Lease: time.Hour, Reuse: true, Checks: checks}
	for n := range size {
		p.Keys = append(p.Keys, strconv.Itoa(n))
	}
	p.Rows = p.Keys
	return p
}

func keep(tb testing.TB, p *program.Pool) *keeping {
	k := &keeping{TB: tb, folder: datadir.Folder(tb.TempDir())}
	k.start(p)
	k.change(func(w *state.Workspace) {
		w.Pools = map[string]state.PoolSpec{poolName: {Revision: 1, Opened: 1}}
	})
	_, err := k.store.Restore(k.Context(), poolName, nil, false) // it is answered once the pool is loaded
	k.must(err)
	return k
}

// start runs a keeper. With no pool, the configuration does not compile.
func (k *keeping) start(p *program.Pool) {
	ctx, cancel := context.WithCancel(context.Background())
	s, err := Open(ctx, k.folder, time.Minute)
	k.must(err)
	state, err := s.Read(ctx)
	k.must(err)
	term, err := s.Campaign(ctx, "keeper", time.Minute, state.Lease)
	k.must(err)
	keeper, err := (&process{store: s, log: log.New(io.Discard, "", 0)}).newAgent().newKeeper(ctx, term, func() bool { return true })
	k.must(err)
	socket, err := s.Serve()
	k.must(err)
	done := make(chan error)
	go func() {
		done <- keeper.run(ctx, func(context.Context, string) (*program.Program, error) {
			if p == nil {
				return nil, errors.New("it does not compile")
			}
			return &program.Program{Pools: []*program.Pool{p}}, nil
		})
	}()
	k.store, k.stop = s, sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			k.Error(err)
		}
		socket.Close()
		s.Close()
	})
	k.Cleanup(k.stop)
}

func (k *keeping) dial() *store.Store {
	s, err := store.DialAgent(k.Context(), k.folder, time.Minute)
	k.must(err)
	k.Cleanup(s.Close)
	return s
}

func (k *keeping) change(edit func(*state.Workspace)) {
	_, err := k.store.UpdateWorkspace(k.Context(), func(w *state.Workspace) error { edit(w); return nil })
	k.must(err)
}

func (k *keeping) borrow(sequence uint64, r pool.Request) pool.Reply {
	r.Pool = poolName
	replies, err := k.store.Borrow(k.Context(), "a", sequence, []pool.Request{r})
	k.must(err)
	return replies[0]
}

func (k *keeping) state() *state.Records {
	state, err := k.store.Read(k.Context())
	k.must(err)
	return state
}

func returns(grants []pool.Grant, outcome pool.Outcome) (back []pool.Return) {
	for _, g := range grants {
		back = append(back, pool.Return{Ticket: g.Ticket, Outcome: outcome, Reason: "banned"})
	}
	return back
}

func TestWhatADeadAgentHeldGoesDirty(t *testing.T) {
	p := numbered(pool.PageSize+10, &program.PoolCheck{})
	k := keep(t, p)
	dirty := k.borrow(1, pool.Request{Restore: pool.PageSize + 8}).Restore
	request := pool.Request{Returns: append(returns(dirty[:1], pool.Unhealthy), returns(dirty[2:], pool.Healthy)...), Lease: 5}
	if first, again := k.borrow(2, request), k.borrow(2, request); len(first.Leased) != 5 || !reflect.DeepEqual(first, again) {
		t.Errorf("one request got %v, and then %v", first, again)
	}
	lasting, err := k.store.Acquire(t.Context(), poolName, 1, 0)
	k.must(err)
	_, err = k.store.Acquire(t.Context(), poolName, 1, time.Nanosecond)
	k.must(err)
	k.stop()

	k.store, err = Open(t.Context(), k.folder, time.Minute)
	k.must(err)
	want := state.ItemCounts{Free: pool.PageSize - 1, Leased: 1, Dirty: 9, Quarantined: 1}
	if r := k.state().Pools[poolName]; r.Counts != want || r.Busy || r.Outside != 1 {
		t.Errorf("with no agent, the record is %+v", r)
	}
	if q, err := k.store.Quarantined(t.Context(), poolName); len(q) != 1 || q[0] != (pool.QuarantinedItem{Key: "0", Reason: "banned"}) {
		t.Errorf("quarantined: %v, %v", q, err)
	}
	if err := k.store.ReleaseLease(t.Context(), "", lasting[0].ID); !errors.Is(err, store.ErrNoAllocator) {
		t.Errorf("with no agent: %v", err)
	}
	k.store.Close()

	k.start(p)
	if lease, err := k.store.Renew(t.Context(), "", lasting[0].ID, 0); err != nil || string(lease.Item) != string(lasting[0].Item) {
		t.Errorf("the next agent renewed %s: %v", lease.Item, err)
	}
}

func TestRefusalsCrossTheConnection(t *testing.T) {
	k := keep(t, numbered(2))
	s := k.dial()
	refused := func(name string, count int, want error) {
		t.Helper()
		if _, err := s.Acquire(t.Context(), name, count, 0); !errors.Is(err, want) || errors.Is(err, pool.ErrNoLease) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	refused("other", 1, pool.ErrUnknown)
	refused(poolName, 3, pool.ErrExhausted)
	leases, err := s.Acquire(t.Context(), poolName, 2, 0)
	if k.must(err); k.state().Idle() {
		t.Error("idle while leases are out")
	}
	k.change(func(w *state.Workspace) { w.HaltedAt = time.Now() })
	refused(poolName, 1, pool.ErrHalted)
	k.must(s.ReleaseLease(t.Context(), "", leases[0].ID))
	k.change(func(w *state.Workspace) {
		w.Pools[poolName] = state.PoolSpec{Revision: 2, Opened: 1, CloseBy: time.Now()}
	})
	refused(poolName, 1, pool.ErrClosed)
	if err := s.ReleaseLease(t.Context(), "", leases[1].ID); !errors.Is(err, pool.ErrNoLease) || !k.state().Idle() {
		t.Errorf("after closing: %v, %+v", err, k.state().Pools[poolName])
	}
}

func TestAPoolThatCannotBeLoadedStillTakesItemsBack(t *testing.T) {
	k := keep(t, numbered(2))
	leases, err := k.store.Acquire(t.Context(), poolName, 1, 0)
	k.must(err)
	k.stop()
	k.start(nil)
	_, err = k.store.Acquire(t.Context(), poolName, 1, 0)
	if want := fmt.Sprintf("pool %q: the pool cannot be served: it does not compile", poolName); fmt.Sprint(err) != want {
		t.Errorf("got %v", err)
	}
	k.must(k.store.ReleaseLease(t.Context(), "", leases[0].ID))
	if r := k.state().Pools[poolName]; r.Error == "" || r.Counts.Free != 2 {
		t.Errorf("the record is %+v", r)
	}
}

func TestASecondWriterOfALedgerFails(t *testing.T) {
	k := keep(t, numbered(2))
	k.borrow(1, pool.Request{Lease: 1})
	book, ledger, err := k.store.OpenLedger(t.Context(), state.PoolStatus{Name: poolName})
	k.must(err)
	_, _, err = k.store.OpenLedger(t.Context(), state.PoolStatus{Name: poolName})
	k.must(err)
	if ledger.ForfeitAll(); book.Save(t.Context(), ledger) == nil {
		t.Error("a ledger was overwritten unread")
	}
}
