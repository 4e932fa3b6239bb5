// Package steering sizes the populations that have a target, so that an outcome (a business counter, such as orders)
// grows at the wanted rate. It also records how well each target was met. Samples go in, and client counts come out.
package steering

import (
	"cmp"
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Steerer adds up a run's samples into whole seconds, and feeds those to one controller for each population that
// has a target. The zero value is ready for a new run.
type Steerer struct {
	// controllers are by population.
	controllers map[string]*controller
	// revision and generations (each population's count of replacements) are from the spec that was last set up.
	revision    int
	generations map[string]int
	// restoredRevision is the revision of the checkpoint that the controllers were restored from, or 0.
	restoredRevision int
	// Seconds before skipBefore are ignored, because they lack the samples of a lost agent.
	skipBefore int64
	// next is the first second that the controllers have not been given.
	next int64
	// pending holds the seconds from next on, each by population.
	pending map[int64]map[string]observation
}

// Input is the state of a run after its latest sample.
type Input struct {
	Run        *state.Run
	Spec       *state.RunSpec
	Simulation *program.Simulation
	// HeldFor is how long guardrails have frozen the run's curves.
	HeldFor time.Duration
	// HasEnded reports whether a population has come to its end.
	HasEnded func(population string) bool
}

// Restore returns a Steerer that continues from the checkpoint in a run's record.
func Restore(r *state.Run) Steerer {
	if len(r.Checkpoint.Controllers) == 0 {
		return Steerer{}
	}
	s := Steerer{
		controllers: map[string]*controller{}, generations: map[string]int{}, restoredRevision: r.Checkpoint.Revision,
		next: r.Checkpoint.Second, pending: map[int64]map[string]observation{},
	}
	for name, saved := range r.Checkpoint.Controllers {
		c := &controller{status: r.Targets[name], clients: r.TargetClients[name], clock: saved.Clock}
		c.outcome = c.status.Outcome
		c.yield, c.provenClients, c.ceiling = saved.Yield, saved.Proven, saved.Ceiling
		s.controllers[name], s.generations[name] = c, saved.Generation
	}
	return s
}

// Save writes what Restore needs into a checkpoint.
func (s *Steerer) Save(to *state.Checkpoint) {
	to.Revision, to.Second = max(s.revision, s.restoredRevision), s.next
	to.Controllers = map[string]state.ControllerState{}
	for name, c := range s.controllers {
		to.Controllers[name] = state.ControllerState{
			Generation: s.generations[name], Clock: c.clock, Yield: c.yield, Proven: c.provenClients, Ceiling: c.ceiling,
		}
	}
}

// SkipBefore keeps the controllers from learning from earlier seconds, which lack a lost agent's samples.
func (s *Steerer) SkipBefore(second int64) { s.skipBefore = second }

// Add counts a sample.
func (s *Steerer) Add(sample metrics.Sample, in Input) {
	if s.revision != in.Spec.Revision {
		s.retarget(sample.Second, in)
	}
	s.collect(sample)
}

// Advance steps the controllers through each second that is complete, and sets the run's Targets and TargetClients.
// Every agent has sent its samples up to reportedUntil, on the run's clock.
func (s *Steerer) Advance(reportedUntil time.Duration, in Input) {
	if s.revision != in.Spec.Revision {
		return // no sample of this revision has been added
	}
	for ; s.next < int64(reportedUntil/time.Second); s.next++ {
		for name, c := range s.controllers {
			o, sampled := s.pending[s.next][name]
			o.active, c.ended = in.Run.Populations[name].Active, in.HasEnded(name)
			switch {
			case in.Run.Phase == state.Holding:
				c.restartMeasurement()
			case !sampled || s.next < s.skipBefore:
				c.restartMeasurement()
				c.clock += time.Second
			default:
				c.step(o)
			}
		}
		delete(s.pending, s.next)
	}
	in.Run.TargetClients, in.Run.Targets = map[string]int{}, map[string]state.TargetStatus{}
	for name, c := range s.controllers {
		in.Run.TargetClients[name], in.Run.Targets[name] = c.clients, c.status
	}
}

// collect adds a sample to its second, or to the next one if it comes too late for that.
func (s *Steerer) collect(sample metrics.Sample) {
	second := max(sample.Second, s.next)
	if s.pending[second] == nil {
		s.pending[second] = map[string]observation{}
	}
	for name, c := range s.controllers {
		o := s.pending[second][name]
		o.outcomes += *sample.Metrics.Outcome(c.outcome)
		o.denied += sample.Metrics.Sessions(name).Denied
		s.pending[second][name] = o
	}
}

func (s *Steerer) retarget(second int64, in Input) {
	if s.pending == nil {
		s.next, s.pending = second, map[int64]map[string]observation{}
	}
	controllers := map[string]*controller{}
	for _, p := range in.Simulation.Populations {
		if p.Target != nil {
			controllers[p.Name] = s.controllerFor(p, in)
		}
	}
	s.controllers, s.revision, s.generations = controllers, in.Spec.Revision, in.Spec.Generations
}

func (s *Steerer) controllerFor(p *program.Population, in Input) *controller {
	maxClients := min(p.MaxClients, cmp.Or(in.Simulation.Limits.MaxClients, p.MaxClients))
	g := goal{p.Target.Outcome, p.Target.PerMinute.StartingAt(in.Run.StartedAt), p.Target.Settle, maxClients}
	c := s.controllers[p.Name]
	// A replaced population starts over, since its new clients may produce outcomes at any rate.
	if c == nil || s.generations[p.Name] != in.Spec.Generations[p.Name] {
		return newController(g, p.Load.Level(0), time.Duration(s.next)*time.Second-in.HeldFor)
	}
	status, ceiling := c.status, c.ceiling
	c.retarget(g)
	if s.restoredRevision == in.Spec.Revision { // the coordinator has changed, and the target has not
		c.status, c.ceiling = status, ceiling
	}
	return c
}

// observation is one second of a population that has a target.
type observation struct {
	outcomes float64
	// active is the clients at the end of the second. denied is the client-seconds that a pool or limit withheld.
	active int
	denied float64
}

// measurement adds up consecutive observations until they show the outcome's rate.
type measurement struct {
	seconds                  int
	outcomes, wanted, denied float64
	// lookahead is the extra outcomes to expect because the clients are sized for a later point of the curve.
	lookahead float64
	// minClientSeconds and maxClientSeconds bound the client time that produced the outcomes. An outcome may come from
	// the clients of any moment in the settle time before it.
	minClientSeconds, maxClientSeconds float64
	// lastOutcomes is from the latest second. squaredDiffs sums the squared changes from one second to the next.
	lastOutcomes, squaredDiffs float64
	// variancePerOutcome is from earlier measurements. It keeps seconds that agree by chance from looking precise.
	variancePerOutcome float64
}

func (m *measurement) add(o observation, wanted, lookahead float64, minClients, maxClients int) {
	if m.seconds > 0 {
		m.squaredDiffs += (o.outcomes - m.lastOutcomes) * (o.outcomes - m.lastOutcomes)
	}
	m.seconds++
	m.lastOutcomes = o.outcomes
	m.outcomes += o.outcomes
	m.wanted += wanted
	m.denied += o.denied
	m.lookahead += lookahead
	m.minClientSeconds += float64(minClients)
	m.maxClientSeconds += float64(maxClients)
}

// noise returns the standard error of outcomes. It is measured, since an outcome may be a sum of money as well as a
// count. It uses successive differences, which a trend hardly affects.
func (m *measurement) noise() float64 {
	return math.Sqrt(max(m.variance(), m.variancePerOutcome*m.outcomes))
}

func (m *measurement) variance() float64 {
	return m.squaredDiffs / 2 * float64(m.seconds) / float64(max(m.seconds-1, 1))
}

// next returns an empty measurement that carries over how noisy this one was.
func (m *measurement) next() measurement {
	if m.outcomes <= 0 {
		return measurement{variancePerOutcome: m.variancePerOutcome}
	}
	spread := m.variance() / m.outcomes
	return measurement{variancePerOutcome: (spread + cmp.Or(m.variancePerOutcome, spread)) / 2}
}

func (m *measurement) perSecond(sum float64) float64 { return sum / float64(m.seconds) }

func (m *measurement) rate() float64       { return m.perSecond(m.outcomes) }
func (m *measurement) minClients() float64 { return m.perSecond(m.minClientSeconds) }
func (m *measurement) maxClients() float64 { return m.perSecond(m.maxClientSeconds) }

// maxOutcomes returns an upper bound for what the same clients produce on average in the same time.
func (m *measurement) maxOutcomes() float64 { return m.outcomes + chanceStdErrors*m.noise() }

// excess returns how far counted is above what was wanted; it is negative if below. The outcome may lag by up to a
// settle time, so anything between wanted and wanted+lookahead is on target.
func excess(counted, wanted, lookahead float64) float64 {
	low, high := min(wanted, wanted+lookahead), max(wanted, wanted+lookahead)
	return counted - min(max(counted, low), high)
}

// nearestYield returns yield (outcomes per client-second), limited to the range that agrees with the measurement to
// within stdErrors standard errors.
func (m *measurement) nearestYield(yield, stdErrors float64) float64 {
	slack := stdErrors * m.noise()
	if m.minClientSeconds > 0 {
		yield = min(yield, (m.outcomes+slack)/m.minClientSeconds)
	}
	return max(yield, (m.outcomes-slack)/m.maxClientSeconds)
}
