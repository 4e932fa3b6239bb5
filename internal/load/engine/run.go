package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/gaps"
	"github.com/simload/simload/internal/load/override"
	"github.com/simload/simload/internal/load/revision"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// StartOptions describe this agent's part in one run.
type StartOptions struct {
	ID string
	// Start is the zero of the run's clock, which may be in the future.
	Start time.Duration
	Share traffic.Share
}

// Revision is a simulation as of one apply, as the engine is given it.
type Revision = revision.Revision

// Binding says where the calls of one of a Revision's actions go.
type Binding = revision.Binding

type script = revision.Script[*run]

// run is this agent's part of one run of a simulation.
type run struct {
	id          string
	seed, nonce uint64
	// start is the zero of the run's clock, or traffic.Never while the run is only prepared.
	start time.Duration
	// begun is set once the run has been started, or stopped before its start.
	begun bool
	// drained is set by Drain, and halted by Halt.
	drained, halted bool
	// preparing is set from Prepare until Output.Prepared has the result for preparingRevision.
	preparing bool
	// readyRevision is the last revision whose shared clients came up.
	preparingRevision, readyRevision int

	// revision is the number of currentRevision.
	currentRevision Revision
	revision        int
	// fullGrace is the configured grace if `simload search` has shortened grace, and otherwise 0.
	grace, fullGrace time.Duration
	// params are by route, with "" for the simulation's own.
	params map[string]program.ParamValues
	// providers are the providers that any revision has used, and neededProviders those of the current one.
	providers, neededProviders []int
	overrides                  override.State

	// populations includes the replaced and removed ones, until they are empty. lineages are by name.
	populations []*population
	lineages    map[string]*lineage
	// shared are the shared clients that the run reads. sharedStates are their states, for the current revision.
	shared       []*sharedClient
	sharedStates [][]value.Value
	probes       []*population
	// pass is set while a test's pass is under way.
	pass *testPass
	// parts are indexed like the engine's workers.
	parts []*runPart
	// lingeringClients counts the removed clients of workers other than the first that still have calls in flight.
	lingeringClients int
	// cancelSupersededAt is when to cancel attempts whose invocation has finished. It is 0 until the run drains.
	cancelSupersededAt time.Duration

	// share holds this agent's shards, which decide its part of max_clients and max_per_second.
	share      traffic.Share
	maxClients int
	limiter    rateLimiter
	// multiAgent is set once other agents take part in the run.
	multiAgent bool
	idShift    int64 // see state.Sharing.IDShift
	// assignment is the one in force. pendingAssignment is the next, while that has to wait.
	assignment        state.Assignment
	pendingAssignment *state.Assignment
	// updateSerial numbers the last scheduled update that was applied. updates are still to come.
	updateSerial      int
	updates           []state.ScheduledUpdate
	updateTimer       timer
	preparedRevisions []Revision
	// joinSnapshots holds the populations' snapshots that this agent joined with.
	joinSnapshots map[string]state.PopulationSnapshot

	precedents       *attempt.Precedents
	guardrailWindows []time.Duration

	// second is the second of the run that the next sample covers. That sample carries metrics, probeResults and gaps.
	// metrics is that of the first worker's part.
	second       int64
	metrics      *metrics.Set
	probeResults []state.Probe
	gaps         gaps.List
	// sampleDue is set when the coordinator may be waiting for a sample.
	sampleDue bool
	// These record what earlier samples have reported.
	reportedStage    state.Stage
	reportedRevision int
}

// PrepareResult is the outcome of Prepare.
type PrepareResult struct {
	Run string
	Err error
}

// Prepare starts the shared clients that a revision of a run reads. A later Step says in Output.Prepared when they are
// up. Start or Sync may then follow.
func (e *Engine) Prepare(now time.Duration, id string, seed int64, rev Revision) {
	e.advanceClock(now)
	e.pauseWorkers()
	defer e.releaseWorkers()
	if e.finished[id] { // an update that comes after the end must not begin the run again
		e.prepared = append(e.prepared, PrepareResult{Run: id})
		return
	}
	r := e.findRun(id)
	if r == nil {
		r = &run{
			id: id, seed: uint64(seed), nonce: expr.Hash(id), start: traffic.Never,
			lineages: map[string]*lineage{}, params: map[string]program.ParamValues{},
			precedents: attempt.NewPrecedents(),
		}
		e.addParts(r)
		r.metrics = r.parts[0].metrics
		r.limiter.Owner, r.updateTimer.Owner = &r.limiter, r
		e.runs = append(e.runs, r)
	}
	r.preparing, r.preparingRevision = true, rev.Number
	r.noteProviders(rev)
	if !r.begun && !slices.ContainsFunc(e.runs, func(other *run) bool { return other.drained }) {
		e.useQueues(r, rev)
	}
	if r.coarseStage() < state.StageDraining {
		r.grace = max(r.grace, rev.Simulation.Grace)
		e.attachShared(r, rev)
	}
}

func (r *run) noteProviders(rev Revision) {
	r.neededProviders = rev.Providers()
	for _, provider := range r.neededProviders {
		if !slices.Contains(r.providers, provider) {
			r.providers = append(r.providers, provider)
		}
	}
}

// Start begins a run that has been prepared.
func (e *Engine) Start(now time.Duration, spec StartOptions, rev Revision) {
	e.advanceClock(now)
	e.pauseWorkers()
	defer e.releaseWorkers()
	e.start(spec, rev)
}

func (e *Engine) start(spec StartOptions, rev Revision) {
	if r := e.findRun(spec.ID); r != nil && !r.begun {
		r.start, r.share, r.begun = spec.Start, spec.Share, true
		e.revise(r, rev, r.start)
		if e.isDown(r.neededProviders) {
			r.gaps.Open(0, "the agent or a provider was down at the start")
		}
	}
}

// reviseNow switches a run that has only this agent to a revision. It does nothing to a run that is draining.
func (e *Engine) reviseNow(now time.Duration, id string, rev Revision) {
	e.advanceClock(now)
	if r := e.findRun(id); r != nil && r.begun && r.coarseStage() < state.StageDraining {
		e.revise(r, rev, max(e.now, r.start))
		e.updateGap(r)
	}
}

// Drain starts no more sessions in a run, and gives the running ones their
// grace. It reports whether the engine has the run.
func (e *Engine) Drain(now time.Duration, id string) bool {
	e.advanceClock(now)
	e.pauseWorkers()
	defer e.releaseWorkers()
	delete(e.finished, id)
	r := e.findRun(id)
	if r == nil {
		return false
	}
	r.begun, r.drained = true, true
	e.releaseUnstarted()
	for _, p := range r.populations {
		e.drainPopulation(p)
	}
	return true
}

func (e *Engine) findRun(id string) *run {
	if i := slices.IndexFunc(e.runs, func(r *run) bool { return r.id == id }); i >= 0 {
		return e.runs[i]
	}
	return nil
}

func (e *Engine) revise(r *run, rev Revision, at time.Duration) {
	e.pauseWorkers()
	for _, part := range r.parts {
		clear(part.scripts) // an old script then lives only as long as its sessions
	}
	sim := rev.Simulation
	r.revision, r.grace, r.fullGrace = rev.Number, sim.Grace, sim.FullGrace
	r.params[""] = r.params[""].With(sim.ParamNames, sim.Params)
	for _, route := range sim.Routes {
		r.params[route.Name] = r.params[route.Name].With(sim.ParamNames, route.Params)
	}
	r.currentRevision, r.sharedStates = rev, e.attachShared(r, rev)
	e.useQueues(r, rev)
	e.configureGuardrails(r, at)
	e.applyLimits(r)
	var kept []*population
	for _, spec := range sim.Populations {
		s := revision.NewScripts(r, rev, spec, r.params, r.sharedStates)
		p := r.lineages[spec.Name].reusable(s)
		if p == nil {
			p = r.addPopulation(s, at)
			e.addParts(r)
		}
		kept = append(kept, p)
		e.setLoad(p, s, at)
	}
	for _, p := range r.populations {
		if !slices.Contains(kept, p) {
			p.end = min(p.end, at)
			e.drainPopulation(p)
		}
		p.eachClient(func(c *client) {
			e.recheckWait(c)
			e.workerOf(c).recheckTakes(c)
		})
	}
}

func (r *run) eachPopulation(visit func(*population)) {
	for _, p := range slices.Concat(r.populations, r.probes) {
		visit(p)
	}
	for _, sh := range r.shared {
		visit(sh.population)
	}
}

var errStoppedEarly = errors.New("the run was stopped before its shared clients were up")

func (r *run) nextSecond() time.Duration { return r.endOfSecond(r.second) }

func (r *run) endOfSecond(second int64) time.Duration {
	return traffic.Later(r.start, time.Duration(second+1)*time.Second)
}

func (r *run) secondAt(now time.Duration) int64 { return int64((now - r.start) / time.Second) }

func (r *run) stage(now time.Duration) state.Stage {
	stage := r.coarseStage()
	isRamping := func(p *population) bool { return !p.isSettled(now) }
	if stage == state.StageRamping && r.begun && !slices.ContainsFunc(r.populations, isRamping) {
		return state.StageSettled
	}
	return stage
}

// coarseStage is a far cheaper form of stage, which reports a settled run as ramping.
func (r *run) coarseStage() state.Stage {
	switch {
	case !r.begun || r.hasActivePopulation():
		return state.StageRamping
	case len(r.populations)+len(r.shared)+r.parts[0].inFlight+r.lingeringClients > 0:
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
		e.timers.Stop(&r.updateTimer)
		e.finishProbes(r)
	}
	if len(r.populations) == 0 {
		e.timers.Stop(&r.limiter.timer)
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
		r.sampleDue = r.sampleDue || p.claim.RunsLow()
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
		e.prepared = append(e.prepared, PrepareResult{r.id, err})
	}
}
