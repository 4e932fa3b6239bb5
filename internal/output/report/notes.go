package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Note is a warning about how far the figures can be trusted.
type Note struct {
	// Kind is for programs, and stable. Text is for people, and may be reworded.
	Kind NoteKind `json:"kind"`
	Text string   `json:"text"`
}

// NoteKind says what a Note is about.
type NoteKind string

// The kinds of note.
const (
	// LatencyAboveService says that latency is well above service time, and why.
	LatencyAboveService NoteKind = "latency_above_service"
	// GeneratorLag and GeneratorErrors say that simload itself was the bottleneck.
	GeneratorLag    NoteKind = "generator_lag"
	GeneratorErrors NoteKind = "generator_errors"
	// Uncorrected says that latency is not corrected for coordinated omission, as closed populations had no pace.
	// UncorrectedStall says that one of them also met a stall, which its percentiles therefore understate.
	Uncorrected      NoteKind = "uncorrected"
	UncorrectedStall NoteKind = "uncorrected_stall"
	// Resent says that requests were sent again, because the target closed an idle connection as they went out.
	Resent NoteKind = "resent"
	// TargetMissed says that a population's target block was out of reach, or was never seen to be met.
	TargetMissed NoteKind = "target_missed"
)

// notePercentile is a percentile at which latency is compared with service time (from sending) and lag (simload's own
// lateness). The minimums rise towards the tail, where any machine's scheduler adds a few milliseconds.
type notePercentile struct {
	name                  string
	of                    func(metrics.Distribution) *float64
	minExcessMs, minLagMs float64
}

var notePercentiles = []notePercentile{
	{"p50", func(d metrics.Distribution) *float64 { return d.P50 }, 10, 10},
	{"p90", func(d metrics.Distribution) *float64 { return d.P90 }, 20, 25},
	{"p99", func(d metrics.Distribution) *float64 { return d.P99 }, 50, 100},
}

const (
	// minLatencyRatio is the ratio from which latency counts as well above service time.
	minLatencyRatio = 1.5
	// significantShare is the share from which one time counts as a cause of another.
	significantShare = 0.25
	// A stall is a response that took at least this many milliseconds, and this many times the median.
	minStallMs, minStallRatio = 500, 10
	// generatorPrefix starts the kinds of error that are caused by simload itself, not by the target.
	generatorPrefix = "generator_"
)

func (r *Report) addNotes(run *state.Run) {
	r.Notes = []Note{}
	r.noteLatencyExcess()
	r.noteLag()
	r.noteGeneratorErrors()
	if m := &r.Metrics; m.Resent > 0 {
		r.addNote(Resent, "%s of %s sent again, as a browser would, because the target closed an idle connection "+
			"just as the request went out.", termfmt.Count(m.Resent), Pluralize(m.Count, "request was", "requests were"))
	}
	r.noteUnpaced(run.Declared.Unpaced)
	r.noteTargets(run.Targets)
	r.noteExport(run.Export)
}

func (r *Report) addNote(kind NoteKind, format string, args ...any) {
	r.Notes = append(r.Notes, Note{kind, fmt.Sprintf(format, args...)})
}

// latencyExcess is the amount by which latency exceeds service time at one percentile.
type latencyExcess struct {
	metrics.Figures
	notePercentile
	subject string
	ms      float64
}

// keepLargest replaces e with the largest notable excess in f, if that is larger.
func (e *latencyExcess) keepLargest(subject string, f metrics.Figures) {
	for _, p := range notePercentiles {
		latency, service := p.of(f.Latency), p.of(f.Service)
		if latency == nil || service == nil {
			continue
		}
		if ms := *latency - *service; ms > e.ms && ms >= p.minExcessMs && *latency >= minLatencyRatio**service {
			*e = latencyExcess{f, p, subject, ms}
		}
	}
}

// noteLatencyExcess reports the excess of the whole run or, if that has none, of the worst action.
func (r *Report) noteLatencyExcess() {
	var e latencyExcess
	e.keepLargest("Latency", r.Metrics.Figures)
	if e.ms == 0 {
		for _, name := range slices.Sorted(maps.Keys(r.Metrics.Action)) {
			e.keepLargest("The latency of "+name, r.Metrics.Action[name])
		}
	}
	if e.ms > 0 {
		r.addNote(LatencyAboveService, "%s is well above service time: %s against %s at %s. The difference comes from %s.",
			e.subject, termfmt.Millis(e.of(e.Latency)), termfmt.Millis(e.of(e.Service)), e.name,
			strings.Join(e.causes(r.Metrics.Sessions), ", and from "))
	}
}

func (e *latencyExcess) causes(sessions metrics.SessionFigures) (causes []string) {
	var lag float64
	if ms := e.of(e.Lag); ms != nil {
		lag = *ms
	}
	waits := e.waitCauses()
	switch delay := sessions.StartDelay.Max; {
	case e.FilledIn > 0:
		causes = append(causes, Pluralize(e.FilledIn, "sample", "samples")+
			" filled in for the sessions that paced clients missed while they were held up")
	case e.ms-lag < significantShare*e.ms: // lag explains it
	case delay != nil && *delay >= significantShare*e.ms:
		causes = append(causes, "waiting for a free client (sessions started up to "+termfmt.Millis(delay)+" late)")
	case len(waits) == 0:
		causes = append(causes, "waiting to be sent")
	}
	causes = append(causes, waits...)
	if lag >= significantShare*e.ms {
		causes = append(causes, "simload's own lag ("+termfmt.Millis(&lag)+")")
	}
	return causes
}

// waitCauses names the queues in which attempts spent a significant share of their waiting time.
func (e *latencyExcess) waitCauses() (causes []string) {
	// At least the slowest 1% of attempts had the excess, which gives a lower bound on the total wait in seconds.
	total := max(e.Waits.Connection+e.Waits.Limit+e.Waits.Item, e.ms/1000*float64(e.Count)/100)
	add := func(seconds float64, cause string) {
		if seconds > 0 && seconds >= significantShare*total {
			causes = append(causes, cause)
		}
	}
	add(e.Waits.Limit, "queueing behind max_per_second")
	add(e.Waits.Item, "waiting for an item of a pool")
	add(e.Waits.Connection, "waiting for a free connection")
	return causes
}

// noteLag compares lag with service time. Latency would hide it, since it includes the queue that lag causes.
func (r *Report) noteLag() {
	for _, p := range notePercentiles {
		lag, service := p.of(r.Metrics.Lag), p.of(r.Metrics.Service)
		if lag != nil && service != nil && *lag >= p.minLagMs && *lag >= significantShare**service {
			r.addNote(GeneratorLag, "simload itself was a bottleneck: at %s it ran %s late, against a service time of %s, "+
				"so latency overstates the target's delay. Lower the load, or give simload more cores or a machine of its own.",
				p.name, termfmt.Millis(lag), termfmt.Millis(service))
			return
		}
	}
}

func (r *Report) noteGeneratorErrors() {
	var count int64
	var kinds []string
	for _, problem := range r.Problems {
		if strings.HasPrefix(problem.Kind, generatorPrefix) {
			count += problem.Count
			kinds = append(kinds, problem.Kind)
		}
	}
	slices.Sort(kinds)
	kinds = slices.Compact(kinds)
	if count > 0 {
		r.addNote(GeneratorErrors, "simload itself was a bottleneck: %s failed on its side (%s), through no fault of "+
			"the target. Follow the advice in the error's message, or lower the load.",
			Pluralize(count, "action", "actions"), abbreviateList(kinds))
	}
}

// noteUnpaced warns of coordinated omission in the closed populations that have no pace.
func (r *Report) noteUnpaced(populations []string) {
	var withoutStall []string
	for _, name := range populations {
		action, d := worstStall(r.Metrics.Population[name].Action)
		if action == "" {
			withoutStall = append(withoutStall, "population."+name)
			continue
		}
		r.addNote(UncorrectedStall, "Do not trust the percentiles of population.%s: %s stalled for %s, against a median "+
			"of %s. Clients without pace send nothing while they wait, so latency is not corrected and a stall counts "+
			"only once for each. Set pace, or use arrivals.", name, action, termfmt.Millis(d.Max), termfmt.Millis(d.P50))
	}
	if len(withoutStall) > 0 {
		r.addNote(Uncorrected, "Latency is not corrected for %s: clients without pace slow down with the target, "+
			"which can hide delay.", abbreviateList(withoutStall))
	}
}

// worstStall compares each action with its own median, since an action that is always slow has not stalled.
func worstStall(actions map[string]metrics.Figures) (action string, latency metrics.Distribution) {
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		d := actions[name].Latency
		if d.Max != nil && *d.Max >= max(minStallMs, minStallRatio**d.P50) && (action == "" || *d.Max > *latency.Max) {
			action, latency = name, d
		}
	}
	return action, latency
}

func (r *Report) noteTargets(targets map[string]state.TargetStatus) {
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		if t := targets[name]; t.Missed > 0 {
			r.addNote(TargetMissed, "The target of population.%s was out of reach for %s: %s.", name, t.Missed, t.Cause)
		} else if !t.Reached {
			r.addNote(TargetMissed, "population.%s has not been seen to meet its target for %s. "+
				"Each correction takes longer than settle.", name, t.Outcome)
		}
	}
}
