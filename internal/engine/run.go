package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/traffic"
	"github.com/simload/simload/internal/value"
)

// Run is this agent's part in one run.
type Run struct {
	ID   string
	Seed int64
	// Start is the zero of the run's clock, which may be yet to come.
	Start time.Duration
	Share traffic.Share
}

// Revision is a simulation as one apply left it.
type Revision struct {
	Number     int
	Simulation *compile.Simulation
	// Bindings are indexed by compile.Action.Index.
	Bindings []Binding
	// Generations count each population's replacements; a change replaces it.
	Generations map[string]int
}

// Binding says where the calls of an action go.
type Binding struct {
	Provider int
	Template uint32
}

type run struct {
	id       string
	seed     uint64
	unique   uint64
	start    time.Duration
	share    traffic.Share
	revision int
	grace    time.Duration

	// populations holds the replaced and removed ones too, until they are empty.
	populations []*population
	// rosters outlive a population's replacement, by name.
	rosters map[string]*roster
	// params has one entry for each revision, since a session that began under an
	// earlier one reads the slots of that one.
	params []params
	// providers are all that any revision has used.
	providers []int
	out       int

	tally  metrics.Tally
	second int64
	gaps   []model.Gap
	inGap  bool
	told   model.Stage
	// toldRevision is the revision that the last sample spoke of.
	toldRevision int
}

type params struct {
	names  []string
	values []value.Value
}

// Start begins a run.
func (e *Engine) Start(now time.Duration, spec Run, rev Revision) {
	e.begin(now)
	r := &run{
		id: spec.ID, seed: uint64(spec.Seed), unique: expr.Hash(spec.ID), start: spec.Start,
		share: spec.Share, rosters: map[string]*roster{},
	}
	e.runs = append(e.runs, r)
	e.revise(r, rev, r.start)
}

// Update changes a run in place. It does nothing to one that is draining.
func (e *Engine) Update(now time.Duration, id string, rev Revision) {
	e.begin(now)
	if r := e.run(id); r != nil && r.stage(e.now) < model.StageDraining {
		e.revise(r, rev, max(e.now, r.start))
	}
}

// Drain starts no more sessions in a run, and gives the running ones their grace.
func (e *Engine) Drain(now time.Duration, id string) {
	e.begin(now)
	if r := e.run(id); r != nil {
		for _, p := range r.populations {
			e.end(p)
		}
	}
}

func (e *Engine) run(id string) *run {
	if i := slices.IndexFunc(e.runs, func(r *run) bool { return r.id == id }); i >= 0 {
		return e.runs[i]
	}
	return nil
}

func (e *Engine) revise(r *run, rev Revision, at time.Duration) {
	sim := rev.Simulation
	r.revision, r.grace = rev.Number, sim.Grace
	values := r.setParams(sim)
	for _, b := range rev.Bindings {
		if !slices.Contains(r.providers, b.Provider) {
			r.providers = append(r.providers, b.Provider)
		}
	}

	var kept []*population
	for _, spec := range sim.Populations {
		s := newScript(rev, spec, values)
		p := r.rosters[spec.Name].continued(s)
		if p == nil {
			p = r.addPopulation(s)
		}
		kept = append(kept, p)
		e.setLoad(p, s, at)
	}
	for _, p := range r.populations {
		if !slices.Contains(kept, p) {
			e.end(p)
		}
		e.recheckWaits(p)
	}
}

// setParams gives the new values to every revision, and returns the newest's slots.
func (r *run) setParams(sim *compile.Simulation) []value.Value {
	for _, old := range r.params {
		for slot, name := range old.names {
			if i := slices.Index(sim.ParamNames, name); i >= 0 {
				old.values[slot] = sim.Params[i]
			}
		}
	}
	for _, old := range r.params {
		if slices.Equal(old.names, sim.ParamNames) {
			return old.values
		}
	}
	r.params = append(r.params, params{sim.ParamNames, slices.Clone(sim.Params)})
	return r.params[len(r.params)-1].values
}

func (r *run) nextSecond() time.Duration {
	return r.start + time.Duration(r.second+1)*time.Second
}

func (r *run) stage(now time.Duration) model.Stage {
	adding, settled, clients := false, true, 0
	for _, p := range r.populations {
		adding = adding || !p.ended
		settled = settled && p.settled(now)
		clients += p.size()
	}
	switch {
	case adding && settled:
		return model.StageSettled
	case adding:
		return model.StageRamping
	case clients > 0 || r.out > 0:
		return model.StageDraining
	}
	return model.StageDone
}

// review tells of a run's progress without waiting for the end of the second,
// when there is news that someone may be waiting for. It reports whether the
// run is over.
func (e *Engine) review(r *run) bool {
	r.populations = slices.DeleteFunc(r.populations, func(p *population) bool { return p.ended && p.size() == 0 })
	stage := r.stage(e.now)
	if stage > r.told || r.revision != r.toldRevision {
		e.sample(r)
	}
	if stage != model.StageDone {
		e.out.Next = min(e.out.Next, r.nextSecond())
	}
	return stage == model.StageDone
}

func (e *Engine) sample(r *run) {
	if r.told == model.StageDone {
		return
	}
	if r.inGap {
		r.stretchGap(e.now)
	}
	progress := model.Progress{
		Run: r.id, Revision: r.revision, Second: r.second, Elapsed: max(e.now-r.start, 0),
		Stage: r.stage(e.now), Populations: map[string]model.Level{}, Gaps: slices.Clone(r.gaps),
	}
	for name, roster := range r.rosters {
		progress.Populations[name] = roster.level(e.now)
	}
	if r.revision != r.toldRevision {
		r.told, r.toldRevision = progress.Stage, r.revision
	}
	r.told = max(r.told, progress.Stage)
	e.out.Samples = append(e.out.Samples, metrics.Sample{Progress: progress, Tally: r.tally.Take()})
}
