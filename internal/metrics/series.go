package metrics

import (
	"cmp"
	"iter"
	"maps"
	"regexp"
	"strings"

	"github.com/simload/simload/internal/state"
)

// Key identifies a series. It has nothing that varies by request, such as a URL.
type Key struct {
	Population, Action string
	// Route is the client's route. It is empty in a simulation without routes.
	Route string
	// Auxiliary names the source of traffic that is excluded from totals: a shared client ("client.oauth"), a probe, a
	// pool's checks, or an action with apart = true ("action.sign"). Only the last has a Population and a Route.
	Auxiliary string
}

const apartPrefix = "action."

// ApartName returns the name in metrics.apart of an action with apart = true.
func ApartName(action string) string { return apartPrefix + action }

// IsApartAction reports whether a name in metrics.apart is that of an action with apart = true.
func IsApartAction(name string) bool { return strings.HasPrefix(name, apartPrefix) }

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
	// counters has an entry for each counter that a provider has reported, even as 0.
	counters map[string]*int64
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

// Timing returns the histogram of a timing that the provider reports. The name has no unit, as in "first_byte".
func (s *Series) Timing(name string) *Histogram { return entry(&s.timings, name) }

// The counters that make up metrics.bytes.
const (
	BytesSent     = "bytes_sent"
	BytesReceived = "bytes_received"
)

// Counter returns a counter that the provider reports, for the caller to add to.
func (s *Series) Counter(name string) *int64 { return entry(&s.counters, name) }

// EachCounter yields every counter that the provider has reported, in no particular order.
func (s *Series) EachCounter() iter.Seq2[string, *int64] { return maps.All(s.counters) }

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
	for name, n := range other.counters {
		*s.Counter(name) += *n
	}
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
	for _, n := range s.counters {
		if *n != 0 {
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
	for _, n := range s.counters {
		*n = 0
	}
	*s = Series{Latency: s.Latency, Service: s.Service, Lag: s.Lag, timings: s.timings, counters: s.counters}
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
	// Starved counts the sessions that were interrupted while they waited for a value from a queue.
	Starved int64
	// Failing is the client-seconds that a closed population spent on failed attempts and their backoff.
	Failing float64
	// Wanted is the client-seconds that a closed population should have run, and Denied the part that did not run.
	Wanted, Denied float64
	// StartDelay is the time from when a session was due to when it began.
	StartDelay Histogram
	Open       OpenLoad

	failures causes
}

// RecordFailure counts a reason why a session failed. It does not change Failed.
func (s *Sessions) RecordFailure(reason string) { s.failures.add(reason, "", 1) }

// ActionFailed returns the failure reason of a session that a failed action ended.
func ActionFailed(action string) string { return "action." + action + " failed" }

// An action's name has a space only within quotes, as in shop["north america"].login.
var actionFailure = regexp.MustCompile(`^(on_start: )?action\.(\S|"(\\.|[^"\\])*")+ failed$`)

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
		&s.TimedOutWaits, &s.FailedStarts, &s.MissedTicks, &s.Clients, &s.Ticks, &s.Stuck, &s.Starved,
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
	s.Open.merge(other.Open)
	s.StartDelay.Merge(&other.StartDelay)
	s.failures.merge(other.failures)
}

func (s *Sessions) isEmpty() bool {
	for _, n := range s.counters() {
		if *n != 0 {
			return false
		}
	}
	return s.Wanted == 0 && s.Denied == 0 && s.Failing == 0 && s.StartDelay.count == 0 && len(s.failures) == 0 &&
		s.Open == OpenLoad{}
}

func (s *Sessions) reset() {
	s.StartDelay.reset()
	*s = Sessions{StartDelay: s.StartDelay}
}
