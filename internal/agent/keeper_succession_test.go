package agent

import (
	"context"
	"io"
	"log"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

// succeed ends the keeper that there is, and starts another in a new term.
func (k *keeping) succeed(p *program.Pool) *keeper {
	k.stop()
	ctx, cancel := context.WithCancel(context.Background())
	term, err := k.store.Campaign(ctx, "keeper", time.Minute, k.state().Lease)
	k.must(err)
	keeper, err := (&process{store: k.store, log: log.New(io.Discard, "", 0)}).newAgent().newKeeper(ctx, term, func() bool { return true })
	k.must(err)
	done := make(chan error)
	go func() {
		done <- keeper.run(ctx, func(context.Context, string) (*program.Program, error) {
			return &program.Program{Pools: []*program.Pool{p}}, nil
		})
	}()
	k.stop = sync.OnceFunc(func() {
		cancel()
		k.must(<-done)
	})
	k.Cleanup(k.stop)
	return keeper
}

func TestSuccessorKeepsWhatTheLivingHold(t *testing.T) {
	ctx := t.Context()
	s, err := store.Connect(ctx, natstest.Lone(t, natstest.Options{}).Backend("pools"))
	k := &keeping{TB: t, store: s, stop: func() {}}
	k.must(err)
	t.Cleanup(s.Close)
	k.change(func(w *state.Workspace) { w.Pools = map[string]state.PoolSpec{poolName: {Revision: 1, Opened: 1}} })
	for _, id := range []string{"live", "left", "removed"} {
		k.must(s.PutAgent(ctx, &state.Agent{ID: id, Timeout: time.Minute}))
	}
	p := numbered(20)
	p.Reuse = false
	borrow := func(holder string, sequence uint64, r pool.Request) []pool.Grant {
		r.Pool = poolName
		replies, err := s.Borrow(ctx, holder, sequence, []pool.Request{r})
		k.must(err)
		return replies[0].Leased
	}
	expect := func(want state.ItemCounts) {
		t.Helper()
		_, err := s.Restore(ctx, poolName, nil, false) // which has the record written
		k.must(err)
		if got := k.state().Pools[poolName].Counts; got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}

	k.succeed(p)
	first := borrow("live.1", 1, pool.Request{Lease: 2})
	unheard := pool.Request{Lease: 3, Waiting: 3, Returns: returns(first[:1], pool.Used)}
	granted := borrow("live.1", 2, unheard)
	borrow("left.1", 1, pool.Request{Lease: 2})
	borrow("removed.1", 1, pool.Request{Lease: 4})
	outside, err := s.Acquire(ctx, poolName, 1, time.Hour)
	k.must(err)
	k.must(s.PutAgent(ctx, &state.Agent{ID: "left", Gone: true}))
	k.must(s.RemoveAgent(ctx, "removed"))

	successor := k.succeed(p)
	if again := borrow("live.1", 2, unheard); len(granted) != 3 || !reflect.DeepEqual(again, granted) {
		t.Errorf("a repeated request got %v, and at first %v", again, granted)
	}
	_, err = s.Renew(ctx, "", outside[0].ID, time.Hour)
	k.must(err)
	expect(state.ItemCounts{Free: 8, Leased: 5, Spent: 7})

	successor.forfeitAgent("live")
	if _, err := s.Borrow(ctx, "live.2", 1, []pool.Request{{Pool: poolName, Lease: 1}}); err == nil {
		t.Error("an expired agent was served")
	}
	expect(state.ItemCounts{Free: 8, Leased: 1, Spent: 11})
}
