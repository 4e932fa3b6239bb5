package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// StartOptions is this agent's part in one run.
type StartOptions struct {
	ID string
	// Start is the zero of the run's clock, which may be yet to come.
	Start time.Duration
	Share traffic.Share
}

// Revision is a simulation as one apply left it.
type Revision struct {
	Number     int
	Simulation *program.Simulation
	// Bindings are indexed by compile.Action.Index.
	Bindings []Binding
	// Routes hold the bindings of each of the simulation's routes.
	Routes [][]Binding
	// Generations count each population's replacements; a change replaces it.
	Generations map[string]int
}

// Binding says where the calls of an action go.
type Binding struct {
	Provider int
	Template uint32
}

type run struct {
	id    string
	seed  uint64
	nonce uint64
	// start is traffic.Never while the run is only primed.
	start time.Duration
	// begun is set once the run has been started, or called off.
	begun bool
	// drained is set by Drain, and halted by Halt.
	drained, halted bool
	// preparing is set while a caller waits to hear of the shared clients.
	preparing bool
	shared    []*sharedClient
	share     traffic.Share
	revision  int
	grace     time.Duration
	// fullGrace is the configured grace if a search has shortened grace, and otherwise 0.
	fullGrace time.Duration

	// populations holds the replaced and removed ones too, until they are empty.
	populations []*population
	// lineages outlive a population's replacement, by name.
	lineages map[string]*lineage
	// params are by route, with "" for the simulation's own.
	params map[string]params
	// providers are all that any revision has used, and needed those of the latest.
	providers, neededProviders []int
	inFlight                   int
	// cancelAt is when to cancel the attempts that no client waits for; 0 until the run drains.
	cancelAt time.Duration

	limiter   rateLimiter
	overrides overrides
	// heldAt is when the last hold began, on the run's clock, and delay how far
	// the holds that are over have put its curves back.
	heldAt, delay time.Duration
	// windows are those of its guardrails; probed, the results since the last sample.
	windows      []time.Duration
	probes       []*population
	probeResults []state.Probe

	// pass is that of a test, while one is under way.
	pass *testPass

	// latest is the revision in force, and states those of its shared clients.
	latest       Revision
	sharedStates [][]value.Value
	// maxClients is this agent's part of the simulation's max_clients.
	maxClients int
	// multiAgent is set once other agents have a part in the run.
	multiAgent bool
	// assignment is the one in force, and offered the next if that has to wait.
	assignment        state.Assignment
	pendingAssignment *state.Assignment
	// updateSerial is the serial of the last that was made; turns are to come, with revisions out of prepared.
	updateSerial int
	updates      []state.ScheduledUpdate
	updateTimer  updateTimer
	prepared     []Revision
	// joinedFrom are the populations' as this agent joined.
	joinedFrom map[string]state.PopulationSnapshot
	// preparingRevision is the number of the revision that was last primed, and ready of the last whose shared clients came up.
	preparingRevision, readyRevision int
	// sampleDue is set when the coordinator may be waiting for a sample.
	sampleDue bool

	// paths are those that it has told of, and described counts the violations that it has.
	paths     map[uint64]bool
	described map[state.InvariantKey]int

	// slowest holds, for each series, the longest service time of an attempt that was answered.
	slowest map[metrics.Key]*time.Duration
	// passedWaits are the steps whose wait some client has got past.
	passedWaits map[*program.Step]bool

	tally         metrics.Set
	second        int64
	gaps          []state.Gap
	inGap         bool
	reportedStage state.Stage
	// reportedRevision is the revision that the last sample spoke of.
	reportedRevision int
}

// PrepareResult answers Prime.
type PrepareResult struct {
	Run string
	Err error
}

// Prepare starts the shared clients that a revision of a run reads. A later Step
// says in Output.Prepared when they are up, and Start or Follow may come next.
func (e *Engine) Prepare(now time.Duration, id string, seed int64, rev Revision) {
	e.advanceClock(now)
	if e.finished[id] { // an update that comes after the end must not begin the run again
		e.out.Prepared = append(e.out.Prepared, PrepareResult{Run: id})
		return
	}
	r := e.findRun(id)
	if r == nil {
		r = &run{id: id, seed: uint64(seed), nonce: expr.Hash(id), start: traffic.Never, lineages: map[string]*lineage{}, params: map[string]params{}}
		r.slowest, r.passedWaits = map[metrics.Key]*time.Duration{}, map[*program.Step]bool{}
		r.limiter.owner = &r.limiter
		e.runs = append(e.runs, r)
	}
	r.preparingRevision = rev.Number
	r.noteProviders(rev)
	r.preparing = true
	if r.coarseStage() < state.StageDraining {
		r.grace = max(r.grace, rev.Simulation.Grace)
		e.attachShared(r, rev)
	}
}

func (r *run) noteProviders(rev Revision) {
	r.neededProviders = nil
	for i, b := range slices.Concat(rev.Bindings, slices.Concat(rev.Routes...)) {
		if rev.Simulation.Actions[i%len(rev.Bindings)].Provider == nil || slices.Contains(r.neededProviders, b.Provider) {
			continue
		}
		r.neededProviders = append(r.neededProviders, b.Provider)
		if !slices.Contains(r.providers, b.Provider) {
			r.providers = append(r.providers, b.Provider)
		}
	}
}

// Start begins a run that has been primed.
func (e *Engine) Start(now time.Duration, spec StartOptions, rev Revision) {
	e.advanceClock(now)
	if r := e.findRun(spec.ID); r != nil && !r.begun {
		r.start, r.share, r.begun = spec.Start, spec.Share, true
		e.revise(r, rev, r.start)
		if e.isDown(r.neededProviders) {
			r.gaps, r.inGap = append(r.gaps, state.Gap{Reason: "the agent or a provider was down at the start"}), true
		}
	}
}

// update changes a run in place. It does nothing to one that is draining.
func (e *Engine) update(now time.Duration, id string, rev Revision) {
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
	delete(e.finished, id)
	r := e.findRun(id)
	if r == nil {
		return false
	}
	r.begun, r.drained = true, true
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
	sim := rev.Simulation
	r.revision, r.grace, r.fullGrace = rev.Number, sim.Grace, sim.FullGrace
	r.params[""] = r.params[""].with(sim.ParamNames, sim.Params)
	for _, route := range sim.Routes {
		r.params[route.Name] = r.params[route.Name].with(sim.ParamNames, route.Params)
	}
	shared := e.attachShared(r, rev)
	e.configureGuardrails(r, rev, r.params[""].latest(), shared, at)
	r.latest, r.sharedStates = rev, shared
	e.applyLimits(r)
	var kept []*population
	for _, spec := range sim.Populations {
		s := newScripts(r, rev, spec, shared)
		p := r.lineages[spec.Name].reusable(s)
		if p == nil {
			p = r.addPopulation(s, at)
		}
		kept = append(kept, p)
		e.setLoad(p, s, at)
	}
	for _, p := range r.populations {
		if !slices.Contains(kept, p) {
			p.end = min(p.end, at)
			e.drainPopulation(p)
		}
		p.each(e.recheck)
	}
}

// eachPopulation visits a run's populations, its probes and its shared clients.
func (r *run) eachPopulation(visit func(*population)) {
	for _, p := range slices.Concat(r.populations, r.probes) {
		visit(p)
	}
	for _, sh := range r.shared {
		visit(sh.population)
	}
}
