package cases

import (
	"time"

	"github.com/simload/simload/internal/fault/proxymsg"
)

// Observed holds the measurements of one dependency in a case. A field is nil if the behavior was not seen.
type Observed struct {
	Calls              int       `json:"calls"`
	Attempts           *int      `json:"attempts"`
	BackoffMS          []float64 `json:"backoff_ms"`
	GaveUpAfterMS      *float64  `json:"gave_up_after_ms"`
	CircuitOpenedAfter *int      `json:"circuit_opened_after"`
	RecoveredAfterMS   *float64  `json:"recovered_after_ms"`
}

// Observations holds the measurements of each dependency, by name.
type Observations map[string]Observed

func (s *stage) observe(log CallLog) Observations {
	observations := Observations{}
	for _, name := range s.AllDependencies {
		observations[name] = observeDependency(log.toDependency(name), s.faultFree)
	}
	return observations
}

// observeDependency measures the timeout, retries and backoff of the first failed call among those to one dependency.
func observeDependency(calls, faultFree CallLog) Observed {
	o := Observed{Calls: len(calls)}
	failed := calls.filter(func(c proxymsg.Call) bool { return c.Injected != "" })
	if len(failed) == 0 {
		return o
	}
	first := failed[0]
	if first.GaveUp {
		o.GaveUpAfterMS = new(millis(first.End.Sub(first.Start)))
	}
	if len(faultFree.identicalCalls(siteOf(first))) > 1 {
		return o // the session repeats this call anyway, so retries cannot be identified
	}
	attempts := calls.identicalCalls(siteOf(first))
	o.Attempts = new(len(attempts))
	for i, next := range attempts[1:] {
		o.BackoffMS = append(o.BackoffMS, millisBetween(attempts[i], next))
	}
	return o
}

// millisBetween returns the pause between two calls. It is 0 if they overlap, as a hedged request does.
func millisBetween(earlier, later proxymsg.Call) float64 {
	if earlier.End.IsZero() {
		return 0
	}
	return millis(max(later.Start.Sub(earlier.End), 0))
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// measureAll runs the mechanism stage, which measures the service's timeouts, retries and circuit breakers. It has one
// case for each dependency and kind of fault, which fails every call to that dependency.
func (s *stage) measureAll() error {
	if err := s.checkAllCalled(); err != nil {
		return err
	}
	var round []Case
	for _, name := range s.Dependencies {
		for _, kind := range s.Kinds {
			round = append(round, Case{{CallSite{name, AnyCall, 1}, kind}})
		}
	}
	return s.runRound(round)
}

// measureCase fails a whole dependency until its circuit breaker opens, and then waits for the breaker to close.
func (s *stage) measureCase(c Case) error {
	site := c[0].CallSite
	first, err := s.harness.RunPass(c)
	if err != nil {
		return err
	}
	r, observations := newCaseResult(c, first.Log), s.observe(first.Log)
	if r.Verdict == Missed {
		s.record(r, first, observations)
		return nil
	}
	failed, opened, err := s.tripBreaker(c, first.Log.toDependency(site.Dependency))
	if err != nil {
		return err
	}
	recovered, err := s.awaitCall(site, nil)
	o := observations[site.Dependency]
	if opened {
		o.CircuitOpenedAfter = new(len(failed))
	}
	if probe, found := recovered.find(site); found && opened {
		o.RecoveredAfterMS = new(millisBetween(failed[len(failed)-1], probe))
	}
	observations[site.Dependency], r.Observed = o, &o
	s.record(r, first, observations)
	return err
}

// tripBreaker repeats a case until a pass makes no call to the dependency, and appends the failed calls to failed.
func (s *stage) tripBreaker(c Case, failed CallLog) (_ CallLog, opened bool, _ error) {
	for range s.MaxSessions - 1 {
		p, err := s.harness.RunPass(c)
		calls := p.Log.toDependency(c[0].Dependency)
		if err != nil || len(calls) == 0 {
			return failed, err == nil, err
		}
		failed = append(failed, calls...)
	}
	return failed, false, nil
}
