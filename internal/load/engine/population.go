package engine

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/base/linked"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/loadmodel"
	"github.com/simload/simload/internal/load/quota"
	"github.com/simload/simload/internal/load/shortfall"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// lineage is the state that outlives a population when an apply replaces it: ids, metrics and the count of clients.
// Leaving clients still count against max_clients, so replacing a population never doubles the load.
type lineage struct {
	current *population
	// parts are indexed like the engine's workers. sessions is that of the first.
	parts    []*lineagePart
	sessions *metrics.Sessions
	seed     uint64
	nextID   int64
	// size counts every client. active counts those that are past on_start.
	size, active int
	// admittedSessions counts the sessions that have started, or that a client has reserved.
	admittedSessions atomic.Int64
	// transferredClients counts the leaving clients whose shards have gone to other agents.
	transferredClients int
	claim              quota.Claim
	// placedOn decides the worker of the last placedInRow clients. moving is set while workers are to move clients.
	placedOn, placedInRow int
	moving                bool
}

// population adds and removes clients as its load model says. Shared clients, pool checks, probes and the clients of
// tests also live in populations, so that outages and drains treat all clients alike.
type population struct {
	timer
	*lineage
	run    *run
	script *script
	model  loadmodel.Model

	// At most one of these is set, for a population without a load model.
	sharedClient *sharedClient
	restorer     *restorer
	probe        *probe
	role         *role

	// cache gives each client its item. It is nil without a pool.
	cache *itemCache
	// staying is in order of arrival. leaving holds the clients that have been asked to leave.
	staying, leaving linked.List[client, *client]
	// end is when the population stops adding clients.
	end time.Duration
	// hasOwnEnd is set if the population's curve ends, or it has total_sessions.
	hasOwnEnd bool
	ended     bool
	// paused is set during a gap.
	paused bool

	shortfall shortfall.Meter
	vacancies []vacancy
	// reportedIdle is the last value of isIdle that a sample was requested for.
	reportedIdle bool
	// arrivalBlocked is set while an arrival waits because of max_clients or for a pool item.
	arrivalBlocked bool
}

// reusable returns the current population if it can continue under s, and otherwise nil.
func (lin *lineage) reusable(s *script) *population {
	if lin == nil || lin.current.ended || !s.IsCompatible(lin.current.script) {
		return nil
	}
	return lin.current
}

func (lin *lineage) level(now time.Duration) state.Level {
	level := state.Level{Active: lin.active}
	switch p := lin.current; {
	case p.ended:
	case p.script.Model == program.Open || p.isOutOfSessions():
		level.Desired = lin.size
	default:
		level.Desired = p.model.SettledClients(now - p.run.start)
	}
	return level
}

func newLineage(r *run, name string, sessions *metrics.Sessions) *lineage {
	return &lineage{
		parts: []*lineagePart{newLineagePart(sessions)}, sessions: sessions, seed: expr.Mix(r.seed, expr.Hash(name)),
		placedOn: len(r.lineages),
	}
}

// newManualPopulation returns a population without a load model, whose clients the caller starts.
func newManualPopulation(s *script, sessions *metrics.Sessions) *population {
	seedName := strings.TrimSuffix(s.Auxiliary, s.Name) + cmp.Or(s.LocalName, s.Name)
	p := &population{lineage: newLineage(s.Run, seedName, sessions), run: s.Run, script: s}
	p.current, p.end = p, traffic.Never
	return p
}

func (r *run) addPopulation(s *script, at time.Duration) *population {
	lin := r.lineages[s.Name]
	if lin == nil {
		lin = newLineage(r, s.Name, r.metrics.Sessions(s.Name))
		r.lineages[s.Name] = lin
	}
	p := &population{lineage: lin, run: r}
	p.continueIDs(lin.current, s, at-r.start)
	p.Owner, lin.current = p, p
	r.populations = append(r.populations, p)
	return p
}

func (p *population) size() int { return p.staying.Len() + p.leaving.Len() }

func (p *population) localShare(level int) int { return int(p.run.share.Count(int64(level))) }

// isSettled reports whether the population has reached its configured load.
func (p *population) isSettled(now time.Duration) bool {
	switch {
	case p.ended:
		return p.size() == 0 || p == p.current
	case p.paused || now < p.run.start:
		return false
	case p.script.Model == program.Open || p.isOutOfSessions():
		return true
	}
	if pending, _ := p.model.IncomingClients(now - p.run.start); pending > 0 {
		return false
	}
	level := p.level(now)
	want := min(level.Desired, p.lineage.size+p.freeCapacity())
	return level.Active == want || p.script.Curve != "" && level.Active > want
}

// setLoad makes s the population's script from the time at.
func (e *Engine) setLoad(p *population, s *script, at time.Duration) {
	p.countWantedArrivals(e.now)
	load, end, bounded := p.run.overrides.Load(s.Simulation, s.Population, e.options.Epoch.Add(p.run.start))
	hold := p.run.overrides.Hold
	p.model.SetLoad(loadmodel.Load{Spec: s.Population, Curve: load, End: end, Seed: p.seed, Hold: hold}, at-p.run.start)
	p.script, p.end, p.hasOwnEnd = s, traffic.Later(p.run.start, end), bounded
	if s.Pool != nil {
		p.cache = e.cacheOf(s.Pool.Name)
	}
	e.noteLoadChange(p)
	e.timers.Set(&p.timer, at)
	e.applyOutages(p)
}

func (p *population) wake(e *Engine, at time.Duration) {
	switch {
	case p.paused && at < p.end:
		e.timers.Set(&p.timer, p.end)
	case p.script.Model == program.Open && !p.paused:
		e.handleArrival(p, at)
	case at >= p.end:
		e.completePopulation(p)
	default:
		e.resize(p, at)
	}
}

// scheduleResize wakes a population that may have been waiting for room or for an item.
func (e *Engine) scheduleResize(p *population) {
	mayBeWaiting := p.script.Model == program.Closed || p.arrivalBlocked || p.isOutOfSessions()
	if mayBeWaiting && !p.ended && e.timers.Due(&p.timer) > e.now {
		at := e.now
		if p.script.Auxiliary == "" {
			at = max(at, p.run.start)
		}
		e.timers.Set(&p.timer, at)
	}
}

func (e *Engine) stopAdding(p *population) {
	if !p.ended {
		e.dropOverdueArrivals(p)
		p.countWantedArrivals(e.now)
		p.shortfall.Set(shortfall.Demand{Since: min(e.now, p.end)}, p.sessions)
	}
	p.ended = true
	e.markCachesChanged(p)
	e.timers.Stop(&p.timer)
}

// drainPopulation stops adding clients, and asks the remaining ones to leave.
func (e *Engine) drainPopulation(p *population) {
	if p.script.Auxiliary == "" && p.staying.Len() > 0 {
		e.pauseWorkers() // an order for each client would take memory, and let sessions begin meanwhile
	}
	if p.script.Auxiliary == "" && (!p.ended || p.staying.Len() > 0) {
		e.queues.NoteDrain(p.run.id, min(e.now, p.end))
	}
	e.stopAdding(p)
	for p.staying.Last() != nil {
		e.retire(p.staying.Last())
	}
}

// completePopulation drains a population that has come to its own end. Once all populations with hasOwnEnd have ended,
// the others are drained too.
func (e *Engine) completePopulation(p *population) {
	e.drainPopulation(p)
	r, sim := p.run, p.script.Simulation
	if !sim.EndsWithPopulations || e.now >= traffic.Later(r.start, traffic.Later(sim.End, r.overrides.Delay)) {
		return
	}
	if slices.ContainsFunc(r.populations, func(other *population) bool { return !other.ended && other.hasOwnEnd }) {
		return
	}
	for _, other := range r.populations {
		e.drainPopulation(other)
	}
}
