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

// Key identifies a series. It has nothing that varies by request, such as a URL.
type Key struct {
	Population, Action string
	// Route is the client's route. It is empty in a simulation without routes.
	Route string
	// Auxiliary names the source of traffic that is not part of the load: a shared client ("client.oauth"), a probe or a
	// pool's checks. Such a series has no Population, and is excluded from totals.
	Auxiliary string
}

// RouteName returns the route under which a Summary lists the series.
func (k Key) RouteName() string { return cmp.Or(k.Route, state.DefaultRoute) }

// Series holds the metrics of one action in one population.
type Series struct {
	OK, Failed, Interrupted, Skipped int64
	// Unanswered counts the failed attempts that got no response.
	Unanswered int64
	// Refused counts the failed attempts that were never sent.
	Refused int64
	Waits   Waits
	// Latency runs from when an action was due, and Service (time) from when it was sent. Lag is simload's own lateness.
	Latency, Service, Lag Histogram

	errors  causes
	timings map[string]*Histogram
}

// Waits are the total seconds for which attempts waited to be sent, by cause.
type Waits struct {
	Connection float64 `cbor:"1,keyasint,omitempty"`
	// Limit is the wait for max_per_second, and Item the wait for a pool item.
	Limit float64 `cbor:"2,keyasint,omitempty"`
	Item  float64 `cbor:"3,keyasint,omitempty"`
}

// Count returns the number of attempts that were sent.
func (s *Series) Count() int64 { return s.OK + s.Failed + s.Interrupted - s.Refused }

// RecordError counts an error under its kind, and keeps the kind's first message. It does not change Failed.
func (s *Series) RecordError(kind, message string) { s.errors.add(kind, message, 1) }

// HasErrorMessage reports whether RecordError would discard a message of this kind, so that it need not be built.
func (s *Series) HasErrorMessage(kind string) bool { return s.errors.hasMessage(kind) }

// Timing returns the histogram of a timing that the provider reports. The name has no unit, as in "first_byte".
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

func (s *Series) isEmpty() bool {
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

// Sessions holds the metrics of one population's sessions.
type Sessions struct {
	Started, Completed, Failed, Interrupted, Dropped, Missed, TimedOutWaits int64
	// FailedStarts counts the clients whose on_start failed, and MissedTicks the background iterations that did not run.
	FailedStarts, MissedTicks int64
	// Clients counts the clients that completed on_start, and Ticks the background iterations that ran.
	Clients, Ticks int64
	// Stuck counts the sessions that were interrupted in a wait block that no client had ever got through.
	Stuck int64
	// Failing is the client-seconds that a closed population spent on failed attempts and their backoff.
	Failing float64
	// Wanted is the client-seconds that a closed population should have run, and Denied the part that did not run.
	Wanted, Denied float64
	// StartDelay is the time from when a session was due to when it began.
	StartDelay Histogram

	failures causes
}

// RecordFailure counts a reason why a session failed. It does not change Failed.
func (s *Sessions) RecordFailure(reason string) { s.failures.add(reason, "", 1) }

// ActionFailed returns the failure reason of a session that a failed action ended.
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

// counters returns the fields in their stored order, so new ones must go at the end.
func (s *Sessions) counters() []*int64 {
	return []*int64{
		&s.Started, &s.Completed, &s.Failed, &s.Interrupted, &s.Dropped, &s.Missed,
		&s.TimedOutWaits, &s.FailedStarts, &s.MissedTicks, &s.Clients, &s.Ticks, &s.Stuck,
	}
}

func (s *Sessions) merge(other *Sessions) {
	otherCounters := other.counters()
	for i, n := range s.counters() {
		*n += *otherCounters[i]
	}
	s.Wanted += other.Wanted
	s.Denied += other.Denied
	s.Failing += other.Failing
	s.StartDelay.Merge(&other.StartDelay)
	s.failures.merge(other.failures)
}

func (s *Sessions) isEmpty() bool {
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

// These limits bound memory use, whatever errors a target or a configuration produces.
const (
	maxKinds        = 32
	maxKindBytes    = 200
	maxMessageBytes = 500
)

// OtherKind is the kind under which errors, or failure reasons, are counted once there are 32 other kinds.
const OtherKind = "other"

// causes counts errors or failure reasons, by kind.
type causes map[string]*cause

type cause struct {
	Count int64 `cbor:"1,keyasint"`
	// Message is the first message seen with this kind.
	Message string `cbor:"2,keyasint,omitempty"`
}

func (c *causes) add(kind, message string, n int64) {
	entry := (*c)[kind]
	if entry == nil {
		entry = c.entryFor(truncate(kind, maxKindBytes))
	}
	entry.Count += n
	if entry.Message == "" {
		entry.Message = truncate(message, maxMessageBytes)
	}
}

func (c *causes) entryFor(kind string) *cause {
	if (*c)[kind] == nil && c.isFull() {
		kind = OtherKind
	}
	return entry((*map[string]*cause)(c), kind)
}

func (c causes) isFull() bool {
	named := len(c)
	if c[OtherKind] != nil {
		named--
	}
	return named >= maxKinds
}

func (c causes) hasMessage(kind string) bool {
	entry := c[kind]
	if entry == nil {
		entry = c[truncate(kind, maxKindBytes)]
	}
	if entry == nil && c.isFull() {
		entry = c[OtherKind]
	}
	return entry != nil && entry.Message != ""
}

// merge adds the most frequent kinds first, so that the rare ones overflow into OtherKind.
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
	return mapValues(c, func(entry *cause) int64 { return entry.Count })
}

// truncate returns valid UTF-8 of at most limit bytes. It copies s, which may be a small part of a large response.
func truncate(s string, limit int) string {
	const ellipsis = "…"
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return strings.Clone(s)
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}

// EachError yields the count of every kind of error, in no particular order.
func (s *Series) EachError() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for kind, c := range s.errors {
			if !yield(kind, c.Count) {
				return
			}
		}
	}
}
