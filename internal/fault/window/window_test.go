package window_test

import (
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/fault/window"
	"github.com/simload/simload/internal/state"
)

const s = time.Second

var start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func running(f state.Fault) window.Input {
	f.Name, f.Dependency = "f", "d"
	faults := []state.Fault{f}
	return window.Input{
		Workspace: &state.Workspace{
			Specs: []state.RunSpec{{Run: "r", Faults: faults, Declared: state.Declared{Faults: faults}}},
		},
		Runs: map[string]*state.Run{"r": {ID: "r", Phase: state.Running, StartedAt: start}},
	}
}

func TestFaultExpiresWithItsWindowOrTheSendDeadline(t *testing.T) {
	const none = 0
	for _, c := range []struct{ lasts, now, deadline, until, next time.Duration }{
		{10 * s, 5*s - 1, 8 * s, none, 5 * s},
		{10 * s, 5 * s, 8 * s, 8 * s, none},
		{10 * s, 14 * s, 17 * s, 15 * s, none},
		{10 * s, 15 * s, 18 * s, none, none},
		{10 * s, 9 * s, 9 * s, none, none},
		{0, 900 * s, 903 * s, 903 * s, none},
	} {
		active, opens := running(state.Fault{After: 5 * s, Lasts: c.lasts}).
			ActiveFaults(start.Add(c.now), start.Add(c.deadline))
		var until, next time.Duration
		for _, f := range active {
			until += c.now + f.Rule(start.Add(c.now)).Lifetime
		}
		if !opens.IsZero() {
			next = opens.Sub(start)
		}
		if until != c.until || next != c.next {
			t.Errorf("%+v: got until %v, next %v", c, until, next)
		}
	}
}

func TestWhatLiftsAFault(t *testing.T) {
	phase := func(p state.Phase) func(window.Input) {
		return func(r window.Input) { r.Runs["r"].Phase = p }
	}
	for name, c := range map[string]struct {
		change func(window.Input)
		final  bool
	}{
		"a halt":   {func(r window.Input) { r.Workspace.HaltedAt = start }, true},
		"a stop":   {func(r window.Input) { r.Workspace.Specs[0].RequestStop(state.Stop{}) }, true},
		"a drain":  {phase(state.Draining), true},
		"a hold":   {phase(state.Holding), false},
		"starting": {phase(state.Starting), false},
		"an apply": {func(r window.Input) { r.Workspace.Specs[0].Faults = nil }, false},
	} {
		var tracker window.Tracker
		r := running(state.Fault{})
		active, _ := r.ActiveFaults(start, start.Add(3*s))
		tracker.SetApplied(start, "d", active)
		c.change(r)
		if tracker.Reports(r)["r"].Final {
			t.Errorf("%s: the report is final while the proxy still has the fault", name)
		}
		after, _ := r.ActiveFaults(start.Add(s), start.Add(3*s))
		tracker.SetApplied(start.Add(s), "d", after)
		if final := tracker.Reports(r)["r"].Final; len(active) != 1 || len(after) != 0 || final != c.final {
			t.Errorf("%s: %d active, then %d; final: %v", name, len(active), len(after), final)
		}
	}
}

func TestTrackerRecordsAGapWhileTheAgentIsFrozen(t *testing.T) {
	var tracker window.Tracker
	r := running(state.Fault{After: 2 * s, Lasts: 20 * s})
	for now := time.Duration(0); now < 30*s; now += s {
		if frozen := now > 5*s && now < 15*s; !frozen {
			active, _ := r.ActiveFaults(start.Add(now), start.Add(now+3*s))
			tracker.SetApplied(start.Add(now), "d", active)
		}
	}
	want := []state.Interval{{At: 2 * s, Until: 8 * s}, {At: 15 * s, Until: 22 * s}}
	if got := tracker.Reports(r)["r"].Stats["f"].Intervals; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
