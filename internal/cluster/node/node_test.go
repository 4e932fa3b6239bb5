package node

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/state"
)

// fakeIO has a workspace and one program. Any method that it does not implement panics.
type fakeIO struct {
	IO
	workspace *state.Workspace
	program   *program.Program
	room      error
	// damaged lists the ledgers that were marked as damaged.
	damaged []string
}

func (h *fakeIO) Reopen(context.Context) error                        { return nil }
func (h *fakeIO) CheckFreeSpace(context.Context) error                { return h.room }
func (h *fakeIO) Workspace(context.Context) (*state.Workspace, error) { return h.workspace, nil }

func (h *fakeIO) Compile(context.Context, string) (*program.Program, error) { return h.program, nil }

func (h *fakeIO) UpdateWorkspace(_ context.Context, edit func(*state.Workspace) error) (*state.Workspace, error) {
	return h.workspace, edit(h.workspace)
}

func (h *fakeIO) MarkLedgerDamaged(_ context.Context, name string) error {
	h.damaged = append(h.damaged, name)
	return nil
}

// harness has an embedded agent's incarnation that has not started, so that a test can run one part of it.
type harness struct {
	*incarnation
	host    *fakeIO
	notices []notify.Notice
}

func newHarness() *harness {
	n := New(Options{Random: rand.New(rand.NewPCG(1, 1))})
	n.now = at(0)
	inc := &incarnation{scope: n.processScope.child(), joinedAt: n.now, records: state.NewRecords()}
	inc.heartbeat.init(inc)
	n.current = inc
	return &harness{incarnation: inc, host: &fakeIO{workspace: inc.records.Workspace}}
}

// run calls a function within a step at a time, and serves the requests that follow from it at once.
func (h *harness) run(seconds float64, f func()) {
	for events := []Event{callback{h.scope, f}}; len(events) > 0; events = events[1:] {
		for _, effect := range h.node.Step(at(seconds), events[0]) {
			switch e := effect.(type) {
			case Request:
				events = append(events, e.Do(e.Context, h.host))
			case Notify:
				h.notices = append(h.notices, e.Notice)
			}
		}
	}
}

func TestALowDiskDrainsRunsAndDisarmsSchedules(t *testing.T) {
	h := newHarness()
	w := h.host.workspace
	w.Specs, w.Schedules = []state.RunSpec{{Run: "r"}}, map[string]state.Schedule{"daily": {}}
	h.run(0, func() { h.checkFreeSpace(false) })
	if w.Specs[0].Stop != nil || len(w.Schedules) == 0 {
		t.Fatalf("with room to spare, the workspace became %+v", w)
	}
	h.host.room = state.ErrDiskLow
	h.run(1, func() {})
	if stop := w.Specs[0].Stop; stop == nil || stop.Halt || !stop.Early || stop.Reason != "the disk is nearly full" {
		t.Errorf("want a drain that names the disk, got %+v", stop)
	}
	if len(w.Schedules) > 0 || w.Disarmed["daily"] != "the disk is nearly full" {
		t.Errorf("want nothing armed, and the reason; got %v and %v", w.Schedules, w.Disarmed)
	}
}

func TestAnAgentIsReadyForNoRunUntilItHasRecoveredFromALapse(t *testing.T) {
	h := newHarness()
	h.run(5, func() { h.Report([]string{"run"}, nil, nil) })
	if ready := h.heartbeat.next().Ready; len(ready) > 0 {
		t.Errorf("a lapsed agent is ready for %q", ready)
	}
	right := &h.heartbeat.right
	right.heartbeatStored(at(5))
	right.confirm(at(5))
	right.recover(at(5))
	if ready := h.heartbeat.next().Ready; !slices.Equal(ready, []string{"run"}) {
		t.Errorf("a recovered agent is ready for %q", ready)
	}
}

func TestRetryStopsAtItsLimit(t *testing.T) {
	for name, c := range map[string]struct {
		timeout  time.Duration
		err      error
		attempts int
	}{
		"a success":              {0, nil, 1},
		"no timeout":             {0, io.EOF, maxAttempts},
		"a timeout":              {time.Second, io.EOF, 10},
		"an error that is final": {time.Second, state.ErrNotLeader, 1},
	} {
		h, attempts := newHarness(), 0
		var results []error
		op := write("test", func(context.Context, IO) error {
			attempts++
			return c.err
		})
		h.run(0, func() {
			retry(h.scope, op.withTimeout(c.timeout), func(_ none, err error) { results = append(results, err) })
		})
		for tenths := range 20 {
			h.run(float64(tenths)*0.1001, func() {})
		}
		if attempts != c.attempts || !slices.Equal(results, []error{c.err}) {
			t.Errorf("%s: %d attempts gave %v, want %d and one result", name, attempts, results, c.attempts)
		}
	}
}

// noticesOf returns the notices that are sent while play changes the records and has them reviewed.
func noticesOf(play func(records *state.Records, review func())) []notify.Notice {
	h := newHarness()
	sim := &program.Simulation{Name: "main", Notify: []*program.Notify{{Kind: "webhook"}}}
	h.host.program = &program.Program{Simulations: []*program.Simulation{sim}}
	t := newTerm(h.incarnation, nil, nil, time.Time{})
	t.records = h.records
	n := newNotices(t)
	play(t.records, func() { h.run(0, func() { n.review(t.records) }) })
	return h.notices
}

func TestAFlappingGuardrailGetsANoticeEveryFiveMinutes(t *testing.T) {
	var got []string
	for _, n := range noticesOf(func(records *state.Records, review func()) {
		spec := state.RunSpec{Run: "r", Simulation: "main", Config: "c"}
		r := spec.NewRun()
		records.Workspace.Specs, records.Runs["r"] = []state.RunSpec{spec}, r
		breach := func(name string, action state.BreachAction, at time.Duration) {
			r.Breaches = append(r.Breaches, state.Breach{Guardrail: name, OnBreach: action, At: at})
			review()
		}
		for at := time.Duration(0); at < 11*time.Minute; at += 20 * time.Second {
			breach("flaps", state.OnBreachNotify, at)
		}
		breach("other", state.OnBreachHold, 661*time.Second)
		breach("flaps", state.OnBreachHalt, 662*time.Second)
	}) {
		got = append(got, fmt.Sprint(n.Breach.Guardrail, " ", n.Breach.AtS, " ", n.Breach.Suppressed))
	}
	want := []string{"flaps 0 0", "flaps 300 14", "flaps 600 14", "other 661 0", "flaps 662 2"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyAScheduleThatTheAgentDisarmsGetsANotice(t *testing.T) {
	got := noticesOf(func(records *state.Records, review func()) {
		for _, disarm := range []func(*state.Workspace){
			func(w *state.Workspace) { w.Disarm("main") },
			func(w *state.Workspace) { w.DisarmAll("no room") },
		} {
			records.Workspace.Schedules = map[string]state.Schedule{"main": {Spec: state.RunSpec{Config: "c"}}}
			review()
			disarm(records.Workspace)
			review()
			review()
		}
	})
	if len(got) != 1 || got[0].Event != "disarm" || got[0].Reason != "no room" {
		t.Errorf("got %+v, want one notice of the disarming", got)
	}
}
