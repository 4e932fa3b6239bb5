package node

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/state"
)

const (
	// maxLateness is how late a firing may be and still start a run.
	maxLateness = time.Minute
	// scheduleInterval caps the wait for a firing, since a timer notices neither a sleeping machine nor a clock change.
	scheduleInterval = time.Second
)

// schedules starts a run for each firing (a time that the cron expression matches) of each applied schedule.
type schedules struct {
	term     *term
	timer    *timer
	claiming bool
}

func newSchedules(t *term) *schedules {
	s := &schedules{term: t}
	s.timer = t.newTimer(s.claimIfDue)
	s.setTimer()
	return s
}

// untilNext returns the time until the next firing, up to scheduleInterval.
func (s *schedules) untilNext() time.Duration {
	wait := scheduleInterval
	for _, schedule := range s.term.records.Workspace.Schedules {
		wait = min(wait, schedule.Next.Sub(s.term.now()))
	}
	return wait
}

func (s *schedules) setTimer() {
	if len(s.term.records.Workspace.Schedules) > 0 && !s.claiming {
		s.timer.set(s.untilNext())
	}
}

func (s *schedules) claimIfDue() {
	t := s.term
	if s.untilNext() > 0 {
		s.setTimer()
		return
	}
	// The request runs outside Step, so it cannot use the node's random source. A seed also gives a retry the same ids.
	c := claim{now: t.now(), endedRuns: endedRuns(t.records), seed: t.node.options.Random.Uint64()}
	s.claiming = true
	retry(t.scope, read("claim firings", func(ctx context.Context, io IO) (firings []firing, err error) {
		_, err = changeOp("", func(w *state.Workspace) bool {
			firings = c.apply(w)
			return len(firings) > 0
		}).do(ctx, io)
		return firings, err
	}), then(t, func(firings []firing) {
		for _, f := range firings {
			if at := f.at.Format(cron.Layout); f.skipReason != "" {
				t.logf("schedule of %s: skipped the firing of %s, as %s", f.simulation, at, f.skipReason)
			} else {
				t.logf("schedule of %s: the firing of %s is run %s", f.simulation, at, f.run)
			}
		}
		t.readWorkspace(func() { s.claiming = false }) // every read is followed by setTimer
	}))
}

// firing is the result of one firing of a schedule: a run, or the reason why it was skipped.
type firing struct {
	simulation      string
	at              time.Time
	run, skipReason string
}

// claim is an edit of the workspace that starts or skips the firings that are due at now.
type claim struct {
	now       time.Time
	endedRuns map[string]bool
	// seed determines the ids and seeds of the new runs.
	seed uint64
}

// apply adds a spec for each firing that is due, or skips it, and sets the schedule's next firing. Both happen in the
// workspace record, which is stored by compare-and-set. So no firing is claimed twice, or after a halt.
func (c claim) apply(w *state.Workspace) (firings []firing) {
	random := rand.New(rand.NewPCG(c.seed, 0))
	for _, name := range slices.Sorted(maps.Keys(w.Schedules)) {
		for s, armed := w.Schedules[name]; armed && !s.Next.After(c.now); s, armed = w.Schedules[name] {
			f := firing{simulation: name, at: s.Next, skipReason: c.skipReason(w, name)}
			if f.skipReason == "" {
				f.run = c.addSpec(w, s, random)
			} else {
				s.Skipped++
				s.LastSkip = f.skipReason
			}
			firings = append(firings, f)

			var err error
			s.Next, err = cron.Next(s.Cron, s.Timezone, s.Next)
			w.Schedules[name] = s
			if err != nil {
				delete(w.Schedules, name) // it has no firing left
			}
		}
	}
	return firings
}

func (c claim) skipReason(w *state.Workspace, simulation string) string {
	switch last := w.Latest(simulation); {
	case w.Halted():
		return "the workspace was halted"
	case c.now.Sub(w.Schedules[simulation].Next) > maxLateness:
		return "it was over a minute late"
	case last != nil && !c.endedRuns[last.Run]:
		return "the last run was still going"
	}
	return ""
}

// addSpec adds the spec for a firing, removes the simulation's specs whose runs have ended, and returns the run's id.
func (c claim) addSpec(w *state.Workspace, s state.Schedule, random *rand.Rand) string {
	id, seed := NewRunIDAndSeed(c.now, random)
	spec := s.Spec
	spec.Run, spec.CreatedAt = id, c.now
	if !s.FixedSeed {
		spec.Seed = seed
	}
	isOver := func(old state.RunSpec) bool { return old.Simulation == spec.Simulation && c.endedRuns[old.Run] }
	w.Specs = append(slices.DeleteFunc(w.Specs, isOver), spec)
	// As at an apply, a new revision makes agents retry the restoring of dirty items, and the run waits for that.
	for name := range spec.Needs {
		if p, applied := w.Pools[name]; applied {
			p.Revision++
			w.Pools[name] = p
		}
	}
	return id
}
