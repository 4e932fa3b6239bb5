package report

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/state"
)

// Fault is a fault block as last applied, with what the proxies counted over the whole run.
type Fault struct {
	Name string `json:"name"`
	state.FaultJSON
	// Verdict is passed once it has touched a call. It is left out in a rehearsal, and if it was removed before then.
	Verdict state.Verdict `json:"verdict,omitempty"`
	InForce []Interval    `json:"in_force"`
	// Calls came to the proxy while it was in force. Of those, Eligible carried a run's marker or needed none, and Touched got the fault.
	Calls    int64 `json:"calls"`
	Eligible int64 `json:"eligible"`
	Touched  int64 `json:"touched"`
	// Effect and Outcome are for people, and may be reworded.
	Effect  string `json:"effect"`
	Outcome string `json:"outcome"`
}

// Interval is a part of the run.
type Interval struct {
	AtS  float64 `json:"at_s"`
	ForS float64 `json:"for_s"`
}

// NewFaults presents those of a run.
func NewFaults(run *state.Run) []Fault {
	all := []Fault{}
	for _, f := range run.Declared.Faults {
		t := run.FaultTotal(f.Name)
		shown := Fault{
			Name: f.Name, FaultJSON: f.JSON(), Verdict: run.FaultVerdict(f), InForce: []Interval{},
			Calls: t.Calls, Eligible: t.Eligible, Touched: t.Touched, Effect: effect(f), Outcome: outcome(f, t, run.Phase),
		}
		for _, s := range t.Intervals {
			shown.InForce = append(shown.InForce, Interval{Seconds(s.At), Seconds(s.Until - s.At)})
		}
		if t.Overflowed > 0 {
			shown.Outcome += "; the proxy was full, and refused or did not hold " + counted(t.Overflowed, "call", "calls") + ". Lower the share or the delay"
		}
		if t.Crashes > 0 {
			shown.Outcome += "; its proxy died " + counted(int64(t.Crashes), "time", "times") + ", so some calls were refused or not counted"
		}
		all = append(all, shown)
	}
	return all
}

// AsRehearsal returns the report as that of a rehearsal.
func (r Report) AsRehearsal() Report {
	for i := range r.Faults {
		r.Faults[i].Verdict = ""
		r.Faults[i].Outcome = "not injected: a rehearsal has mocks, and no proxy"
	}
	return r
}

// effect is such as "delay of 2s for 20% of the run's calls to dependency.pricing".
func effect(f state.Fault) string {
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

func outcome(f state.Fault, t state.FaultStats, phase state.Phase) string {
	const nothing = "touched nothing: "
	switch {
	case t.Touched > 0 && t.Calls > t.Eligible:
		return fmt.Sprintf("touched %s of %s; %s more had no marker, and passed", termfmt.Count(t.Touched), counted(t.Eligible, "call", "calls"), termfmt.Count(t.Calls-t.Eligible))
	case t.Touched > 0:
		return fmt.Sprintf("touched %s of %s", termfmt.Count(t.Touched), counted(t.Eligible, "call", "calls"))
	case f.Removed:
		return nothing + "a later apply removed it"
	case len(t.Intervals) == 0 && !phase.Ended():
		return "not in force so far; it is due at " + value.FormatDuration(f.After)
	case len(t.Intervals) == 0:
		return nothing + "it was never in force; it was due at " + value.FormatDuration(f.After)
	case t.Calls == 0:
		return nothing + "no call came to the proxy. Most likely the service is not pointed at it"
	case t.Eligible == 0:
		return nothing + "of " + counted(t.Calls, "call", "calls") + ", none had this run's marker. Most likely the service does not pass the X-Simload-Run header on"
	}
	return nothing + "its share of " + counted(t.Eligible, "call", "calls") + " came to none"
}

// summary says what it does, and when it did.
func (f Fault) summary() string {
	var when []string
	for _, s := range f.InForce {
		when = append(when, "at "+span(s.AtS)+" for "+span(s.ForS))
	}
	return strings.TrimSuffix(f.Name+": "+f.Effect+", "+someOf(when), ", ")
}

func faultItem(f Fault) string { return emoji(f.Verdict) + " " + prose(f.summary()+"; "+f.Outcome) }

func (p *page) faults(faults []Fault) {
	if len(faults) == 0 {
		return
	}
	p.heading("Faults")
	for _, f := range faults {
		mark, paint := p.sign(f.Verdict)
		p.hang("  "+mark+" ", f.summary(), plain)
		p.hang("    ", f.Outcome, paint)
	}
}
