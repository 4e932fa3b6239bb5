// Package sampler picks out, on a worker, the attempts that may become exemplars, and masks those that do.
package sampler

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/cacheline"
	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/metrics/resolution"
)

// Selector follows the attempts of one action on one worker. It passes on every attempt that exemplar.Choose could keep
// of the whole run, and few others: the number grows with the logarithm of the run's length, but for the latest errors.
type Selector struct {
	// floor is the latency that an attempt must exceed to be among the slowest of the stretch that ends at stretchEnd.
	floor, stretchEnd time.Duration

	// inStretch and inRun are the slowest, slowest first.
	inStretch, inRun []*Candidate
	// These are the slowest attempt and the first failure of the stretch that are in a sampled trace.
	slowestSampled, failedSampled *Candidate
	failures                      map[string]*failuresOfKind
	// earlier are the candidates of earlier stretches that have not been taken.
	earlier []*Candidate
}

type failuresOfKind struct{ firstInStretch, latest *Candidate }

// Wants reports whether Add may keep an attempt that did not fail. at is on the run's clock.
func (s *Selector) Wants(at, latency time.Duration, sampled bool) bool {
	return latency > s.floor || at >= s.stretchEnd ||
		sampled && (s.slowestSampled == nil || latency > s.slowestSampled.Latency) ||
		len(s.inRun) < exemplar.SlowestInRun || latency > s.inRun[len(s.inRun)-1].Latency
}

// Add offers an attempt. Attempts must come in the order in which they ended.
func (s *Selector) Add(c *Candidate) {
	if c.Ended >= s.stretchEnd {
		s.beginStretch(c.Ended)
	}
	if c.Error != "" {
		s.addFailure(c)
	}
	if c.Latency == 0 {
		return
	}
	s.inStretch = insert(s.inStretch, c, exemplar.SlowestInStretch)
	s.inRun = insert(s.inRun, c, exemplar.SlowestInRun)
	if len(s.inStretch) == exemplar.SlowestInStretch {
		s.floor = s.inStretch[len(s.inStretch)-1].Latency
	}
	if c.Sampled && (s.slowestSampled == nil || c.Latency > s.slowestSampled.Latency) {
		s.slowestSampled = c
	}
}

func insert(slowest []*Candidate, c *Candidate, limit int) []*Candidate {
	i := len(slowest)
	for i > 0 && slowest[i-1].Latency < c.Latency {
		i--
	}
	if i == limit {
		return slowest
	}
	return slices.Insert(slowest[:min(len(slowest), limit-1)], i, c)
}

func (s *Selector) addFailure(c *Candidate) {
	kind := s.failures[c.Error]
	if kind == nil {
		if len(s.failures) == exemplar.MaxKinds {
			return
		}
		kind = new(failuresOfKind)
		s.failures[c.Error] = kind
	}
	kind.firstInStretch, kind.latest = cmp.Or(kind.firstInStretch, c), c
	if c.Sampled {
		s.failedSampled = cmp.Or(s.failedSampled, c)
	}
}

func (s *Selector) beginStretch(at time.Duration) {
	s.earlier = slices.DeleteFunc(s.appendOfStretch(s.earlier), func(c *Candidate) bool { return c == nil || c.taken })
	width := resolution.For(at)
	s.floor, s.stretchEnd = 0, at.Truncate(width)+width
	s.inStretch, s.slowestSampled, s.failedSampled = s.inStretch[:0], nil, nil
	for _, kind := range s.failures {
		kind.firstInStretch = nil
	}
}

// appendOfStretch appends the candidates of the current stretch, some of which are nil.
func (s *Selector) appendOfStretch(all []*Candidate) []*Candidate {
	all = append(append(all, s.inStretch...), s.slowestSampled, s.failedSampled)
	for _, kind := range s.failures {
		all = append(all, kind.firstInStretch)
	}
	return all
}

// take appends the candidates that are new since the last take.
func (s *Selector) take(taken []Candidate) []Candidate {
	all := append(s.appendOfStretch(s.earlier), s.inRun...)
	for _, kind := range s.failures {
		all = append(all, kind.latest)
	}
	s.earlier = nil
	all = slices.DeleteFunc(all, func(c *Candidate) bool { return c == nil })
	slices.SortFunc(all, func(a, b *Candidate) int { return cmp.Compare(a.Call, b.Call) })
	for _, c := range all {
		if !c.taken {
			taken = append(taken, *c)
			*c = Candidate{Exemplar: exemplar.Exemplar{Latency: c.Latency}, taken: true}
		}
	}
	return taken
}

// Set holds the selectors of one worker's part of a run. The zero Set is ready to use.
type Set struct {
	byKey map[key]*Selector
	// all is in the order of creation, so that Take gives the same each time.
	all []*Selector
}

type key struct {
	action string
	apart  bool
}

// Selector returns an action's selector, which stays valid. Attempts that are in no total have one of their own.
func (set *Set) Selector(action string, apart bool) *Selector {
	s := set.byKey[key{action, apart}]
	if s == nil {
		if set.byKey == nil {
			set.byKey = map[key]*Selector{}
		}
		s = cacheline.New[Selector]()
		s.failures = map[string]*failuresOfKind{}
		set.byKey[key{action, apart}], set.all = s, append(set.all, s)
	}
	return s
}

// Take appends the candidates that are new since the last Take.
func (set *Set) Take(taken []Candidate) []Candidate {
	for _, s := range set.all {
		taken = s.take(taken)
	}
	return taken
}

// Forget makes the selectors begin again, so that earlier attempts keep no later one out.
func (set *Set) Forget() {
	for _, s := range set.all {
		*s = Selector{failures: map[string]*failuresOfKind{}}
	}
}
