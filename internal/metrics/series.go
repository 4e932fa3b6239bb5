package metrics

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

// Series is the record of one action in one population.
type Series struct {
	OK, Failed, Interrupted, Skipped int64
	// Unanswered counts those of Failed that got no answer at all.
	Unanswered int64
	// Latency runs from when an action was due, and Service from when it was
	// sent. Lag is simload's own lateness.
	Latency, Service, Lag Histogram

	errors  causes
	timings map[string]*Histogram
}

// Count returns the number of attempts.
func (s *Series) Count() int64 { return s.OK + s.Failed + s.Interrupted }

// Error counts an error under its kind, keeping the kind's first message as a
// sample. Kinds after the first 32 count as OtherKind. It leaves Failed alone.
func (s *Series) Error(kind, message string) { s.errors.add(kind, message, 1) }

// Quotes reports whether Error would throw a message of this kind away, having
// a sample already, so that the caller need not prepare one.
func (s *Series) Quotes(kind string) bool { return s.errors.quotes(kind) }

// Timing returns the histogram of one of the provider's own timings, named
// without a unit: "first_byte".
func (s *Series) Timing(name string) *Histogram { return entry(&s.timings, name) }

func (s *Series) mergeCounts(other *Series) {
	s.OK += other.OK
	s.Failed += other.Failed
	s.Interrupted += other.Interrupted
	s.Skipped += other.Skipped
	s.Unanswered += other.Unanswered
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
	return s.Count()|s.Skipped|s.Unanswered|s.Latency.count|s.Service.count|s.Lag.count == 0 && len(s.errors) == 0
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
	// Wanted is the client-seconds that a closed population asked for, and
	// Denied the part of them that it did not get.
	Wanted, Denied float64
	// StartDelay runs from when a session was due to when it began.
	StartDelay Histogram

	failures causes
}

// Failure counts a reason why a session failed. Reasons after the first 32
// count as OtherKind. It leaves Failed alone.
func (s *Sessions) Failure(reason string) { s.failures.add(reason, "", 1) }

// counters is in the order of the stored form, so it may only be appended to.
func (s *Sessions) counters() []*int64 {
	return []*int64{
		&s.Started, &s.Completed, &s.Failed, &s.Interrupted, &s.Dropped, &s.Missed,
		&s.TimedOutWaits, &s.FailedStarts, &s.MissedTicks,
	}
}

func (s *Sessions) merge(other *Sessions) {
	theirs := other.counters()
	for i, n := range s.counters() {
		*n += *theirs[i]
	}
	s.Wanted += other.Wanted
	s.Denied += other.Denied
	s.StartDelay.Merge(&other.StartDelay)
	s.failures.merge(other.failures)
}

func (s *Sessions) empty() bool {
	for _, n := range s.counters() {
		if *n != 0 {
			return false
		}
	}
	return s.Wanted == 0 && s.Denied == 0 && s.StartDelay.count == 0 && len(s.failures) == 0
}

func (s *Sessions) reset() {
	s.StartDelay.reset()
	*s = Sessions{StartDelay: s.StartDelay}
}
