package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// run is a run's record, with what the coordinator needs to keep it.
type run struct {
	*state.Run
	spec       *state.RunSpec
	thresholds []*program.Threshold
	// simulation is nil until it has been compiled.
	simulation *program.Simulation
	// progress is the latest word from each agent.
	progress map[string]state.Progress
	totals   metrics.Totals
	savedAt  time.Duration
	tenure
	changed  bool
	steering Steerer
	outline  curveOutline

	watch watch
	// held is how long guardrails have frozen its curves.
	held time.Duration
	// exhaustedSince is when it began to wait only for exhausted pools, on its own clock, or 0.
	exhaustedSince time.Duration
	// halt is set until a decision has asked for the latch.
	halt *state.Stop
	// compileErr says why its latest revision could not be compiled.
	compileErr error
	// injecting is set until every agent has lifted its faults for good, and the run cannot end before.
	injecting bool
}

func newRun(spec *state.RunSpec) *run {
	return &run{Run: spec.NewRun(), progress: map[string]state.Progress{}, changed: true, watch: newWatch()}
}

func (r *run) setSpec(spec *state.RunSpec) {
	r.spec = spec
	if r.Config != spec.Config {
		r.Config, r.Declared, r.Forecast, r.changed = spec.Config, spec.Declared, spec.Forecast, true
	}
}

// stop ends a run from outside. One that is draining already keeps its reason,
// unless this is a halt.
func (r *run) stop(stop *state.Stop) {
	if r.Phase == state.Draining && (!stop.Halt || r.Stop != nil && r.Stop.Halt) {
		return
	}
	r.Stop, r.changed = stop, true
	if r.Phase.Active() {
		r.Phase = state.Draining
	}
}

func (r *run) addSample(sequence uint64, s metrics.Sample) {
	if sequence <= r.totals.Sequence {
		return
	}
	r.totals.Add(sequence, s)
	r.progress[s.Agent], r.Elapsed, r.changed = s.Progress, r.totals.Elapsed, true
	r.addLive(s)
	r.watch.add(s)

	r.noteSnapshot(s.Progress)
	r.sumProgress()
	r.steer(s)
}

// sumProgress adds up the levels and gaps of the agents that have a hand.
func (r *run) sumProgress() {
	levels, gaps := map[string]state.Level{}, slices.Clone(r.Sharing.PastGaps)
	for name := range r.Populations {
		levels[name] = state.Level{}
	}
	r.Live.Awaiting = false
	for id := range r.Assignments {
		p := r.progress[id]
		r.Live.Awaiting = r.Live.Awaiting || p.Awaiting
		for name, level := range p.Populations {
			levels[name] = levels[name].Plus(level)
		}
		gaps = append(gaps, p.Gaps...)
	}
	slices.SortFunc(gaps, func(a, b state.Gap) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.For, b.For), cmp.Compare(a.Reason, b.Reason))
	})
	r.Populations, r.Gaps = levels, gaps
}

// updatePhase follows the slowest agent.
func (r *run) updatePhase() {
	stage, revision, staffed := state.StageDone, r.spec.Revision, false
	moving := len(r.Sharing.Unassigned) > 0
	for _, id := range r.activeAgents() {
		a, p := r.Assignments[id], r.progress[id]
		if a.Dismissed && r.Phase.Active() {
			stage = min(stage, state.StageDraining)
			continue
		}
		stage, staffed, moving = min(stage, p.Stage), true, moving || a.Waiting
		if (p.Revision > 0 || p.Stage != state.StageDone) && !r.skipsRevision(id) {
			revision = min(revision, p.Revision)
		}
	}
	if !staffed && r.Phase.Active() {
		r.Settled = false // it waits for an agent
		return
	}
	if staffed && revision > r.Revision {
		if r.Revision = revision; revision > 1 {
			r.Revisions = state.WithRevision(r.Revisions, state.Revision{At: r.Elapsed, Changes: r.spec.Changes})
		}
	}
	r.Settled = stage == state.StageSettled && !moving
	switch stage {
	case state.StageDraining:
		r.Phase = state.Draining
	case state.StageDone:
		if r.injecting {
			r.Phase, r.changed = state.Draining, r.changed || r.Phase != state.Draining
			return
		}
		for _, transfer := range r.Sharing.Unassigned {
			if transfer.Lost {
				r.noteGap(transfer.At, r.Elapsed, noDestination)
			}
		}
		r.end()
	}
}

func (r *run) end() {
	r.Phase, r.changed = state.Finished, true
	switch {
	case r.Stop != nil && r.Stop.Lost:
		r.Phase = state.Lost
	case r.Stop != nil && r.Stop.Halt:
		r.Phase = state.Halted
	}
	Judge(r.Run, r.thresholds, &r.totals)
}

func (r *run) decision() Decision {
	d := Decision{Run: r.Run, Halt: r.halt}
	r.halt = nil
	if r.changed = false; r.Phase.Ended() || r.Elapsed-r.savedAt >= saveEvery {
		d.Totals, r.savedAt = &r.totals, r.Elapsed
	}
	return d
}

// MarkLost ends a run whose agents were found dead at a time. What they had counted
// since their last sample is gone, and the gap says so.
func MarkLost(now time.Time, r *state.Run, thresholds []*program.Threshold, totals *metrics.Totals) {
	const reason = "its agent died"
	r.Phase, r.Elapsed, r.Stop = state.Lost, totals.Elapsed, &state.Stop{Reason: reason, Early: true}
	if !r.StartedAt.IsZero() {
		r.Gaps = append(r.Gaps, state.Gap{At: r.Elapsed, For: max(now.Sub(r.StartedAt)-r.Elapsed, 0), Reason: reason})
	}
	sum := totals.Metrics.Total() // the record may be a sample behind
	r.Live.Count, r.Live.Failed = sum.Count(), sum.Failed
	for name, level := range r.Populations {
		r.Populations[name] = state.Level{Desired: level.Desired}
	}
	Judge(r, thresholds, totals)
}
