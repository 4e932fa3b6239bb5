//go:build unix

package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

func TestSharedStore(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]starter{"cluster": natstest.Cluster, "debian": natstest.Debian} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := start(t, natstest.Options{})
			for name, test := range map[string]func(*testing.T, *natstest.Servers, state.Backend){
				"create":         testManyCreateAWorkspaceAtOnce,
				"terms":          testACampaignFencesThePreviousTerm,
				"ledgers":        testOpeningALedgerFencesThePreviousWriter,
				"leases":         testALeaseNamesTheLastLeader,
				"heartbeats":     testAWatchCanOmitHeartbeats,
				"views":          testAnAgentGetsOnlyItsView,
				"silent-leader":  testAnAgentDoesWithoutASilentLeader,
				"late-views":     testAPollWaitsForTheViewsBeforeIt,
				"dead-leader":    testPollsFindAWriteThatNoLeaseFollows,
				"unacknowledged": testUnacknowledgedWritesAreMadeOnce,
				"series":         testASampleMayExceedMaxPayload,
				"binaries":       testBinariesAreStoredByChecksum,
				"calls":          testLargeCalls,
				"reader":         testAReaderWorksWithoutItsConsumer,
			} {
				t.Run(name, func(t *testing.T) { test(t, servers, servers.Backend(name)) })
			}
		})
	}
}

// await applies updates to the records until want accepts one.
func await(t *testing.T, records *state.Records, updates <-chan state.Update, want func(state.Update) bool) {
	t.Helper()
	for timeout := time.After(testTimeout); ; {
		select {
		case u := <-updates:
			must(t, records.Apply(u))
			if want(u) {
				return
			}
		case <-timeout:
			t.Fatal("the update did not come")
		}
	}
}

func currentFromNow() func(state.Update) bool {
	now := time.Now()
	return func(u state.Update) bool { return u.Current.After(now) }
}

func testACampaignFencesThePreviousTerm(t *testing.T, _ *natstest.Servers, b state.Backend) {
	s, ctx := connect(t, b), t.Context()
	_, err := s.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.Specs = []state.RunSpec{{Run: "begun"}, {Run: "new"}}
		return nil
	})
	must(t, err)
	old, err := s.Campaign(ctx, "a", time.Second, nil)
	must(t, err)
	must(t, old.PutRun(ctx, &state.Run{ID: "begun", Phase: state.Running}))
	must(t, old.PutPool(ctx, &state.PoolStatus{Name: "p"}))
	stale := read(t, s).Lease
	must(t, old.Renew(ctx, time.Second))
	for _, expected := range []*state.LeaderLease{nil, stale} {
		if _, err := s.Campaign(ctx, "b", time.Second, expected); !errors.Is(err, state.ErrNotLeader) {
			t.Errorf("a campaign over %+v gave %v", expected, err)
		}
	}
	before, _, err := s.Watch(ctx)
	must(t, err)
	next, err := s.Campaign(ctx, "b", time.Second, before.Lease)
	must(t, err)
	// This simulates a first write that had passed its check of the lease, and was still in flight.
	_, _, err = s.control.compareAndSwap(ctx, pack(s.control.prefix+runKeyPrefix+"new", []byte("{}")), 0)
	if !errors.Is(err, errConflict) {
		t.Errorf("a late first write gave %v", err)
	}
	for i, err := range []error{
		old.PutRun(ctx, &state.Run{ID: "begun"}), old.PutRun(ctx, &state.Run{ID: "new"}),
		old.PutPool(ctx, &state.PoolStatus{Name: "p", Busy: true}),
		old.PutTotals(ctx, "begun", new(metrics.Totals)), old.Renew(ctx, time.Second), old.Resign(ctx),
	} {
		if !errors.Is(err, state.ErrNotLeader) {
			t.Errorf("write %d of the old term gave %v", i, err)
		}
	}
	after := read(t, s)
	r := after.Runs["begun"]
	if len(after.Runs) != 1 || r.Phase != state.Running || !r.Seen.Equal(before.Runs["begun"].Seen) ||
		after.Pools["p"].Busy {
		t.Errorf("the records became %+v and %+v", r, after.Pools["p"])
	}
	must(t, errors.Join(next.PutRun(ctx, &state.Run{ID: "new"}), next.Resign(ctx)))
	end := read(t, s)
	if end.Runs["new"].Epoch != 2 || !end.Lease.Resigned || !next.StartedAt.Equal(after.Lease.Seen) {
		t.Errorf("got %+v under %+v", end.Runs["new"], end.Lease)
	}
}

func testALeaseNamesTheLastLeader(t *testing.T, _ *natstest.Servers, b state.Backend) {
	s, ctx := connect(t, b), t.Context()
	campaign := func(agent string) *LeaderTerm {
		term, err := s.Campaign(ctx, agent, time.Second, read(t, s).Lease)
		must(t, err)
		return term
	}
	want := func(agent string, err error) {
		t.Helper()
		must(t, err)
		if lease := read(t, s).Lease; lease.LastLeader() != agent {
			t.Errorf("got %+v, want %s to be the last leader", lease, agent)
		}
	}
	campaign("a")
	want("a", campaign("command").Resign(ctx))
	want("a", campaign("b").Renew(ctx, time.Second))
	want("a", s.ResignFor(ctx, "b"))
	term := campaign("c")
	term.MarkTakeoverDone()
	want("c", term.Renew(ctx, time.Second))
}

func testOpeningALedgerFencesThePreviousWriter(t *testing.T, _ *natstest.Servers, b state.Backend) {
	s, ctx, now := connect(t, b), t.Context(), time.Now()
	old, _, err := s.OpenLedger(ctx, state.PoolStatus{Name: "p"})
	must(t, err)
	l := pool.Load(pool.Settings{}, nil, state.PoolStatus{})
	l.Apply(now, pool.Definition{Settings: pool.Settings{Reuse: true}, Keys: []string{"a", "b"}, Rows: []string{"a", "b"}})
	must(t, old.Save(ctx, l))
	// As if it were cut off between announcing a page and writing it.
	must(t, old.saveEntry(ctx, journalEntry{Number: old.nextEntry, Pages: []int{1}}))
	_, pages, err := s.openLedgerStore(ctx, keyHash("p"), state.PoolStatus{}, false)
	must(t, err)
	if len(pages) != 1 || len(pages[0].Slots) != 2 {
		t.Errorf("got %+v", pages)
	}
	l.Borrow(now, "agent", pool.Request{Lease: 1})
	for i, err := range []error{
		old.Save(ctx, l), old.saveSettings(ctx, pool.Settings{}),
		old.savePages(ctx, func(int) pool.Page { return pages[0] }, []int{1}),
	} {
		if !errors.Is(err, errConflict) {
			t.Errorf("write %d of the old LedgerStore gave %v", i, err)
		}
	}
}

func testAWatchCanOmitHeartbeats(t *testing.T, _ *natstest.Servers, b state.Backend) {
	s, ctx := connect(t, b), t.Context()
	stored, updates, err := s.WatchAs(ctx, "a")
	must(t, err)
	_, err = s.UpdateWorkspace(ctx, incrementSerial)
	must(t, errors.Join(err, s.PutAgent(ctx, &state.Agent{ID: "a"})))
	await(t, stored, updates, currentFromNow())
	if stored.Workspace.Serial != 1 || len(stored.Agents) != 0 {
		t.Errorf("got serial %d and agents %v", stored.Workspace.Serial, stored.Agents)
	}
	if read(t, s).Agents["a"].Seen.IsZero() {
		t.Error("the heartbeat has no time")
	}
	must(t, s.RemoveAgent(ctx, "a"))
	if len(read(t, s).Agents) != 0 {
		t.Error("the agent is still there")
	}
	if err := s.PutAgent(ctx, &state.Agent{ID: "a"}); !errors.Is(err, state.ErrReplaced) {
		t.Errorf("a heartbeat after the removal gave %v", err)
	}
}

func testUnacknowledgedWritesAreMadeOnce(t *testing.T, servers *natstest.Servers, b state.Backend) {
	relay, ctx := servers.Relay(), t.Context()
	direct, cut := connect(t, b), connect(t, relay.Backend(b.Workspace))
	config := direct.seconds.CachedInfo().Config
	config.Duplicates = 100 * time.Millisecond
	_, err := direct.js.UpdateStream(ctx, config)
	must(t, err)
	stored, updates, err := direct.Watch(ctx)
	must(t, err)
	cutState, cutUpdates, err := cut.Watch(ctx)
	must(t, err)
	changed := make(chan error)
	go func() {
		_, err := cut.UpdateWorkspace(ctx, func(w *state.Workspace) error {
			if w.Serial == 0 {
				relay.DropReplies()
			}
			return incrementSerial(w)
		})
		changed <- err
	}()
	await(t, stored, updates, func(u state.Update) bool { return u.Workspace != nil })
	_, err = direct.UpdateWorkspace(ctx, incrementSerial)
	must(t, err)
	brief, cancel := context.WithTimeout(ctx, 400*time.Millisecond)
	defer cancel()
	if cut.PutSample(brief, "1", sample("r", 1, 5)) == nil {
		t.Error("a sample was acknowledged through a deaf relay")
	}
	relay.Restore()
	must(t, errors.Join(<-changed, cut.PutSample(ctx, "1", sample("r", 1, 5))))
	wantTotals(t, direct, "r", 1, 5)
	await(t, cutState, cutUpdates, currentFromNow())
	if cutState.Workspace.Serial != 2 {
		t.Errorf("got serial %d after two changes", cutState.Workspace.Serial)
	}
}

func testASampleMayExceedMaxPayload(t *testing.T, _ *natstest.Servers, b state.Backend) {
	const series = 5000
	s, ctx := connect(t, b), t.Context()
	large := sample("r", 1, 0)
	for range series {
		name := randomBytes(250) // it cannot be compressed
		large.Metrics.Series(metrics.Key{Population: "users", Action: fmt.Sprintf("%x", name)}).OK = 1
	}
	samples, err := s.WatchSamples(ctx, 0)
	must(t, errors.Join(err, s.PutSample(ctx, "1", large)))
	if n := <-samples; n.Err != nil || n.Metrics.Total().OK != series || n.Sequence < 3 {
		t.Fatalf("got sample %d, %v; want the whole one after its parts", n.Sequence, n.Err)
	}
	term, err := s.Campaign(ctx, "a", time.Second, nil)
	must(t, err)
	must(t, term.PutTotals(ctx, "r", wantTotals(t, s, "r", 1, series)))
	must(t, term.PutRun(ctx, &state.Run{ID: "r", Phase: state.Halted, CreatedAt: time.Now(), StartedAt: time.Now()}))
	must(t, s.NewCompactor().Compact(ctx, time.Now().Add(2*time.Hour)))
	var kept int64
	must(t, s.History(ctx, "r", func(span *metrics.Span) { kept += span.Metrics.Total().OK }))
	if left, err := s.seconds.next(ctx, s.seconds.prefix+">", 0); kept != series || left != nil || err != nil {
		t.Errorf("the history has %d, and of the seconds message %d is left: %v", kept, revisionOf(left), err)
	}
	wantTotals(t, s, "r", 1, series)
}

func testBinariesAreStoredByChecksum(t *testing.T, _ *natstest.Servers, b state.Backend) {
	s, ctx, content := connect(t, b), t.Context(), randomBytes(3<<20)
	sum := fmt.Sprintf("%x", sha256.Sum256(content))
	err := s.PutBinary(ctx, sum, strings.NewReader("other"))
	if err == nil || !strings.Contains(err.Error(), "should be "+sum) {
		t.Errorf("storing other content gave %v", err)
	}
	must(t, s.PutBinary(ctx, sum, bytes.NewReader(content)))
	digest, err := s.PutSources(ctx, &Sources{Providers: map[string]string{"p": sum}}, nil)
	must(t, err)
	term, err := s.Campaign(ctx, "a", time.Second, nil)
	must(t, err)
	run := &state.Run{ID: "r", Config: digest, Phase: state.Halted, CreatedAt: time.Now(), StartedAt: time.Now()}
	must(t, errors.Join(term.PutRun(ctx, run), s.Expire(ctx, time.Now().Add(2*blobGracePeriod))))
	binary, err := s.Binary(ctx, sum)
	must(t, err)
	if got, err := io.ReadAll(binary); err != nil || !bytes.Equal(got, content) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	must(t, s.Expire(ctx, time.Now().Add(2*state.HistoryAge)))
	if _, err := s.Binary(ctx, sum); err == nil || !strings.Contains(err.Error(), "apply again") {
		t.Errorf("a binary that nothing names gave %v", err)
	}
}

func testLargeCalls(t *testing.T, _ *natstest.Servers, b state.Backend) {
	s, ctx := connect(t, b), t.Context()
	if err := borrowNothing(ctx, s, 1); !errors.Is(err, ErrNoAllocator) {
		t.Errorf("got %v without an allocator", err)
	}
	calls, err := s.PoolCalls(ctx, 1)
	must(t, err)
	go func() {
		c := <-calls
		c.Respond(pool.Answer{Err: errors.New(c.Keys[0])})
	}()
	key := strings.Repeat("key", 1<<20)
	if _, err := s.Restore(ctx, "p", []string{key}, false); err == nil || err.Error() != key {
		t.Errorf("got %.100v, want the key back", err)
	}
	_, err = s.Restore(ctx, "p", []string{fmt.Sprintf("%x", randomBytes(2<<20))}, false)
	if err == nil || !strings.Contains(err.Error(), "max_payload is 1.0 MiB") {
		t.Errorf("got %v, want the limit named", err)
	}
}

func testAReaderWorksWithoutItsConsumer(t *testing.T, _ *natstest.Servers, b state.Backend) {
	s, ctx := connect(t, b), t.Context()
	for n := range int64(12) {
		one := sample([]string{"r", "other"}[n%2], n, 1)
		one.Agent = fmt.Sprint("agent", n%3)
		must(t, s.PutSample(ctx, fmt.Sprint(n), one))
	}
	must(t, s.seconds.drop(ctx, "r", 5))
	var got []uint64
	f := s.sampleReader(ctx, "*", 0, func(n SequencedSample) error {
		got = append(got, n.Sequence)
		return nil
	})
	f.deliveries, f.subscribedAt = make(chan delivery), time.Now().Add(time.Hour)
	must(t, f.catchUp(ctx))
	if fmt.Sprint(got) != "[2 4 6 7 8 9 10 11 12]" {
		t.Errorf("got the samples %v", got)
	}
}
