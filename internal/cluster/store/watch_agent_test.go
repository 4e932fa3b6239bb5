package store

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

// leadLargeRun applies run "r", and returns a record for it with 300 agents, and a term that serves views.
func leadLargeRun(t *testing.T, s *Store) (*state.Run, *LeaderTerm) {
	t.Helper()
	_, err := s.UpdateWorkspace(t.Context(), func(w *state.Workspace) error {
		w.Specs = []state.RunSpec{{Run: "r"}}
		return nil
	})
	must(t, errors.Join(err, s.ServeViews()))
	run := &state.Run{ID: "r", Phase: state.Running, Assignments: map[string]state.Assignment{}}
	for i := range 300 {
		run.Assignments[fmt.Sprint("agent", i)] = state.Assignment{Serial: 1, Shards: state.Shards{uint64(i + 1)}}
	}
	return run, lead(t, s)
}

func isRunUpdate(u state.Update) bool { return u.Run != nil }

func testAnAgentGetsOnlyItsView(t *testing.T, _ *natstest.Servers, b state.Backend) {
	leader, agent, ctx := connect(t, b), connect(t, b), t.Context()
	run, term := leadLargeRun(t, leader)
	must(t, errors.Join(term.PutRun(ctx, &state.Run{ID: "old", Phase: state.Finished}), term.PutRun(ctx, run)))
	stored, updates, err := agent.WatchAs(ctx, "agent7")
	must(t, err)
	wantView := func(when string) {
		t.Helper()
		if want := map[string]*state.Run{"r": run.ViewOf("agent7")}; !reflect.DeepEqual(stored.Runs, want) {
			t.Fatalf("%s: got %d runs and %+v, want only %+v", when, len(stored.Runs), stored.Runs["r"], want["r"])
		}
	}
	wantView("at the start")

	const writes = 10
	before := agent.conn.Stats().InBytes
	for range writes {
		run.Live.Count++
		must(t, term.PutRun(ctx, run))
	}
	run.Assignments["agent7"] = state.Assignment{Serial: 2, Dismissed: true}
	must(t, errors.Join(term.PutPool(ctx, &state.PoolStatus{Name: "p", Busy: true}), term.PutRun(ctx, run)))
	await(t, stored, updates, isRunUpdate)
	wantView("after new figures, and then a new assignment")
	if !stored.Pool("p").Busy {
		t.Error("the view overtook the pool's status")
	}
	record, err := encodeRecord(leader, "", run)
	must(t, err)
	if got := agent.conn.Stats().InBytes - before; got > uint64(2*len(record.Data)) {
		t.Errorf("the agent received %d bytes for %d writes of a record of %d", got, writes+1, len(record.Data))
	}

	// An earlier release offers no views, and neither does a command.
	run.Phase = state.Draining
	must(t, lead(t, connect(t, b)).PutRun(ctx, run))
	await(t, stored, updates, isRunUpdate)
	wantView("from a leader that serves no views")
}

func testAnAgentDoesWithoutASilentLeader(t *testing.T, _ *natstest.Servers, b state.Backend) {
	leader, ctx := connect(t, b), t.Context()
	run, term := leadLargeRun(t, leader)
	stored, updates, err := connect(t, b).WatchAs(ctx, "agent7")
	must(t, err)
	asked := silence(t, leader)
	run.Assignments["agent7"] = state.Assignment{Serial: 2}
	must(t, term.PutRun(ctx, run))
	var request *nats.Msg
	for timeout := time.After(testTimeout); request == nil; {
		select {
		case request = <-asked:
		case u := <-updates:
			must(t, stored.Apply(u))
		case <-timeout:
			t.Fatal("the agent did not ask for its view")
		}
	}

	_, err = leader.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.Latch(state.Stop{Halt: true, At: time.Now()})
		return nil
	})
	run.Phase = state.Draining
	must(t, errors.Join(err, term.PutRun(ctx, run)))
	await(t, stored, updates, func(u state.Update) bool {
		if u.Run != nil && u.Run.Phase == state.Draining && !stored.Workspace.Halted() {
			t.Error("the run's record overtook the halt")
		}
		return u.Run != nil && u.Run.Phase == state.Draining
	})
	if got := stored.Runs["r"]; !reflect.DeepEqual(got, run.ViewOf("agent7")) {
		t.Errorf("after %q went unanswered, the agent got %+v", request.Data, got)
	}
}

func testAPollWaitsForTheViewsBeforeIt(t *testing.T, _ *natstest.Servers, b state.Backend) {
	leader, ctx := connect(t, b), t.Context()
	run, term := leadLargeRun(t, leader)
	stored, updates, err := connect(t, b).WatchAs(ctx, "agent7")
	must(t, err)
	silence(t, leader)
	for serial := 2; serial <= 4; serial++ {
		run.Assignments["agent7"] = state.Assignment{Serial: serial}
		must(t, errors.Join(term.PutRun(ctx, run), term.Renew(ctx, time.Minute)))
		await(t, stored, updates, currentFromNow())
		if got := stored.Runs["r"]; !reflect.DeepEqual(got, run.ViewOf("agent7")) {
			t.Fatalf("the watch is current without assignment %d: %+v", serial, got)
		}
	}
}

// This is what happens when the consumer has died, and the leader dies just after it writes a run.
func testPollsFindAWriteThatNoLeaseFollows(t *testing.T, _ *natstest.Servers, b state.Backend) {
	s, ctx := connect(t, b), t.Context()
	run, term := leadLargeRun(t, s)
	must(t, term.PutRun(ctx, run))
	written, err := s.control.latest(ctx, s.control.prefix+runKeyPrefix+"r")
	must(t, err)
	r := s.newWatch(nonHeartbeatFilter).reader
	r.beacon = &beacon{subject: s.control.prefix + leaderLeaseKey}
	p, err := r.pollOnce(ctx)
	if err != nil || p.sequence >= written.Sequence {
		t.Fatalf("while the lease is fresh, a poll found %d, and the run is at %d (%v)", p.sequence, written.Sequence, err)
	}
	r.beacon.writtenAt = r.beacon.writtenAt.Add(-maxBeaconSilence)
	for range 2 {
		if p, err = r.pollOnce(ctx); err != nil || p.sequence != written.Sequence {
			t.Fatalf("once the lease is old, a poll found %d, and the run is at %d (%v)", p.sequence, written.Sequence, err)
		}
	}
}

// silence makes a store's records name a writer that takes requests for views and never answers.
func silence(t *testing.T, s *Store) (asked <-chan *nats.Msg) {
	t.Helper()
	s.views = &viewServer{id: "frozen"}
	requests := make(chan *nats.Msg, 8)
	_, err := s.conn.ChanSubscribe(s.layout.Name+viewSubject+"frozen", requests)
	err = errors.Join(err, s.conn.Flush())
	must(t, err)
	return requests
}
