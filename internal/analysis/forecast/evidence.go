package forecast

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/analysis/rehearsal"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// maxFailureShare is the share of failed attempts above which a run says little about the next.
	maxFailureShare = 0.1
	// maxUnfinishedShare is the share of an open population's sessions that may still be running.
	maxUnfinishedShare = 0.1
	// minElapsed is how long a run must have lasted, unless it ran to completion.
	minElapsed = 10 * time.Second
	// normalP95 is by how many standard deviations p95 is above the median of a normal distribution.
	normalP95 = 1.645

	// Mocks do not slow down under load, so a small rehearsal shows what any number of clients would do.
	rehearsalClients, rehearsalArrivals = 20, 1000
	// rehearsalWork bounds the attempts and engine steps of each rehearsal. At most two are run.
	rehearsalWork = 30_000
	// A rehearsal lasts for rehearsalLength, or for rehearsalSessions of the longest session if that is longer.
	rehearsalLength, rehearsalSessions = 10 * time.Minute, 20
)

// PastRun is an earlier or the current run of a simulation, with its metrics.
type PastRun struct {
	Run     *state.Run
	Metrics *metrics.Set
}

// ChoosePastRun returns the newest run that can serve as evidence (measurements from which a forecast is scaled), or
// nil. If it skipped the newest run of all, skippedNote says why.
func ChoosePastRun(sim *program.Simulation, newestFirst []*state.Run) (chosen *state.Run, skippedNote string) {
	want := state.RunForecast{BehaviorDigest: behaviorDigest(sim), ProvidersDigest: providersDigest(sim)}
	for _, run := range newestFirst {
		why := whyUnusable(run, &want)
		if why == "" {
			return run, skippedNote
		}
		skippedNote = cmp.Or(skippedNote, fmt.Sprintf("Run %s is passed over: %s.", run.ID, why))
	}
	return nil, skippedNote
}

func whyUnusable(run *state.Run, want *state.RunForecast) string {
	switch {
	case run.Forecast == nil:
		return "it has no record of its behaviors"
	case run.Forecast.BehaviorDigest != want.BehaviorDigest:
		return "its behaviors, params or weights were different"
	case run.Forecast.ProvidersDigest != want.ProvidersDigest:
		return "its provider settings or routes were different"
	case len(run.Revisions) > 0:
		return "it was changed while it ran"
	case faultsChangeCounts(run.Declared.Faults, run.Elapsed.Seconds()):
		return "it injected faults"
	case float64(run.Live.Failed) > maxFailureShare*float64(run.Live.Count):
		return fmt.Sprintf("%.0f%% of its actions failed", 100*float64(run.Live.Failed)/float64(run.Live.Count))
	case run.Result == state.ResultStopped || run.Phase.Ended() && run.Phase != state.Finished ||
		run.Stop != nil && (run.Stop.Early || run.Stop.Error):
		return "it was cut short"
	case len(run.Gaps) > 0:
		return "it has gaps"
	case !ranToCompletion(run) && run.Elapsed < minElapsed:
		return "it ran for less than " + minElapsed.String()
	}
	return ""
}

func ranToCompletion(run *state.Run) bool { return run.Phase.Ended() && run.Stop == nil }

// faultsChangeCounts reports whether faults hit more than maxFailureShare of a run's calls. seconds may be unknown.
func faultsChangeCounts(faults []state.Fault, seconds float64) bool {
	var share float64
	for _, fault := range faults {
		part := 1.0
		if seconds > 0 {
			until := seconds
			if fault.Lasts > 0 {
				until = min(until, (fault.After + fault.Lasts).Seconds())
			}
			part = max(until-fault.After.Seconds(), 0) / seconds
		}
		share += part * fault.Percent / 100
	}
	return share > maxFailureShare
}

// behaviorDigest hashes everything that determines what one client does. It leaves out the load's size and duration.
func behaviorDigest(sim *program.Simulation) string {
	var text strings.Builder
	for slot, name := range sim.ParamNames {
		fmt.Fprintln(&text, name, sim.Params[slot].String())
	}
	for _, p := range sim.Populations {
		fmt.Fprintln(&text, p.Name, p.Model, p.Pace, p.SessionsPerClient, p.AreaSetting.Digest)
		for _, m := range p.Mix {
			fmt.Fprintln(&text, m.Behavior.Name, m.Weight)
		}
	}
	return digest(sim, text.String(), "action", "behavior", "client")
}

func providersDigest(sim *program.Simulation) string { return digest(sim, "", "provider", "route") }

func digest(sim *program.Simulation, text string, kinds ...string) string {
	sum := sha256.New()
	sum.Write([]byte(text))
	for _, d := range sim.Definitions {
		if kind, _, _ := strings.Cut(d.Address, "."); slices.Contains(kinds, kind) {
			for _, o := range d.Settings {
				sum.Write([]byte(d.Address + " " + o.Name + " " + o.Digest + "\n"))
			}
		}
	}
	return fmt.Sprintf("%.12x", sum.Sum(nil))
}

// Revise returns the forecast to store when an apply changes a run in progress. If the behaviors changed, it clears
// their digest, so that the run is never used as evidence. Either argument may be nil.
func Revise(previous, next *state.RunForecast) *state.RunForecast {
	if previous == nil || next == nil {
		return next
	}
	revised := *next
	if previous.BehaviorDigest != next.BehaviorDigest {
		revised.BehaviorDigest = ""
	}
	return &revised
}

// evidence is what the clients of a real or rehearsed run did.
type evidence struct {
	basis    state.Basis
	summary  metrics.Summary
	recorded *metrics.Set
	// joins counts, by closed population, the clients that started because the curve rose.
	joins map[string]float64
	// validity says, by population, how much of the evidence holds at the planned load. The default is all of it.
	validity map[string]validity
	change   loadChange
}

func (past *PastRun) evidence() *evidence {
	recorded := past.Metrics.WithAccounts(past.Run.QueueAccounts)
	summary := recorded.SummarizeSent(past.Run.Elapsed, past.Run.Declared)
	return &evidence{basis: state.FromLastRun, summary: summary, recorded: recorded, joins: past.Run.Forecast.Joins}
}

// rehearse plays a small rehearsal of a group, and returns its evidence by simulation. That is nil if the mocks give
// none. There may be a note either way.
func rehearse(members []*member) (all map[string]*evidence, note string) {
	var actions []*program.Action
	for _, m := range members {
		actions = append(actions, m.Simulation.Actions...)
	}
	mocked, unmocked := splitByMock(actions)
	switch {
	case len(mocked) == 0:
		return nil, ""
	case slices.ContainsFunc(members, func(m *member) bool { return m.Simulation.MissingMocks().HasErrors() }):
		return nil, "No rehearsal: a result that is read has no mock. `simload rehearse` shows which."
	}
	result := rehearseFor(members, rehearsedLength(members))
	if shorter := result.Run.Elapsed / 2; result.Truncated && result.Err == nil && shorter > 0 {
		result = rehearseFor(members, shorter)
	}
	var attempts int64
	all = map[string]*evidence{}
	for _, r := range result.Runs() {
		e := &evidence{basis: state.FromRehearsal, recorded: r.Metrics, joins: map[string]float64{}}
		e.summary = r.Metrics.SummarizeSent(r.Run.Elapsed, r.Simulation.Declared)
		for _, p := range r.Simulation.Populations {
			e.joins[p.Name] = p.Load.At(0)
		}
		all[r.Simulation.Name], attempts = e, attempts+r.Run.Live.Count
	}
	switch {
	case result.Err != nil || result.EvalFailure != nil:
		return nil, "The rehearsal is passed over: an expression failed. `simload rehearse` shows which."
	case result.Truncated && attempts < rehearsalWork/4:
		return nil, "The rehearsal is passed over: it takes too long for a plan."
	case len(unmocked) > 0:
		note = fmt.Sprintf("In the rehearsal, these have no mock and take %s: %s.",
			rehearsal.DefaultLatency, strings.Join(unmocked, ", "))
	}
	return all, note
}

func rehearsedLength(members []*member) time.Duration {
	length, lastEnd := rehearsalLength, time.Duration(0)
	for _, m := range members {
		lastEnd = max(lastEnd, m.Simulation.End)
		for _, p := range m.Simulation.Populations {
			if mean, _ := m.analyzer.session(p).length.meanAndVariance(); mean*rehearsalSessions > length.Seconds() {
				length = time.Duration(min(mean*rehearsalSessions, maxTime.Seconds()) * float64(time.Second))
			}
		}
	}
	return min(length, lastEnd)
}

func rehearseFor(members []*member, length time.Duration) rehearsal.Result {
	first := members[0]
	options := rehearsal.Options{MaxWork: rehearsalWork, Getenv: first.Getenv, Cancelled: first.Canceled}
	for _, m := range members[1:] {
		options.Partners = append(options.Partners, scaledDown(m.Simulation, length))
	}
	return rehearsal.Run(scaledDown(first.Simulation, length), options)
}

func splitByMock(actions []*program.Action) (mocked, unmocked []string) {
	for _, a := range actions {
		switch {
		case a.Mock != program.Mock{}:
			mocked = append(mocked, a.Name)
		case a.Provider != nil:
			unmocked = append(unmocked, a.Name)
		}
	}
	slices.Sort(unmocked)
	return mocked, slices.Compact(unmocked)
}

// scaledDown returns a copy of a simulation with a small, constant load, and nothing that could stop it early.
func scaledDown(sim *program.Simulation, length time.Duration) *program.Simulation {
	small := *sim
	small.End, small.EndsWithPopulations = length, false
	small.Limits, small.Guardrails, small.Thresholds, small.Populations = program.Limits{}, nil, nil, nil
	for _, original := range sim.Populations {
		p := *original
		size := rehearsalArrivals / length.Seconds()
		if p.Model == program.Closed {
			size = float64(min(p.PeakClients(sim.End), rehearsalClients))
		}
		p.Load, p.Curve, p.Target, p.TotalSessions, p.SpawnRate = traffic.Constant(size), "", nil, 0, 0
		small.Populations = append(small.Populations, &p)
	}
	return &small
}

// observation is the evidence for one population. A nil observation means that there is none.
type observation struct {
	*evidence
	figures metrics.PopulationFigures
	pace    time.Duration
	// joins is as in evidence, but at least 1. curveSeconds is the client-seconds under the population's curve.
	sessions, joins, curveSeconds float64
	// length is a session's mean length. extraStay is how long a client stays after the curve drops it. Both are seconds.
	length, extraStay float64
	// lengthKnown is set if length is a reliable mean, and speedValid if it will be the same in the planned run.
	lengthKnown, speedValid bool
}

func (e *evidence) observe(p *program.Population, grace time.Duration) *observation {
	if e == nil || e.summary.Population[p.Name].Sessions.Started == 0 || e.validity[p.Name] == validNone {
		return nil
	}
	record := e.recorded.Sessions(p.Name)
	o := &observation{
		evidence: e, figures: e.summary.Population[p.Name], pace: p.Pace, length: e.sessionLength(p),
		sessions: float64(record.Started), joins: max(e.joins[p.Name], 1), curveSeconds: record.Wanted - record.Denied,
	}
	unfinished := float64(record.Started - record.Completed - record.Failed - record.Interrupted)
	if p.Model == program.Open && unfinished > maxUnfinishedShare*o.sessions ||
		p.Model == program.Closed && o.curveSeconds <= 0 {
		return nil
	}
	o.lengthKnown, o.speedValid = o.isLengthKnown(p), e.validity[p.Name] == validAll
	// A client that was interrupted stayed for the whole grace period, unless it was waiting for a value.
	if !takesValues(p) {
		o.extraStay = grace.Seconds() * min(float64(record.Interrupted)/o.joins, 1)
	}
	if busy := (o.sessions - unfinished - float64(record.Interrupted)) * o.length; busy > o.curveSeconds {
		o.extraStay = max(o.extraStay, (busy-o.curveSeconds)/o.joins)
	}
	return o
}

// sessionLength returns the weighted mean length, in seconds, of the population's behaviors that ended at least once.
func (e *evidence) sessionLength(p *program.Population) float64 {
	var seconds, weight float64
	for _, m := range p.Mix {
		if mean := e.summary.Behavior[m.Behavior.Name].Duration.Mean; mean != nil {
			seconds, weight = seconds+m.Weight**mean/1000, weight+m.Weight
		}
	}
	return seconds / weight
}

// isLengthKnown reports whether enough sessions ended to know their mean length. It is also true if none ended, since
// estimates then rest on the attempts alone.
func (o *observation) isLengthKnown(p *program.Population) bool {
	ended := float64(o.figures.Sessions.Completed + o.figures.Sessions.Failed)
	if ended == 0 {
		return true
	}
	var squares, weight float64
	for _, m := range p.Mix {
		d := o.summary.Behavior[m.Behavior.Name].Duration
		if d.Mean == nil {
			continue
		}
		// A single stall shows only in the maximum.
		deviation := max((*d.P95-*d.P50)/normalP95, (*d.Max-*d.Mean)/math.Sqrt(ended)) / 1000
		offset := *d.Mean/1000 - o.length
		squares, weight = squares+m.Weight*(deviation*deviation+offset*offset), weight+m.Weight
	}
	return ended >= minSamples && math.Sqrt(squares/weight/ended) <= maxRelativeError*o.length
}

func (o *observation) sent(action string) float64 { return float64(o.figures.Action[action].Count) }

func (o *observation) clientSeconds() float64 { return o.curveSeconds + o.joins*o.extraStay }

// busySeconds returns the total time for which clients existed, in an open or a closed population.
func (o *observation) busySeconds() float64 {
	if o.curveSeconds > 0 {
		return o.clientSeconds()
	}
	return o.sessions * o.length
}

// keptPace reports whether clients started nearly all the sessions that their pace asked for. It is true without pace.
func (o *observation) keptPace() bool {
	if o == nil || o.pace == 0 {
		return true
	}
	// A client's first session may start up to one pace after it has joined.
	return o.sessions >= (1-maxFailureShare)*(o.curveSeconds/o.pace.Seconds()-o.joins)
}

// sessionRate returns one client's sessions per second.
func (o *observation) sessionRate() figure {
	if o == nil || !o.speedValid {
		return exact(unknown)
	}
	return estimate(o.sessions / o.clientSeconds())
}

func (o *observation) clientSecondsPer(outcome string) figure {
	if o == nil || !o.speedValid || o.summary.Outcome[outcome].Total == nil || *o.summary.Outcome[outcome].Total <= 0 {
		return exact(unknown)
	}
	return estimate(o.clientSeconds() / *o.summary.Outcome[outcome].Total)
}

// extraClientsPerJoin returns how many clients each join adds beyond sessions / sessionsEach (sessions_per_client). The
// last client of each chain of replacements leaves, on average, halfway through its sessions.
func (o *observation) extraClientsPerJoin(sessionsEach int64) float64 {
	if sessionsEach == 0 {
		return 1
	}
	n := float64(sessionsEach)
	return max((n-1)/(2*n), 1-o.sessions/(n*o.joins))
}

// clients returns how many clients started, given sessions_per_client.
func (o *observation) clients(sessionsEach int64) float64 {
	if sessionsEach == 0 {
		return o.joins
	}
	return o.sessions/float64(sessionsEach) + o.joins*o.extraClientsPerJoin(sessionsEach)
}
