package metrics

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// Summary is a report's `metrics`, and what thresholds read. Its maps are never nil; a figure without samples is nil.
type Summary struct {
	Figures
	Sessions   SessionFigures               `json:"sessions"`
	Behavior   map[string]BehaviorFigures   `json:"behavior"`
	Flow       map[string]FlowFigures       `json:"flow"`
	Measure    map[string]MeasureFigures    `json:"measure"`
	Action     map[string]Figures           `json:"action"`
	Population map[string]PopulationFigures `json:"population"`
	Route      map[string]GroupFigures      `json:"route"`
	Outcome    map[string]OutcomeFigures    `json:"outcome"`
	Queue      map[string]QueueFigures      `json:"queue"`
	// Apart is auxiliary traffic, by source: see Key. No other figure includes it.
	Apart map[string]GroupFigures `json:"apart"`
}

// Figures summarize a set of attempts.
type Figures struct {
	// Count is the attempts that were sent: OK + Failed + Interrupted - Refused.
	Count       int64 `json:"count"`
	OK          int64 `json:"ok"`
	Failed      int64 `json:"failed"`
	Interrupted int64 `json:"interrupted"`
	Skipped     int64 `json:"skipped"`
	// Refused counts the failed attempts that were never sent.
	Refused int64 `json:"refused"`
	// Resent counts the attempts that the provider sent again because an idle connection had closed.
	Resent int64 `json:"resent"`
	// Waits account for the difference between Latency and Service.
	Waits Waits `json:"-"`
	// FilledIn counts the Latency samples added to correct for coordinated omission. No other count includes them.
	FilledIn int64 `json:"filled_in"`
	// ErrorRate is Failed / (OK + Failed).
	ErrorRate *float64                `json:"error_rate"`
	PerSecond float64                 `json:"per_second"`
	Errors    map[string]int64        `json:"errors"`
	Timing    map[string]Distribution `json:"timing"`
	Latency   Distribution            `json:"latency_ms"`
	Service   Distribution            `json:"service_ms"`
	Lag       Distribution            `json:"lag_ms"`
	Bytes     ByteFigures             `json:"bytes"`
	// Counter holds the providers' other counters.
	Counter map[string]CounterFigures `json:"counter"`
}

// ByteFigures count requests and replies on the wire, without TLS. They are nil if no provider counted them.
type ByteFigures struct {
	Sent              *int64   `json:"sent"`
	Received          *int64   `json:"received"`
	SentPerSecond     *float64 `json:"sent_per_second"`
	ReceivedPerSecond *float64 `json:"received_per_second"`
}

// CounterFigures describe a counter of a provider. They are nil if the provider has not reported it.
type CounterFigures struct {
	Total     *int64   `json:"total"`
	PerSecond *float64 `json:"per_second"`
}

// SessionFigures describe a set of sessions.
type SessionFigures struct {
	Started       int64 `json:"started"`
	Completed     int64 `json:"completed"`
	Failed        int64 `json:"failed"`
	Interrupted   int64 `json:"interrupted"`
	Dropped       int64 `json:"dropped"`
	Missed        int64 `json:"missed"`
	TimedOutWaits int64 `json:"timed_out_waits"`
	FailedStarts  int64 `json:"failed_starts"`
	MissedTicks   int64 `json:"missed_ticks"`
	// Clients counts the clients that completed on_start, and Ticks the background iterations that ran.
	Clients int64 `json:"clients"`
	Ticks   int64 `json:"ticks"`
	// Stuck counts the sessions that were interrupted in a wait block that no client had ever got through.
	Stuck int64 `json:"stuck"`
	// Starved counts the sessions that were interrupted while they waited for a value from a queue.
	Starved int64 `json:"starved"`
	// FailureRate is Failed divided by all sessions.
	FailureRate *float64 `json:"failure_rate"`
	// BehaviorFailureRate is the same, without the sessions that a failed action ended.
	BehaviorFailureRate *float64 `json:"behavior_failure_rate"`
	// FailingTime is the fraction of the planned client-seconds spent on failed attempts and their backoff.
	FailingTime float64 `json:"failing_time"`
	// Shortfall is the fraction of the planned client-seconds that did not run.
	Shortfall  float64          `json:"shortfall"`
	StartDelay Distribution     `json:"start_delay_ms"`
	Failures   map[string]int64 `json:"failures"`
}

// PopulationFigures describe one population.
type PopulationFigures struct {
	Figures
	Sessions SessionFigures     `json:"sessions"`
	Action   map[string]Figures `json:"action"`
}

// GroupFigures describe the traffic of one route, over all populations, or of one source of auxiliary traffic.
type GroupFigures struct {
	Figures
	Action map[string]Figures `json:"action"`
}

// OutcomeFigures describe an outcome counter. They are nil only if it has overflowed a float64.
type OutcomeFigures struct {
	Total     *float64 `json:"total"`
	PerMinute *float64 `json:"per_minute"`
}

// Summarize computes the figures, with rates over the given duration. It lists declared names even without samples.
func (set *Set) Summarize(elapsed time.Duration, names state.Declared) Summary {
	return set.summarize(elapsed, names, nil)
}

// SummarizeSent is like Summarize, but counts the actions with apart = true like any other.
func (set *Set) SummarizeSent(elapsed time.Duration, names state.Declared) Summary {
	all := new(Set)
	all.mergeNonSeries(set)
	for _, key := range set.keys() {
		series := set.series[key]
		if IsApartAction(key.Auxiliary) {
			key.Auxiliary = ""
		}
		all.Series(key).merge(series)
	}
	names.Apart = nil
	return all.Summarize(elapsed, names)
}

// summarize computes only the listed top-level sections, and the cheap ones. A nil list means all.
func (set *Set) summarize(elapsed time.Duration, names state.Declared, sections []string) Summary {
	all := set.withDeclared(names)
	z := summarizer{set: all, duration: elapsed, timings: names.Timings, counters: names.Counters}
	bySource := groupKeys(all.keys(), func(k Key) string { return k.Auxiliary })
	keys := bySource[""]
	delete(bySource, "")
	sum := Summary{Figures: z.merged(keys), Outcome: mapValues(all.outcomes, z.outcome)}
	if selects(sections, "route", "apart", "action") {
		sum.Route, sum.Action = z.routes(keys), z.actions(keys)
		sum.Apart = mapValues(bySource, z.group)
	}
	if selects(sections, "behavior", "flow", "measure") {
		sum.Behavior = mapValues(all.behaviors, (*Behavior).figures)
		sum.Measure = mapValues(all.measures, (*Measure).figures)
		sum.Flow = map[string]FlowFigures{}
		for name, b := range all.behaviors {
			sum.Flow[name] = b.flow(names.EdgesOf(name))
		}
	}
	if selects(sections, "queue") {
		sum.Queue = mapValues(all.queues, z.queue)
	}
	if selects(sections, "sessions", "population") {
		sum.Sessions, sum.Population = z.populations(keys)
	}
	return sum
}

func (z *summarizer) populations(keys []Key) (SessionFigures, map[string]PopulationFigures) {
	var sessions Sessions
	figures, byPopulation := map[string]PopulationFigures{}, groupKeys(keys, func(k Key) string { return k.Population })
	for _, name := range slices.Sorted(maps.Keys(z.set.sessions)) {
		sessions.merge(z.set.sessions[name])
		figures[name] = PopulationFigures{
			Figures:  z.merged(byPopulation[name]),
			Sessions: z.sessions(z.set.sessions[name]),
			Action:   z.actions(byPopulation[name]),
		}
	}
	return z.sessions(&sessions), figures
}

func mapValues[From, To any](m map[string]From, convert func(From) To) map[string]To {
	converted := make(map[string]To, len(m))
	for key, value := range m {
		converted[key] = convert(value)
	}
	return converted
}

// withDeclared returns a read-only view of the set, with empty entries for whatever is declared and missing. Every
// population in the view has a Sessions entry.
func (set *Set) withDeclared(names state.Declared) *Set {
	all := &Set{
		series: maps.Clone(set.series), sessions: maps.Clone(set.sessions), outcomes: maps.Clone(set.outcomes),
		behaviors: maps.Clone(set.behaviors), measures: maps.Clone(set.measures), queues: maps.Clone(set.queues),
	}
	for key := range set.series {
		if key.Auxiliary == "" {
			all.Sessions(key.Population)
		}
	}
	for population, actions := range names.Actions {
		all.Sessions(population)
		for _, action := range actions {
			if slices.Contains(names.Apart, action) {
				all.Series(Key{Population: population, Action: action, Auxiliary: ApartName(action)})
				continue
			}
			all.Series(Key{Population: population, Action: action})
			for _, route := range names.Routes {
				all.Series(Key{Population: population, Action: action, Route: route})
			}
		}
	}
	for _, name := range names.Outcomes {
		all.Outcome(name)
	}
	for _, name := range names.Behaviors {
		all.Behavior(name)
	}
	for _, name := range names.Measures {
		all.Measure(name)
	}
	for _, name := range names.Queues {
		all.Queue(name)
	}
	return all
}

func groupKeys(keys []Key, by func(Key) string) map[string][]Key {
	groups := map[string][]Key{}
	for _, key := range keys {
		groups[by(key)] = append(groups[by(key)], key)
	}
	return groups
}

type summarizer struct {
	set      *Set
	duration time.Duration
	// timings and counters are those that the providers declare, by action.
	timings, counters map[string][]string
}

func (z *summarizer) actions(keys []Key) map[string]Figures {
	return mapValues(groupKeys(keys, func(k Key) string { return k.Action }), z.merged)
}

// routes returns the figures by route. Traffic from before an apply added the routes counts under the default route.
func (z *summarizer) routes(keys []Key) map[string]GroupFigures {
	if !slices.ContainsFunc(keys, func(k Key) bool { return k.Route != "" }) {
		return map[string]GroupFigures{}
	}
	return mapValues(groupKeys(keys, Key.RouteName), z.group)
}

func (z *summarizer) group(keys []Key) GroupFigures {
	return GroupFigures{z.merged(keys), z.actions(keys)}
}

func (z *summarizer) outcome(total *float64) OutcomeFigures {
	return OutcomeFigures{Total: finite(*total), PerMinute: finite(z.rate(*total, time.Minute))}
}

// merged merges the series' histograms before it computes percentiles, since percentiles cannot be averaged.
func (z *summarizer) merged(keys []Key) Figures {
	var s Series
	for _, key := range keys {
		s.merge(z.set.series[key])
		for _, name := range z.timings[key.Action] {
			s.Timing(name)
		}
	}
	f := z.figures(&s)
	for _, key := range keys {
		for _, name := range z.counters[key.Action] {
			f.Counter[name] = z.counter(s.counters[name])
		}
	}
	sent, received := f.Counter[BytesSent], f.Counter[BytesReceived]
	f.Bytes = ByteFigures{sent.Total, received.Total, sent.PerSecond, received.PerSecond}
	delete(f.Counter, BytesSent)
	delete(f.Counter, BytesReceived)
	return f
}

func (z *summarizer) counter(total *int64) CounterFigures {
	if total == nil {
		return CounterFigures{}
	}
	return CounterFigures{Total: total, PerSecond: new(z.rate(float64(*total), time.Second))}
}

// resendTiming is the timing that a provider reports for each attempt that it sent again.
const resendTiming = "resend"

// rateDigits is the precision of rates. They are rounded only once, so that all outputs agree.
const rateDigits = 6

// rate returns n per unit of time, or 0 if no time has passed.
func (z *summarizer) rate(n float64, unit time.Duration) float64 {
	if z.duration <= 0 {
		return 0
	}
	return roundToDigits(n*unit.Seconds()/z.duration.Seconds(), rateDigits)
}

func (z *summarizer) figures(s *Series) Figures {
	f := Figures{
		Count: s.Count(), OK: s.OK, Failed: s.Failed, Interrupted: s.Interrupted, Skipped: s.Skipped,
		Refused: s.Refused, Waits: s.Waits,
		FilledIn:  max(s.Latency.count-s.Count(), 0),
		PerSecond: z.rate(float64(s.Count()), time.Second),
		Errors:    s.errors.counts(),
		Timing:    map[string]Distribution{},
		Counter:   mapValues(s.counters, z.counter),
		Latency:   s.Latency.Distribution(), Service: s.Service.Distribution(), Lag: s.Lag.Distribution(),
	}
	if ended := s.OK + s.Failed; ended > 0 {
		f.ErrorRate = new(float64(s.Failed) / float64(ended))
	}
	for name, h := range s.timings {
		f.Timing[name+"_ms"] = h.Distribution()
		if name == resendTiming {
			f.Resent = h.count
		}
	}
	return f
}

func (z *summarizer) sessions(s *Sessions) SessionFigures {
	f := SessionFigures{
		Started: s.Started, Completed: s.Completed, Failed: s.Failed, Interrupted: s.Interrupted,
		Dropped: s.Dropped, Missed: s.Missed, TimedOutWaits: s.TimedOutWaits,
		FailedStarts: s.FailedStarts, MissedTicks: s.MissedTicks, Clients: s.Clients, Ticks: s.Ticks, Stuck: s.Stuck,
		Starved: s.Starved, StartDelay: s.StartDelay.Distribution(), Failures: s.failures.counts(),
	}
	if s.Wanted > 0 {
		f.Shortfall = s.Denied / s.Wanted
		f.FailingTime = min(s.Failing/s.Wanted, 1) // a failure may last into the drain
	}
	// Within a window of a run, more sessions may end than start.
	if all := max(s.Started, s.Completed+s.Failed+s.Interrupted); all > 0 {
		f.FailureRate = new(float64(s.Failed) / float64(all))
		f.BehaviorFailureRate = new(float64(max(s.Failed-s.failedByActions(), 0)) / float64(all))
	}
	return f
}

// finite returns nil for infinity and NaN, which JSON cannot represent.
func finite(v float64) *float64 {
	if math.IsInf(v, 0) || math.IsNaN(v) {
		return nil
	}
	return &v
}
