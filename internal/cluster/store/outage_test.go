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

// testOutage writes everything that an agent does, and meanwhile fails the node that the writer is connected to.
func testOutage(t *testing.T, servers *natstest.Servers, fail func(*natstest.Node)) {
	const rounds = 30
	ctx, reader := t.Context(), connect(t, servers.Backend("w"))
	leader := servers.Leader("w")
	writer := connect(t, servers.Backend("w"))
	for writer.conn.ConnectedServerName() != leader.Name {
		writer.Close()
		writer = connect(t, servers.Backend("w"))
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
	failedAt := time.Now()
	fail(leader)
	await(t, stored, updates, currentFromNow())
	t.Logf("the watch was current again after %v", time.Since(failedAt))
	must(t, <-written)
	t.Logf("the writes were done after %v", time.Since(failedAt))
	await(t, stored, updates, currentFromNow())
	if stored.Workspace.Serial != rounds || stored.Runs["r"].Elapsed != rounds || stored.Lease.Epoch != 1 {
		t.Errorf("got serial %d, %+v and %+v", stored.Workspace.Serial, stored.Runs["r"], stored.Lease)
	}
	for n := range time.Duration(rounds) {
		if got := <-samples; got.Err != nil || got.Elapsed != (n+1)*time.Second {
			t.Fatalf("sample %d is of %v: %v", n+1, got.Elapsed, got.Err)
		}
	}
	wantTotals(t, connect(t, servers.Backend("w")), "r", rounds, rounds)
}

func writeRound(ctx context.Context, s *Store, term *LeaderTerm, n int64) error {
	_, updateErr := s.UpdateWorkspace(ctx, incrementSerial)
	borrowErr := borrowNothing(ctx, s, uint64(n))
	for errors.Is(borrowErr, ErrNoAllocator) && s.sleep(ctx, retryPause) == nil {
		borrowErr = borrowNothing(ctx, s, uint64(n))
	}
	_, blobErr := s.PutBlob(ctx, []byte{byte(n)})
	return errors.Join(updateErr, borrowErr, blobErr, s.PutSample(ctx, strconv.FormatInt(n, 10), sample("r", n, 1)),
		s.PutAgent(ctx, &state.Agent{ID: "a"}), term.Renew(ctx, time.Second),
		term.PutRun(ctx, &state.Run{ID: "r", Elapsed: time.Duration(n)}))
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
	relay := natstest.Single(t, natstest.Options{}).Relay()
	s := connect(t, relay.Backend("w"))
	stored, updates, err := s.WatchAs(t.Context(), "a")
	must(t, err)
	relay.Cut()
	cut := time.Now()
	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := s.PutApplyHeartbeat(brief, "h"); err == nil || !strings.Contains(err.Error(), "answer") {
		t.Errorf("a write gave %v", err)
	}
	mended := time.Now()
	relay.Restore()
	await(t, stored, updates, func(u state.Update) bool {
		// A poll that starts just before Restore may be sent just after it.
		if u.Current.After(cut) && u.Current.Before(mended.Add(-sharedPollInterval)) {
			t.Errorf("it was current %v into the cut", u.Current.Sub(cut))
		}
		return u.Current.After(mended)
	})
}

// borrowNothing makes a call that only an allocator can answer.
func borrowNothing(ctx context.Context, s *Store, seq uint64) error {
	_, err := s.CallAllocator(ctx, pool.Call{Verb: pool.VerbBorrow, Holder: "a", Sequence: seq})
	return err
}
