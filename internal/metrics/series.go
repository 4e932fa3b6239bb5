package metrics

import (
	"cmp"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/state"
)

// Key names a series. Nothing that varies by request, such as a URL, is in it.
type Key struct {
	Population, Action string
	// Route is the route that the client was sent down. It is empty in a
	// simulation without routes.
	Route string
	// Apart names the owner of traffic that is not part of the load, such as
	// "client.oauth". Such a series has no Population, and is in no total.
	Apart string
}

// RouteName is the route under which a summary counts the series.
func (k Key) RouteName() string { return cmp.Or(k.Route, state.DefaultRoute) }

// Series is the record of one action in one population.
type Series struct {
	OK, Failed, Interrupted, Skipped int64
	// Unanswered counts those of Failed that got no answer at all.
	Unanswered int64
	// Refused counts those of Failed that were never sent.
	Refused int64
	Waits   Waits
	// Latency runs from when an action was due, and Service from when it was
	// sent. Lag is simload's own lateness.
	Latency, Service, Lag Histogram

	errors  causes
	timings map[string]*Histogram
}

// Waits are the seconds for which attempts waited to be sent, by what they waited for.
type Waits struct {
	Connection float64 `cbor:"1,keyasint,omitempty"`
	// Limit is the wait behind max_per_second, and Item that for an item of a pool.
	Limit float64 `cbor:"2,keyasint,omitempty"`
	Item  float64 `cbor:"3,keyasint,omitempty"`
}

// Count returns the number of attempts that were sent.
func (s *Series) Count() int64 { return s.OK + s.Failed + s.Interrupted - s.Refused }

// RecordError counts an error under its kind, keeping the kind's first message as a
// sample. Kinds after the first 32 count as OtherKind. It leaves Failed alone.
func (s *Series) RecordError(kind, message string) { s.errors.add(kind, message, 1) }

// HasErrorMessage reports whether Error would throw a message of this kind away, having
// a sample already, so that the caller need not prepare one.
func (s *Series) HasErrorMessage(kind string) bool { return s.errors.quotes(kind) }

// Timing returns the histogram of one of the provider's own timings, named
// without a unit: "first_byte".
func (s *Series) Timing(name string) *Histogram { return entry(&s.timings, name) }

func (s *Series) mergeCounts(other *Series) {
	s.OK += other.OK
	s.Failed += other.Failed
	s.Interrupted += other.Interrupted
	s.Skipped += other.Skipped
	s.Unanswered += other.Unanswered
	s.Refused += other.Refused
	s.Waits.Connection += other.Waits.Connection
	s.Waits.Limit += other.Waits.Limit
	s.Waits.Item += other.Waits.Item
	s.errors.merge(other.errors)
}

func (s *Series) merge(other *Series) {
	s.mergeCounts(other)
	s.Latency.Merge(&other.Latency)
	s.Service.Merge(&other.Service)
	s.Lag.Merge(&other.Lag)
	for name, h := range other.timings {
		if h.count > 0 {
			s.Timing(name).Merge(h)
		}
	}
}

func (s *Series) empty() bool {
	for _, h := range s.timings {
		if h.count > 0 {
			return false
		}
	}
	counts := s.Count() | s.Refused | s.Skipped | s.Unanswered | s.Latency.count | s.Service.count | s.Lag.count
	return counts == 0 && len(s.errors) == 0 && s.Waits == Waits{}
}

func (s *Series) reset() {
	s.Latency.reset()
	s.Service.reset()
	s.Lag.reset()
	for _, h := range s.timings {
		h.reset()
	}
	*s = Series{Latency: s.Latency, Service: s.Service, Lag: s.Lag, timings: s.timings}
}

// Sessions is the record of one population's sessions.
type Sessions struct {
	Started, Completed, Failed, Interrupted, Dropped, Missed, TimedOutWaits int64
	// FailedStarts counts clients whose on_start failed, and MissedTicks the
	// turns of a background that did not run.
	FailedStarts, MissedTicks int64
	// Clients counts those that came through on_start, and Ticks the turns of a background that ran.
	Clients, Ticks int64
	// Stuck counts those of Interrupted that were in a wait which no client had got past.
	Stuck int64
	// Failing is the client-seconds that a closed population spent on failed attempts and the pauses after them.
	Failing float64
	// Wanted is the client-seconds that a closed population asked for, and
	// Denied the part of them that it did not get.
	Wanted, Denied float64
	// StartDelay runs from when a session was due to when it began.
	StartDelay Histogram

	failures causes
}

// RecordFailure counts a reason why a session failed. Reasons after the first 32
// count as OtherKind. It leaves Failed alone.
func (s *Sessions) RecordFailure(reason string) { s.failures.add(reason, "", 1) }

// ActionFailed returns the reason for which a failed action ends a session.
func ActionFailed(action string) string { return "action." + action + " failed" }

var actionFailure = regexp.MustCompile(`^(on_start: )?action\.\S+ failed$`)

func (s *Sessions) failedByActions() (sum int64) {
	for reason, c := range s.failures {
		if actionFailure.MatchString(reason) {
			sum += c.Count
		}
	}
	return sum
}

// counters is in the order of the stored form, so it may only be appended to.
func (s *Sessions) counters() []*int64 {
	return []*int64{
		&s.Started, &s.Completed, &s.Failed, &s.Interrupted, &s.Dropped, &s.Missed,
		&s.TimedOutWaits, &s.FailedStarts, &s.MissedTicks, &s.Clients, &s.Ticks, &s.Stuck,
	}
}

func (s *Sessions) merge(other *Sessions) {
	theirs := other.counters()
	for i, n := range s.counters() {
		*n += *theirs[i]
	}
	s.Wanted += other.Wanted
	s.Denied += other.Denied
	s.Failing += other.Failing
	s.StartDelay.Merge(&other.StartDelay)
	s.failures.merge(other.failures)
}

func (s *Sessions) empty() bool {
	for _, n := range s.counters() {
		if *n != 0 {
			return false
		}
	}
	return s.Wanted == 0 && s.Denied == 0 && s.Failing == 0 && s.StartDelay.count == 0 && len(s.failures) == 0
}

func (s *Sessions) reset() {
	s.StartDelay.reset()
	*s = Sessions{StartDelay: s.StartDelay}
}

// These bounds keep memory flat whatever a target or a configuration says.
const (
	maxKinds        = 32
	maxKindBytes    = 200
	maxMessageBytes = 500
)

// OtherKind counts the errors, or reasons, that came after the first 32 kinds.
const OtherKind = "other"

// causes counts why things failed, by kind.
type causes map[string]*cause

type cause struct {
	Count int64 `cbor:"1,keyasint"`
	// Message is the first one seen.
	Message string `cbor:"2,keyasint,omitempty"`
}

func (c *causes) add(kind, message string, n int64) {
	entry := (*c)[kind]
	if entry == nil {
		entry = c.admit(clip(kind, maxKindBytes))
	}
	entry.Count += n
	if entry.Message == "" {
		entry.Message = clip(message, maxMessageBytes)
	}
}

func (c *causes) admit(kind string) *cause {
	if *c == nil {
		*c = causes{}
	}
	if (*c)[kind] == nil && c.full() {
		kind = OtherKind
	}
	if (*c)[kind] == nil {
		(*c)[kind] = new(cause)
	}
	return (*c)[kind]
}

func (c causes) full() bool {
	named := len(c)
	if c[OtherKind] != nil {
		named--
	}
	return named >= maxKinds
}

func (c causes) quotes(kind string) bool {
	entry := c[kind]
	if entry == nil {
		entry = c[clip(kind, maxKindBytes)]
	}
	if entry == nil && c.full() {
		entry = c[OtherKind]
	}
	return entry != nil && entry.Message != ""
}

// merge gives the room that is left to the most frequent kinds.
func (c *causes) merge(other causes) {
	if len(other) == 0 {
		return
	}
	kinds := slices.SortedFunc(maps.Keys(other), func(a, b string) int {
		return cmp.Or(cmp.Compare(other[b].Count, other[a].Count), cmp.Compare(a, b))
	})
	for _, kind := range kinds {
		c.add(kind, other[kind].Message, other[kind].Count)
	}
}

func (c causes) counts() map[string]int64 {
	counts := make(map[string]int64, len(c))
	for kind, entry := range c {
		counts[kind] = entry.Count
	}
	return counts
}

// clip returns valid UTF-8 of at most limit bytes. It is a copy, since s may be
// a small part of a large reply.
func clip(s string, limit int) string {
	const more = "…"
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return strings.Clone(s)
	}
	return strings.ToValidUTF8(s[:limit-len(more)], "") + more
}

// EachError yields the count of every kind of error, in no order.
func (s *Series) EachError() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for kind, c := range s.errors {
			if !yield(kind, c.Count) {
				return
			}
		}
	}
}
