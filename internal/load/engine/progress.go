package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

var errStoppedEarly = errors.New("the run was stopped before its shared clients were up")

func (r *run) nextSecond() time.Duration {
	return addClamped(r.start, time.Duration(r.second+1)*time.Second)
}

func (r *run) stage(now time.Duration) state.Stage {
	stage := r.coarseStage()
	isRamping := func(p *population) bool { return !p.isSettled(now) }
	if stage == state.StageRamping && r.begun && !slices.ContainsFunc(r.populations, isRamping) {
		return state.StageSettled
	}
	return stage
}

// coarseStage is stage, except that it reports a settled run as ramping, which is far cheaper.
func (r *run) coarseStage() state.Stage {
	switch {
	case !r.begun || r.hasActivePopulation():
		return state.StageRamping
	case len(r.populations)+len(r.shared)+r.inFlight > 0:
		return state.StageDraining
	}
	return state.StageDone
}

func (r *run) hasActivePopulation() bool {
	return slices.ContainsFunc(r.populations, func(p *population) bool { return !p.ended })
}

// updateRun cleans up after a run's finished populations, and reports whether the run is over. It takes a sample
// before the end of the second if something has happened that the coordinator may be waiting for.
func (e *Engine) updateRun(r *run) bool {
	if r.pass != nil {
		e.updatePass(r)
	}
	r.populations = slices.DeleteFunc(r.populations, func(p *population) bool { return p.ended && p.size() == 0 })
	if r.preparing {
		e.reportPrepared(r)
	}
	if !r.begun {
		return false
	}
	if r.multiAgent {
		e.updateMultiAgentRun(r)
	}
	if !r.hasActivePopulation() {
		e.timers.stop(&r.updateTimer)
		e.finishProbes(r)
	}
	if len(r.populations) == 0 {
		e.timers.stop(&r.limiter.timer)
		r.limiter.wake(e, e.now) // releases the aborted invocations in its queue
		e.detachShared(r)
	}
	stage := r.coarseStage()
	if r.reportedStage < state.StageSettled {
		stage = r.stage(e.now)
	}
	if stage == state.StageDraining {
		e.cancelSuperseded(r)
	}
	if r.sampleDue || stage > r.reportedStage || len(r.probeResults) > 0 || r.revision != r.reportedRevision {
		e.sample(r)
	}
	if stage != state.StageDone {
		e.out.Next = min(e.out.Next, r.nextSecond())
	}
	if stage == state.StageDone && r.assignment.Serial > 0 && !r.drained {
		e.finished[r.id] = true
	}
	return stage == state.StageDone
}

// updateMultiAgentRun retries a pending assignment, and asks for a sample if other agents may depend on one.
func (e *Engine) updateMultiAgentRun(r *run) {
	if r.pendingAssignment != nil {
		e.applyAssignment(r)
	}
	for _, p := range r.populations {
		if idle := p.isIdle(); idle != p.reportedIdle {
			p.reportedIdle, r.sampleDue = idle, r.sampleDue || idle
		}
		r.sampleDue = r.sampleDue || p.claimRunsLow()
	}
}

func (e *Engine) reportPrepared(r *run) {
	ready, err := r.sharedReady()
	if r.begun && len(r.populations) == 0 {
		// A run that ended by itself while an update was on its way has not failed.
		ready, err = true, nil
		if r.revision == 0 {
			err = errStoppedEarly
		}
	}
	if ready && err == nil {
		r.readyRevision, r.sampleDue = r.preparingRevision, r.sampleDue || r.multiAgent
	}
	if ready || err != nil {
		r.preparing = false
		e.out.Prepared = append(e.out.Prepared, PrepareResult{r.id, err})
	}
}

// sample adds a run's progress, and its metrics since the last sample, to the output.
func (e *Engine) sample(r *run) {
	if r.inGap {
		r.extendGap(e.now)
	}
	for _, p := range r.populations {
		p.countDemand(e.now)
	}
	progress := state.Progress{
		Run: r.id, Revision: r.revision, Second: r.second, Elapsed: max(e.now-r.start, 0), Stage: r.stage(e.now),
		Gaps: slices.Clone(r.gaps), Overdue: e.countOverdue(r), Probes: r.probeResults, Awaiting: e.awaitsAnswer(r),
		Assignment: r.assignment.Serial, Prepared: r.readyRevision, Snapshot: r.snapshot(),
		Populations: map[string]state.Level{}, Statuses: map[string]state.PopulationStatus{},
	}
	r.probeResults, r.sampleDue = nil, false
	for name, lin := range r.lineages {
		progress.Populations[name], progress.Statuses[name] = lin.level(e.now), lin.status(e.now)
	}
	if r.revision != r.reportedRevision {
		r.reportedStage, r.reportedRevision = progress.Stage, r.revision
	}
	r.reportedStage = max(r.reportedStage, progress.Stage)
	e.out.Samples = append(e.out.Samples, metrics.Sample{Progress: progress, Metrics: r.metrics.Take()})
}

// awaitsAnswer reports whether a request of a run's load is in flight. Streams may be meant to last, and do not count.
func (e *Engine) awaitsAnswer(r *run) bool {
	for c := range e.calls.all {
		if a := c.invocation.action; a.script.run == r && a.script.apart == "" && !a.HeldOpen && a.OnMessage == nil {
			return true
		}
	}
	return false
}
