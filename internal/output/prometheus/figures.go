package prometheus

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// mostKinds bounds the kinds of error of one series, as a report does.
const mostKinds = 32

var bounds = [...]time.Duration{
	500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
}

// histogram keeps only the buckets that are exported, so that a series takes little room.
type histogram struct {
	count   uint64
	seconds float64
	buckets [len(bounds)]uint64
}

func (h *histogram) add(from *metrics.Histogram) {
	h.count += uint64(from.Count())
	h.seconds += from.SumSeconds()
	from.AddToBuckets(bounds[:], h.buckets[:])
}

type series struct {
	ok, failed, interrupted, skipped int64
	refused                          int64
	errors                           map[string]int64
	latency, service                 histogram
}

func (s *series) add(from *metrics.Series) {
	s.ok += from.OK
	s.failed += from.Failed
	s.interrupted += from.Interrupted
	s.refused += from.Refused
	s.skipped += from.Skipped
	s.latency.add(&from.Latency)
	s.service.add(&from.Service)
	for kind, n := range from.EachError() {
		kind = termfmt.Safe(kind)
		if _, known := s.errors[kind]; !known && len(s.errors) >= mostKinds {
			kind = metrics.OtherKind
		}
		s.errors[kind] += n
	}
}

type sessions struct{ started, completed, failed, interrupted, dropped, missed int64 }

func (s sessions) plus(from *metrics.Sessions) sessions {
	return sessions{
		s.started + from.Started, s.completed + from.Completed, s.failed + from.Failed,
		s.interrupted + from.Interrupted, s.dropped + from.Dropped, s.missed + from.Missed,
	}
}

// simulation is what this agent has counted, over all of a simulation's runs. Outcomes and kinds of
// error can be any text, and Prometheus's format lets control characters through, so they are kept escaped.
type simulation struct {
	series   map[metrics.Key]*series
	sessions map[string]sessions
	outcomes map[string]float64
	lag      histogram
	// levels are by population, as of the sample that came at heard.
	levels map[string]state.Level
	heard  time.Time
}

func newSimulation() *simulation {
	return &simulation{series: map[metrics.Key]*series{}, sessions: map[string]sessions{}, outcomes: map[string]float64{}}
}

func (s *simulation) add(sample metrics.Sample) {
	s.levels, s.heard = maps.Clone(sample.Populations), time.Now()
	if sample.Stage == state.StageDone {
		s.levels = nil
	}
	for key, from := range sample.Metrics.EachSeries() {
		if key.Apart != "" {
			continue
		}
		if s.series[key] == nil {
			s.series[key] = &series{errors: map[string]int64{}}
		}
		s.series[key].add(from)
		s.lag.add(&from.Lag)
	}
	for population, from := range sample.Metrics.EachSessions() {
		s.sessions[population] = s.sessions[population].plus(from)
	}
	for name, n := range sample.Metrics.EachOutcome() {
		s.outcomes[termfmt.Safe(name)] += *n
	}
}

// keep forgets what a new run no longer names, or labels would grow with every edit.
func (s *simulation) keep(names state.Declared) {
	maps.DeleteFunc(s.series, func(key metrics.Key, _ *series) bool {
		return !slices.Contains(names.Actions[key.Population], key.Action) || key.Route != "" && !slices.Contains(names.Routes, key.Route)
	})
	maps.DeleteFunc(s.sessions, func(population string, _ sessions) bool {
		_, named := names.Actions[population]
		return !named
	})
	maps.DeleteFunc(s.outcomes, func(label string, _ float64) bool {
		return !slices.ContainsFunc(names.Outcomes, func(name string) bool { return termfmt.Safe(name) == label })
	})
}
