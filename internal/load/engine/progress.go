package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

var errCalledOff = errors.New("the run was stopped before its shared clients were up")

func (r *run) nextSecond() time.Duration {
	return later(r.start, time.Duration(r.second+1)*time.Second)
}

func (r *run) stage(now time.Duration) state.Stage {
	stage := r.roughStage()
	if stage == state.StageRamping && r.called && !slices.ContainsFunc(r.populations, func(p *population) bool { return !p.settled(now) }) {
		return state.StageSettled
	}
	return stage
}

// roughStage takes a settled run for one that is ramping, which is far cheaper to tell.
func (r *run) roughStage() state.Stage {
	switch {
	case !r.called || r.adding():
		return state.StageRamping
	case len(r.populations)+len(r.shared)+r.out > 0:
		return state.StageDraining
	}
	return state.StageDone
}

// adding reports whether any population has yet to end.
func (r *run) adding() bool {
	return slices.ContainsFunc(r.populations, func(p *population) bool { return !p.ended })
}

// review tells of a run's progress without waiting for the end of the second,
// when there is news that someone may be waiting for. It reports whether the
// run is over.
func (e *Engine) review(r *run) bool {
	if r.pass != nil {
		e.reviewPass(r)
	}
	r.populations = slices.DeleteFunc(r.populations, func(p *population) bool { return p.ended && p.size() == 0 })
	if r.priming {
		e.answerPrime(r)
	}
	if !r.called {
		return false
	}
	if r.together {
		e.reviewPart(r)
	}
	if !r.adding() {
		e.timers.stop(&r.turner.timer)
		e.finishProbes(r)
	}
	if len(r.populations) == 0 {
		e.timers.stop(&r.gate.timer)
		r.gate.wake(e, e.now) // lets go of what was cut short
		e.unshare(r)
	}
	stage := r.roughStage()
	if r.told < state.StageSettled {
		stage = r.stage(e.now)
	}
	if stage == state.StageDraining {
		e.cutLosers(r)
	}
	if r.news || stage > r.told || len(r.probed) > 0 || r.revision != r.toldRevision {
		e.sample(r)
	}
	if stage != state.StageDone {
		e.out.Next = min(e.out.Next, r.nextSecond())
	}
	if stage == state.StageDone && r.hand.Serial > 0 && !r.drained {
		e.played[r.id] = true
	}
	return stage == state.StageDone
}

// reviewPart sees to what other agents may be waiting for.
func (e *Engine) reviewPart(r *run) {
	if r.offered != nil {
		e.takeHand(r)
	}
	for _, p := range r.populations {
		if idle := p.idle(); idle != p.toldIdle {
			p.toldIdle, r.news = idle, r.news || idle
		}
		r.news = r.news || p.claimRunsLow()
	}
}

func (e *Engine) answerPrime(r *run) {
	ready, err := r.sharedReady()
	if r.called && len(r.populations) == 0 {
		// A run that ended by itself while an update was on its way has not failed.
		if ready, err = true, nil; r.revision == 0 {
			err = errCalledOff
		}
	}
	if ready && err == nil {
		r.ready, r.news = r.primed, r.news || r.together
	}
	if ready || err != nil {
		r.priming, e.out.Prepared = false, append(e.out.Prepared, PrepareResult{r.id, err})
	}
}

func (e *Engine) sample(r *run) {
	if r.inGap {
		r.stretchGap(e.now)
	}
	for _, p := range r.populations {
		p.countDemand(e.now)
	}
	progress := state.Progress{
		Run: r.id, Revision: r.revision, Second: r.second, Elapsed: max(e.now-r.start, 0),
		Stage: r.stage(e.now), Populations: map[string]state.Level{}, Gaps: slices.Clone(r.gaps),
	}
	progress.Overdue, progress.Probes, r.probed = e.overdue(r), r.probed, nil
	progress.Assignment, progress.Prepared, progress.Snapshot, r.news = r.hand.Serial, r.ready, r.heading(), false
	progress.Awaiting = e.awaitsAnswer(r)
	progress.Statuses = map[string]state.PopulationStatus{}
	for name, roster := range r.rosters {
		progress.Populations[name], progress.Statuses[name] = roster.level(e.now), roster.stake(e.now)
	}
	if r.revision != r.toldRevision {
		r.told, r.toldRevision = progress.Stage, r.revision
	}
	r.told = max(r.told, progress.Stage)
	e.out.Samples = append(e.out.Samples, metrics.Sample{Progress: progress, Metrics: r.tally.Take()})
}

// awaitsAnswer reports whether a request of a run's load is out. A stream may be meant to last, and does not count.
func (e *Engine) awaitsAnswer(r *run) bool {
	for i := range e.calls.slots {
		v := e.calls.slots[i].invocation
		if v == nil {
			continue
		}
		if a := v.action; a.script.run == r && a.script.apart == "" && !a.HeldOpen && a.OnMessage == nil {
			return true
		}
	}
	return false
}
