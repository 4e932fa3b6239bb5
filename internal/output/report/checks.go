package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/state"
)

// This file builds the report's entries for the checks that get a verdict, other than guardrails.

const noSamples = " has no samples"

// conditionDetails returns lines that explain a verdict on a condition: its window, the figures it read, and any error.
func conditionDetails(t state.ThresholdResult) []string {
	var lines []string
	if t.Window != (state.Window{}) {
		lines = append(lines, describeWindow(t.Window))
	}
	for _, f := range t.Figures {
		path := strings.TrimPrefix(f.Path, "metrics.")
		if f.Value == "null" {
			lines = append(lines, path+noSamples)
		} else {
			lines = append(lines, path+" is "+f.Format(t.Condition))
		}
	}
	if t.Error != "" {
		lines = append(lines, t.Error)
	}
	if t.Verdict == state.NoData {
		lines = append(lines, "no data, which fails")
	}
	if t.Verdict == state.Pending {
		lines = append(lines, "pending: there is nothing to judge yet")
	}
	return lines
}

func describeWindow(w state.Window) string {
	from, to := "the start", "the end"
	if w.After > 0 {
		from = value.FormatDuration(w.After)
	}
	if w.Until > 0 {
		to = value.FormatDuration(w.Until)
	}
	return "from " + from + " to " + to
}

// Invariant is an invariant's verdict, with its counts and first violations.
type Invariant struct {
	state.InvariantResult
	// Summary states the counts as a sentence.
	Summary string `json:"summary"`
	// Violations hides InvariantResult.Violations, to give each a summary.
	Violations []Violation `json:"violations"`
}

// Violation is one update of a client's state that broke an invariant.
type Violation struct {
	AtS float64 `json:"at_s"`
	// Population is empty for a shared client.
	Population string `json:"population"`
	ClientID   int64  `json:"client_id"`
	Session    int64  `json:"session"`
	Seed       int64  `json:"seed"`
	Action     string `json:"action"`
	Condition  string `json:"condition"`
	Error      string `json:"error"`
	// Summary states the fields above as a sentence.
	Summary string              `json:"summary"`
	State   []state.ValueChange `json:"state"`
}

// addInvariants fills InvariantResults and Invariants. Invariants with the same name get their worst verdict.
func (r *Report) addInvariants(run *state.Run) {
	worstFirst := []state.Verdict{state.Failed, state.NoData, state.Pending, state.Passed}
	r.Invariants, r.InvariantResults = map[string]state.Verdict{}, []Invariant{}
	for _, result := range run.Invariants {
		inv := newInvariant(result, run.Phase)
		r.InvariantResults = append(r.InvariantResults, inv)
		other, duplicate := r.Invariants[inv.Name]
		if !duplicate || slices.Index(worstFirst, inv.Verdict) < slices.Index(worstFirst, other) {
			r.Invariants[inv.Name] = inv.Verdict
		}
	}
}

func newInvariant(from state.InvariantResult, phase state.Phase) Invariant {
	inv := Invariant{InvariantResult: from, Summary: invariantSummary(from), Violations: []Violation{}}
	inv.Verdict = from.VerdictInPhase(phase)
	for _, v := range from.Violations {
		client := "shared client." + inv.Client
		if v.Population != "" {
			client = fmt.Sprintf("client %d of population.%s, session %d", v.ClientID, v.Population, v.Session)
		}
		summary := fmt.Sprintf("at %s, after action.%s: %s, seed %d", formatSeconds(Seconds(v.At)), v.Action, client, v.Seed)
		if v.Condition != inv.Condition {
			summary += "; the condition was then " + v.Condition
		}
		if v.Error != "" {
			summary += "; it could not be evaluated: " + v.Error
		}
		inv.Violations = append(inv.Violations, Violation{
			Seconds(v.At), v.Population, v.ClientID, v.Session, v.Seed, v.Action, v.Condition, v.Error, summary, v.State,
		})
	}
	return inv
}

func invariantSummary(r state.InvariantResult) string {
	checks := Pluralize(r.Checked, "check", "checks")
	switch {
	case r.Checked == 0:
		return "never checked: no client." + r.Client + " set its state"
	case r.Violated > int64(len(r.Violations)):
		return fmt.Sprintf("%s violations in %s; the first %d are kept",
			termfmt.Count(r.Violated), checks, len(r.Violations))
	case r.Violated > 0:
		return Pluralize(r.Violated, "violation", "violations") + " in " + checks
	case r.Held == 0:
		return "never true in " + checks
	}
	return "true in " + termfmt.Count(r.Held) + " of " + checks
}

// statement returns the invariant as in "always state.n < 50".
func (inv Invariant) statement() string { return string(inv.Kind) + " " + inv.Condition }

func stateLine(s state.ValueChange) string {
	if s.Changed {
		return "state." + s.Name + ": " + s.Before + " -> " + s.After
	}
	return "state." + s.Name + ": " + s.After
}

// Fault is a fault block as last applied, with what the proxies counted over the whole run.
type Fault struct {
	Name string `json:"name"`
	state.FaultJSON
	// Verdict is "passed" once the fault has hit a call. It is empty in a rehearsal, and for an unused, removed fault.
	Verdict state.Verdict `json:"verdict,omitempty"`
	InForce []Interval    `json:"in_force"`
	// Calls counts the calls while the fault was active. Eligible counts those with an X-Simload-Run header, or all of
	// them if the fault needs no header. Injected counts those that the fault was applied to.
	Calls    int64 `json:"calls"`
	Eligible int64 `json:"eligible"`
	Injected int64 `json:"touched"`
	// Effect and Outcome are for people, and may be reworded.
	Effect  string `json:"effect"`
	Outcome string `json:"outcome"`
}

// Interval is a start and a length on the run's clock.
type Interval struct {
	AtS  float64 `json:"at_s"`
	ForS float64 `json:"for_s"`
}

// NewFaults returns the report's entry for each fault that a run declares.
func NewFaults(run *state.Run) []Fault {
	faults := []Fault{}
	for _, declared := range run.Declared.Faults {
		stats := run.FaultTotal(declared.Name)
		f := Fault{
			Name: declared.Name, FaultJSON: declared.JSON(), Verdict: run.FaultVerdict(declared), InForce: []Interval{},
			Calls: stats.Calls, Eligible: stats.Eligible, Injected: stats.Injected,
			Effect: describeEffect(declared), Outcome: describeOutcome(declared, stats, run.Phase),
		}
		for _, s := range stats.Intervals {
			f.InForce = append(f.InForce, Interval{Seconds(s.At), Seconds(s.Until - s.At)})
		}
		if stats.Overflowed > 0 {
			f.Outcome += "; the proxy was full, and refused or did not hold " + Pluralize(stats.Overflowed, "call", "calls") +
				". Lower the share or the delay"
		}
		if stats.Crashes > 0 {
			f.Outcome += "; its proxy died " + Pluralize(int64(stats.Crashes), "time", "times") +
				", so some calls were refused or not counted"
		}
		faults = append(faults, f)
	}
	return faults
}

// AsRehearsal marks the report's faults as not injected, since a rehearsal has no proxy.
func (r Report) AsRehearsal() Report {
	for i := range r.Faults {
		r.Faults[i].Verdict = ""
		r.Faults[i].Outcome = "not injected: a rehearsal has mocks, and no proxy"
	}
	return r
}

// describeEffect returns text such as "delay of 2s for 20% of the run's calls to dependency.pricing".
func describeEffect(f state.Fault) string {
	what, whose := string(f.Kind), "the run's"
	if f.Delay > 0 {
		what += " of " + value.FormatDuration(f.Delay)
	} else if f.Status > 0 {
		what += " " + strconv.Itoa(f.Status)
	}
	if f.AllTraffic {
		whose = "all"
	}
	return fmt.Sprintf("%s for %g%% of %s calls to dependency.%s", what, f.Percent, whose, f.Dependency)
}

// describeOutcome says how many calls a fault hit, or why it hit none.
func describeOutcome(f state.Fault, stats state.FaultStats, phase state.Phase) string {
	const nothing = "touched nothing: "
	eligible := Pluralize(stats.Eligible, "call", "calls")
	touched := "touched " + termfmt.Count(stats.Injected) + " of " + eligible
	switch {
	case stats.Injected > 0 && stats.Calls > stats.Eligible:
		return touched + "; " + termfmt.Count(stats.Calls-stats.Eligible) + " more had no marker, and passed"
	case stats.Injected > 0:
		return touched
	case f.Removed:
		return nothing + "a later apply removed it"
	case len(stats.Intervals) == 0 && !phase.Ended():
		return "not in force so far; it is due at " + value.FormatDuration(f.After)
	case len(stats.Intervals) == 0:
		return nothing + "it was never in force; it was due at " + value.FormatDuration(f.After)
	case stats.Calls == 0:
		return nothing + "no call came to the proxy. Most likely the service is not pointed at it"
	case stats.Eligible == 0:
		return nothing + "of " + Pluralize(stats.Calls, "call", "calls") + ", none had this run's marker. " +
			"Most likely the service does not pass the X-Simload-Run header on"
	}
	return nothing + "of " + eligible + ", its percent selected none"
}

// summary says what the fault does, and when it was active.
func (f Fault) summary() string {
	return strings.TrimSuffix(f.Name+": "+f.Effect+", "+abbreviateList(mapSlice(f.InForce, Interval.describe)), ", ")
}

func (i Interval) describe() string {
	return "at " + formatSeconds(i.AtS) + " for " + formatSeconds(i.ForS)
}
