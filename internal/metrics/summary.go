package metrics

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// Summary is the `metrics` of a report, and what thresholds read. Its maps are
// never nil, and a figure with no samples is.
type Summary struct {
	Figures
	Sessions   SessionFigures               `json:"sessions"`
	Behavior   map[string]BehaviorFigures   `json:"behavior"`
	Flow       map[string]FlowFigures       `json:"flow"`
	Measure    map[string]MeasureFigures    `json:"measure"`
	Action     map[string]Figures           `json:"action"`
	Population map[string]PopulationFigures `json:"population"`
	Route      map[string]RouteFigures      `json:"route"`
	Outcome    map[string]OutcomeFigures    `json:"outcome"`
	// Apart is traffic that is not part of the load, and is in no other figure.
	Apart map[string]ApartFigures `json:"apart"`
}

// Figures describe a set of attempts.
type Figures struct {
	// Count is the attempts that were sent: OK + Failed + Interrupted - Refused.
	Count       int64 `json:"count"`
	OK          int64 `json:"ok"`
	Failed      int64 `json:"failed"`
	Interrupted int64 `json:"interrupted"`
	Skipped     int64 `json:"skipped"`
	// Refused counts those of Failed that were never sent.
	Refused int64 `json:"refused"`
	// Resent counts the attempts in which the provider sent a request again, as its idle connection had closed.
	Resent int64 `json:"resent"`
	// Waits explain a latency above the service time.
	Waits Waits `json:"-"`
	// FilledIn counts the samples of Latency that stand for the attempts that
	// paced clients missed. They are in no other count.
	FilledIn int64 `json:"filled_in"`
	// ErrorRate is Failed over OK + Failed.
	ErrorRate *float64                `json:"error_rate"`
	PerSecond float64                 `json:"per_second"`
	Errors    map[string]int64        `json:"errors"`
	Timing    map[string]Distribution `json:"timing"`
	Latency   Distribution            `json:"latency_ms"`
	Service   Distribution            `json:"service_ms"`
	Lag       Distribution            `json:"lag_ms"`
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
	// Clients came through on_start, and Ticks are the turns of backgrounds that ran.
	Clients int64 `json:"clients"`
	Ticks   int64 `json:"ticks"`
	// Stuck counts those of Interrupted that were in a wait which no client had got past.
	Stuck int64 `json:"stuck"`
	// FailureRate is Failed over all sessions.
	FailureRate *float64 `json:"failure_rate"`
	// BehaviorFailureRate is the same, without the sessions that a failed action ended.
	BehaviorFailureRate *float64 `json:"behavior_failure_rate"`
	// FailingTime is the share of wanted client-time that went to failed attempts and the pauses after them.
	FailingTime float64 `json:"failing_time"`
	// Shortfall is the share of wanted client-time that was denied.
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

// RouteFigures describe the clients that went down one route, over all populations.
type RouteFigures struct {
	Figures
	Action map[string]Figures `json:"action"`
}

// ApartFigures describe the traffic of one owner that is counted apart.
type ApartFigures struct {
	Figures
	Action map[string]Figures `json:"action"`
}

// OutcomeFigures describe a business counter. They are nil only if it has
// outgrown a float64.
type OutcomeFigures struct {
	Total     *float64 `json:"total"`
	PerMinute *float64 `json:"per_minute"`
}

// Summarize returns the figures of t, with rates taken over the given time.
// What names declares is listed even if it never ran.
func (t *Set) Summarize(over time.Duration, names state.Declared) Summary {
	return t.summarize(over, names, nil)
}

// summarize leaves out the costly sections that are not listed, unless the list is nil.
func (t *Set) summarize(over time.Duration, names state.Declared, sections []string) Summary {
	z := summarizer{over: over, timings: names.Timings}
	all := t.padded(names)
	byOwner := group(all.keys(), func(k Key) string { return k.Apart })
	keys := byOwner[""]
	delete(byOwner, "")
	sum := Summary{Figures: z.merged(all, keys), Outcome: describe(all.outcomes, z.outcome)}
	if among(sections, "route", "apart", "action") {
		sum.Route, sum.Action = z.routes(all, keys), z.actions(all, keys)
		sum.Apart = describe(byOwner, func(keys []Key) ApartFigures { return ApartFigures{z.merged(all, keys), z.actions(all, keys)} })
	}
	if among(sections, "behavior", "flow", "measure") {
		sum.Behavior, sum.Measure = describe(all.behaviors, (*Behavior).figures), describe(all.measures, (*Measure).figures)
		sum.Flow = map[string]FlowFigures{}
		for name, b := range all.behaviors {
			sum.Flow[name] = b.flow(names.Edges[name])
		}
	}
	if among(sections, "sessions", "population") {
		sum.Sessions, sum.Population = z.populations(all, keys)
	}
	return sum
}

func (z *summarizer) populations(t *Set, keys []Key) (SessionFigures, map[string]PopulationFigures) {
	var sessions Sessions
	figures, byPopulation := map[string]PopulationFigures{}, group(keys, func(k Key) string { return k.Population })
	for _, name := range slices.Sorted(maps.Keys(t.sessions)) {
		sessions.merge(t.sessions[name])
		figures[name] = PopulationFigures{
			Figures:  z.merged(t, byPopulation[name]),
			Sessions: z.sessions(t.sessions[name]),
			Action:   z.actions(t, byPopulation[name]),
		}
	}
	return z.sessions(&sessions), figures
}

func describe[R, F any](records map[string]R, figures func(R) F) map[string]F {
	described := make(map[string]F, len(records))
	for name, record := range records {
		described[name] = figures(record)
	}
	return described
}

// padded returns a view of t, for reading, with an empty record for whatever is
// declared and missing. Every population in it has a record of sessions.
func (t *Set) padded(names state.Declared) *Set {
	all := &Set{
		series: maps.Clone(t.series), sessions: maps.Clone(t.sessions), outcomes: maps.Clone(t.outcomes),
		behaviors: maps.Clone(t.behaviors), measures: maps.Clone(t.measures),
	}
	for key := range t.series {
		if key.Apart == "" {
			all.Sessions(key.Population)
		}
	}
	for population, actions := range names.Actions {
		all.Sessions(population)
		for _, action := range actions {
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
	return all
}

func group(keys []Key, by func(Key) string) map[string][]Key {
	groups := map[string][]Key{}
	for _, key := range keys {
		groups[by(key)] = append(groups[by(key)], key)
	}
	return groups
}

// summarizer turns counts into figures, for one Summary.
type summarizer struct {
	over time.Duration
	// timings are those declared, by action.
	timings map[string][]string
}

func (z *summarizer) actions(t *Set, keys []Key) map[string]Figures {
	byAction := group(keys, func(k Key) string { return k.Action })
	return describe(byAction, func(keys []Key) Figures { return z.merged(t, keys) })
}

// routes counts as the default what was sent before a run was given its routes.
func (z *summarizer) routes(t *Set, keys []Key) map[string]RouteFigures {
	if !slices.ContainsFunc(keys, func(k Key) bool { return k.Route != "" }) {
		return map[string]RouteFigures{}
	}
	byRoute := group(keys, Key.RouteName)
	return describe(byRoute, func(keys []Key) RouteFigures { return RouteFigures{z.merged(t, keys), z.actions(t, keys)} })
}

func (z *summarizer) outcome(total *float64) OutcomeFigures {
	return OutcomeFigures{Total: finite(*total), PerMinute: finite(z.rate(*total, time.Minute))}
}

// merged adds up buckets and ranks them afresh: percentiles cannot be averaged.
func (z *summarizer) merged(t *Set, keys []Key) Figures {
	var s Series
	for _, key := range keys {
		s.merge(t.series[key])
		for _, name := range z.timings[key.Action] {
			s.Timing(name)
		}
	}
	return z.figures(&s)
}

// resendTiming is the timing that a provider gives to each attempt in which it sent a request again.
const resendTiming = "resend"

// rateDigits is where rates are rounded, once, so that every output agrees.
const rateDigits = 6

// rate is n in each unit of time; nothing has a rate before time has passed.
func (z *summarizer) rate(n float64, unit time.Duration) float64 {
	if z.over <= 0 {
		return 0
	}
	return significant(n*unit.Seconds()/z.over.Seconds(), rateDigits)
}

func (z *summarizer) figures(s *Series) Figures {
	f := Figures{
		Count: s.Count(), OK: s.OK, Failed: s.Failed, Interrupted: s.Interrupted, Skipped: s.Skipped,
		Refused: s.Refused, Waits: s.Waits,
		FilledIn:  max(s.Latency.count-s.Count(), 0),
		PerSecond: z.rate(float64(s.Count()), time.Second),
		Errors:    s.errors.counts(),
		Timing:    map[string]Distribution{},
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
		StartDelay: s.StartDelay.Distribution(), Failures: s.failures.counts(),
	}
	if s.Wanted > 0 {
		f.Shortfall = s.Denied / s.Wanted
		f.FailingTime = min(s.Failing/s.Wanted, 1) // a failure may last into the drain
	}
	// In a part of a run, sessions end that did not start in it.
	if all := max(s.Started, s.Completed+s.Failed+s.Interrupted); all > 0 {
		f.FailureRate = new(float64(s.Failed) / float64(all))
		f.BehaviorFailureRate = new(float64(max(s.Failed-s.failedByActions(), 0)) / float64(all))
	}
	return f
}

// finite leaves out what JSON cannot hold.
func finite(v float64) *float64 {
	if math.IsInf(v, 0) || math.IsNaN(v) {
		return nil
	}
	return &v
}
