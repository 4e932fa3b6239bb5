//go:build unix

package store

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

func TestAKilledLeaderLosesNothing(t *testing.T) {
	t.Parallel()
	servers := natstest.Cluster(t, natstest.Options{})
	testOutage(t, servers, func(leader *natstest.Node) { leader.Kill() })
}

func TestARestartedServerLosesNothing(t *testing.T) {
	t.Parallel()
	testOutage(t, natstest.Debian(t, natstest.Options{}), func(n *natstest.Node) {
		n.Kill()
		n.Restart()
	})
}

// testOutage writes everything that an agent does, and strikes the node that it is connected to on the way.
func testOutage(t *testing.T, servers *natstest.Servers, strike func(*natstest.Node)) {
	const rounds = 30
	ctx, reader := t.Context(), join(t, servers.Backend("w"))
	leader := servers.Leader("w")
	writer := join(t, servers.Backend("w"))
	for writer.conn.ConnectedServerName() != leader.Name {
		writer.Close()
		writer = join(t, servers.Backend("w"))
	}
	stored, updates, err := reader.Watch(ctx)
	must(t, err)
	samples, err := reader.WatchSamples(ctx, 0)
	must(t, err)
	answerBorrows(t, reader)
	term, err := writer.Campaign(ctx, "a", time.Second, nil)
	must(t, err)
	written := make(chan error, 1)
	go func() {
		var err error
		for n := int64(1); n <= rounds && err == nil; n++ {
			err = writeRound(ctx, writer, term, n)
		}
		written <- err
	}()
	await(t, stored, updates, func(u state.Update) bool { return u.Workspace != nil && u.Workspace.Serial >= 3 })
	struck := time.Now()
	strike(leader)
	await(t, stored, updates, currentFromNow())
	t.Logf("the watch was current again after %v", time.Since(struck))
	must(t, <-written)
	t.Logf("the writes were done after %v", time.Since(struck))
	if await(t, stored, updates, currentFromNow()); stored.Workspace.Serial != rounds || stored.Runs["r"].Elapsed != rounds || stored.Lease.Epoch != 1 {
		t.Errorf("got serial %d, %+v and %+v", stored.Workspace.Serial, stored.Runs["r"], stored.Lease)
	}
	for n := range time.Duration(rounds) {
		if got := <-samples; got.Err != nil || got.Elapsed != (n+1)*time.Second {
			t.Fatalf("sample %d is of %v: %v", n+1, got.Elapsed, got.Err)
		}
	}
	wantTotals(t, join(t, servers.Backend("w")), "r", rounds, rounds)
}

func writeRound(ctx context.Context, s *Store, term *LeaderTerm, n int64) error {
	_, unchanged := s.UpdateWorkspace(ctx, bump)
	_, unanswered := s.Borrow(ctx, "a", uint64(n), nil)
	for errors.Is(unanswered, ErrNoAllocator) && s.pause(ctx, retryPause) == nil {
		_, unanswered = s.Borrow(ctx, "a", uint64(n), nil)
	}
	_, unstored := s.PutBlob(ctx, []byte{byte(n)})
	return errors.Join(unchanged, unanswered, unstored, s.PutSample(ctx, strconv.FormatInt(n, 10), sample("r", n, 1)),
		s.PutAgent(ctx, &state.Agent{ID: "a"}), term.Renew(ctx, time.Second), term.PutRun(ctx, &state.Run{ID: "r", Elapsed: time.Duration(n)}))
}

func answerBorrows(t *testing.T, s *Store) {
	calls, err := s.PoolCalls(t.Context(), 1)
	must(t, err)
	go func() {
		for {
			select {
			case c := <-calls:
				c.Respond(pool.Answer{Replies: []pool.Reply{}})
			case <-t.Context().Done():
				return
			}
		}
	}()
}

func TestAWatchThatIsCutOffIsNotCurrent(t *testing.T) {
	t.Parallel()
	relay := natstest.Lone(t, natstest.Options{}).Relay()
	s := join(t, relay.Backend("w"))
	stored, updates, err := s.WatchWithoutHeartbeats(t.Context())
	must(t, err)
	relay.Cut()
	cut := time.Now()
	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := s.PutApplyHeartbeat(brief, "h"); err == nil || !strings.Contains(err.Error(), "answer") {
		t.Errorf("a write gave %v", err)
	}
	mended := time.Now()
	relay.Mend()
	await(t, stored, updates, func(u state.Update) bool {
		// A check that is asked just before the mend may leave just after it.
		if u.Current.After(cut) && u.Current.Before(mended.Add(-sharedPollInterval)) {
			t.Errorf("it was current %v into the cut", u.Current.Sub(cut))
		}
		return u.Current.After(mended)
	})
}
