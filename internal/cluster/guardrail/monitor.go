// Package guardrail evaluates a run's guardrails while it is under way, from sliding windows of its metrics and
// from the results of probes. It records breaches; the coordinator acts on them.
package guardrail

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// MaxMisses is how many times in a row a guardrail may go unevaluated before that is a breach. A miss is
	// a second without samples or without a verdict, or a probe that failed.
	MaxMisses = 3

	// MaxBreaches bounds the breaches in a run's record, which keeps the first and the latest ones.
	MaxBreaches = 100
)

// Monitor evaluates the guardrails of one run, and keeps the Breaches in the run's record.
type Monitor struct {
	run        *state.Run
	checks     []*check
	configured bool
	// changed is set when a breach begins or ends, until TakeChanged.
	changed bool
	// restoredMisses are the misses that the previous leader saved, by guardrail, until Configure uses them.
	restoredMisses map[string]int

	windows []*slidingWindow
	// filledUntil is the second up to which the windows are filled. pending holds later metrics, by second.
	filledUntil int64
	pending     map[int64]*metrics.Set
	// incompleteSeconds counts the seconds in a row in which samples were missing or late.
	incompleteSeconds int64
	// probes are the results that have not been evaluated yet.
	probes []state.Probe
	// loadEnded is when the run began to drain, on the run's clock, or 0 until it has.
	loadEnded time.Duration
}

// NewMonitor continues from the open breaches and the checkpoint in a run's record, if it has any.
// Its windows begin at the given second.
func NewMonitor(r *state.Run, second int64) *Monitor {
	m := &Monitor{run: r, filledUntil: second, pending: map[int64]*metrics.Set{}, restoredMisses: r.Checkpoint.Misses}
	for _, b := range r.Breaches {
		if b.Until == 0 { // Configure matches it with its guardrail
			g := &program.Guardrail{Name: b.Guardrail, Source: b.Condition, OnBreach: b.OnBreach}
			m.checks = append(m.checks, &check{Guardrail: g, breach: &b, breachInherited: true})
		}
	}
	return m
}

// Configure switches to a revision's guardrails. Unchanged ones keep their state; the others' breaches end.
func (m *Monitor) Configure(guardrails []*program.Guardrail) {
	oldChecks, oldWindows := m.checks, m.windows
	m.checks, m.windows = nil, nil
	for _, g := range guardrails {
		c := &check{misses: m.restoredMisses[g.Name]}
		i := slices.IndexFunc(oldChecks, func(old *check) bool { return matches(g, old.Name, old.Source, old.OnBreach) })
		if i >= 0 {
			c = oldChecks[i]
			oldChecks = slices.Delete(oldChecks, i, i+1)
		}
		c.Guardrail = g
		c.verdict = cmp.Or(c.verdict, m.recordedVerdict(g), state.Pending)
		if g.Probe == nil {
			c.window = m.windowFor(g, oldWindows)
		}
		m.checks = append(m.checks, c)
	}
	m.restoredMisses, m.configured = nil, true
	for _, c := range oldChecks {
		m.endBreach(c, m.run.Elapsed)
	}
}

func matches(g *program.Guardrail, name, condition string, onBreach state.BreachAction) bool {
	return g.Name == name && g.Source == condition && g.OnBreach == onBreach
}

func (m *Monitor) recordedVerdict(g *program.Guardrail) state.Verdict {
	for _, status := range m.run.Guardrails {
		if matches(g, status.Name, status.Condition, status.OnBreach) {
			return cmp.Or(status.Verdict, m.run.GuardrailVerdict(status))
		}
	}
	return ""
}

// windowFor returns a window for a guardrail. It prefers one that already holds the metrics that are needed.
func (m *Monitor) windowFor(g *program.Guardrail, old []*slidingWindow) *slidingWindow {
	filter := filterFor(g.Condition.Reads())
	empty := &slidingWindow{length: g.Window, filter: filter, through: m.filledUntil}
	choices := slices.Concat(old, m.windows, []*slidingWindow{empty})
	i := slices.IndexFunc(choices, func(w *slidingWindow) bool { return w.length == g.Window && w.filter.covers(filter) })
	if !slices.Contains(m.windows, choices[i]) {
		m.windows = append(m.windows, choices[i])
	}
	return choices[i]
}

// pathsRead returns the paths of the figures that are read by the guardrails which share a window.
func (m *Monitor) pathsRead(w *slidingWindow) (paths [][]string) {
	for _, c := range m.checks {
		if c.window == w {
			paths = append(paths, c.Condition.Reads()...)
		}
	}
	return paths
}

// FilledUntil returns the second up to which the windows are filled.
func (m *Monitor) FilledUntil() int64 { return m.filledUntil }

// Add counts a sample's metrics and queues its probe results.
func (m *Monitor) Add(s metrics.Sample) {
	m.probes = append(m.probes, s.Probes...)
	if s.Second < m.filledUntil || len(m.windows) == 0 {
		for _, w := range m.windows {
			w.addLate(s.Second, s.Metrics)
		}
		return
	}
	if m.pending[s.Second] == nil {
		m.pending[s.Second] = new(metrics.Set)
	}
	m.pending[s.Second].Merge(s.Metrics)
}

// Advance fills the windows up to a second, and reports whether they moved.
// incomplete says that an agent has not sent all of its samples up to then.
func (m *Monitor) Advance(through int64, incomplete bool) bool {
	if through <= m.filledUntil {
		return false
	}
	for _, w := range m.windows {
		w.lateIncluded, w.late = w.late, nil
		incomplete = incomplete || w.lateIncluded != nil
	}
	m.incompleteSeconds += through - m.filledUntil
	if !incomplete {
		m.incompleteSeconds = 0
	}
	for ; m.filledUntil < through; m.filledUntil++ {
		sum := cmp.Or(m.pending[m.filledUntil], new(metrics.Set))
		delete(m.pending, m.filledUntil)
		for _, w := range m.windows {
			w.extend(m.filledUntil+1, sum)
		}
	}
	return true
}

// Input is what Evaluate needs to know of a run's agents.
type Input struct {
	// At is the time on the run's clock.
	At time.Duration
	// Advanced is the result of Advance.
	Advanced bool
	// Overdue are the attempts that have been in flight for longer than a window.
	Overdue []state.Overdue
	// SilenceError, if set, says which agent sends no samples. That breaches every guardrail.
	SilenceError string
	// LateSeconds is how long rates and counts go unevaluated while samples are late.
	LateSeconds int64
}

// Evaluate judges the guardrails of an active run by what has been added since the last call.
func (m *Monitor) Evaluate(in Input) {
	probes := m.probes
	m.probes = nil
	awaitsSamples := m.incompleteSeconds > 0 && m.incompleteSeconds <= in.LateSeconds
	summaries := map[*slidingWindow]*windowSummary{}
	for _, c := range m.checks {
		switch w := c.window; {
		case !m.configured:
		case in.SilenceError != "":
			c.status = state.GuardrailStatus{}
			m.beginBreach(c, state.Breach{At: in.At, Error: in.SilenceError})
		case c.Probe != nil:
			m.evaluateProbes(c, in.At, probes)
		case in.Advanced:
			if summaries[w] == nil {
				summaries[w] = w.summarize(time.Duration(w.through)*time.Second, in.Overdue, m.run.Declared, m.pathsRead(w))
				summaries[w].full = summaries[w].full && !awaitsSamples
			}
			m.evaluateWindow(c, in.At, summaries[w])
		}
	}
}

// EndLoad stops old seconds from leaving the windows, so that EvaluateAtEnd sees them. Only the first call counts.
func (m *Monitor) EndLoad(now time.Time) {
	if m.loadEnded > 0 || m.run.StartedAt.IsZero() {
		return
	}
	m.loadEnded = max(now.Sub(m.run.StartedAt), 1)
	for _, w := range m.windows {
		w.loadEnded = true
	}
}

// EvaluateAtEnd judges each guardrail that could not be judged during the run, over its last window and the drain.
// Rates are over the time until the load ended. It reports false if the run had no guardrail in force.
func (m *Monitor) EvaluateAtEnd() bool {
	if !m.configured || m.run.StartedAt.IsZero() || len(m.checks) == 0 {
		return false
	}
	for _, second := range slices.Sorted(maps.Keys(m.pending)) {
		for _, w := range m.windows {
			w.extend(second+1, m.pending[second])
		}
	}
	until := min(m.loadEnded, m.run.Elapsed)
	for _, c := range m.checks {
		switch {
		case c.verdict != state.Pending:
		case c.Probe != nil:
			c.evaluateLastProbes(m.probes)
		default:
			c.evaluateLastWindow(c.window.summarize(until, nil, m.run.Declared, m.pathsRead(c.window)))
		}
	}
	return true
}

// TakeChanged reports whether a breach has begun or ended since the last call.
func (m *Monitor) TakeChanged() bool {
	changed := m.changed
	m.changed = false
	return changed
}

// Breached returns the guardrails that are breached now.
func (m *Monitor) Breached() (breached []*program.Guardrail) {
	for _, c := range m.checks {
		if c.breach != nil {
			breached = append(breached, c.Guardrail)
		}
	}
	return breached
}

// Misses returns the misses in a row of each guardrail that has any, for a checkpoint.
func (m *Monitor) Misses() map[string]int {
	misses := map[string]int{}
	for _, c := range m.checks {
		if c.misses > 0 {
			misses[c.Name] = c.misses
		}
	}
	return misses
}

// Statuses returns the status of each guardrail. A breached one has Holds false until it is evaluated again.
func (m *Monitor) Statuses() (statuses []state.GuardrailStatus) {
	if !m.configured {
		return m.run.Guardrails
	}
	for _, c := range m.checks {
		status := c.status
		if b := c.breach; b != nil && status.Holds == nil {
			status = state.GuardrailStatus{Holds: new(false), Figures: b.Figures, Error: b.Error}
		}
		status.Name, status.Condition, status.OnBreach = c.Name, c.Source, c.OnBreach
		status.Verdict = c.verdict.InPhase(m.run.Phase)
		switch status.Verdict {
		case state.NoData:
			status.Error = c.whyUnjudged()
		case state.Pending:
			status.Error = c.lastError
		default:
		}
		statuses = append(statuses, status)
	}
	return statuses
}
