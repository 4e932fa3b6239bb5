package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
)

// Note is something that a reader must know before trusting the figures.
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
	// Uncorrected says that closed populations had no pace, and UncorrectedStall
	// that one of them met a stall, which its percentiles therefore understate.
	Uncorrected      NoteKind = "uncorrected"
	UncorrectedStall NoteKind = "uncorrected_stall"
	// Resent says that requests were sent again, as the target closed idle connections under them.
	Resent NoteKind = "resent"
	// TargetMissed says that a population's target was out of reach, or was never seen met.
	TargetMissed NoteKind = "target_missed"
)

// rank is a percentile at which times are compared. Its floors, in milliseconds,
// rise towards the tail, where any machine's scheduler adds a few.
type rank struct {
	name               string
	of                 func(metrics.Distribution) *float64
	gapFloor, lagFloor float64
}

var ranks = []rank{
	{"p50", func(d metrics.Distribution) *float64 { return d.P50 }, 10, 10},
	{"p90", func(d metrics.Distribution) *float64 { return d.P90 }, 20, 25},
	{"p99", func(d metrics.Distribution) *float64 { return d.P99 }, 50, 100},
}

const (
	// Latency is well above service time from this ratio.
	gapRatio = 1.5
	// One time is a real part of another from this share.
	realShare = 0.25
	// A stall is an answer that took this many milliseconds, and this many times the median.
	stallFloor, stallRatio = 500, 10
)

func notes(m *metrics.Summary, problems []metrics.Problem, unpaced []string) []Note {
	all := []Note{}
	return append(all, slices.Concat(gapNote(m), lagNote(m.Figures), generatorNote(problems), resentNote(m.Figures), unpacedNotes(m, unpaced))...)
}

// gap is the distance from service time to latency at one rank.
type gap struct {
	metrics.Figures
	rank
	subject string
	ms      float64
}

func (g *gap) widen(subject string, f metrics.Figures) {
	for _, r := range ranks {
		latency, service := r.of(f.Latency), r.of(f.Service)
		if latency == nil || service == nil {
			continue
		}
		if ms := *latency - *service; ms > g.ms && ms >= r.gapFloor && *latency >= gapRatio**service {
			*g = gap{f, r, subject, ms}
		}
	}
}

// gapNote speaks of the whole run if it can, and otherwise of the worst action.
func gapNote(m *metrics.Summary) []Note {
	var g gap
	if g.widen("Latency", m.Figures); g.ms == 0 {
		for _, name := range slices.Sorted(maps.Keys(m.Action)) {
			g.widen("The latency of "+name, m.Action[name])
		}
	}
	if g.ms == 0 {
		return nil
	}
	return []Note{{LatencyAboveService, fmt.Sprintf("%s is well above service time: %s against %s at %s. The difference comes from %s.",
		g.subject, termfmt.Millis(g.of(g.Latency)), termfmt.Millis(g.of(g.Service)), g.name, strings.Join(g.causes(m.Sessions), ", and from "))}}
}

// causes names what made up the difference.
func (g *gap) causes(sessions metrics.SessionFigures) []string {
	var causes []string
	var lag float64
	if ms := g.of(g.Lag); ms != nil {
		lag = *ms
	}
	waits := g.waits()
	switch delay := sessions.StartDelay.Max; {
	case g.FilledIn > 0:
		causes = append(causes, counted(g.FilledIn, "sample", "samples")+" filled in for the sessions that paced clients missed while they were held up")
	case g.ms-lag < realShare*g.ms: // lag explains it
	case delay != nil && *delay >= realShare*g.ms:
		causes = append(causes, "waiting for a free client (sessions started up to "+termfmt.Millis(delay)+" late)")
	case len(waits) == 0:
		causes = append(causes, "waiting to be sent")
	}
	causes = append(causes, waits...)
	if lag >= realShare*g.ms {
		causes = append(causes, "simload's own lag ("+termfmt.Millis(&lag)+")")
	}
	return causes
}

// waits names what attempts spent a real share of their waiting on.
func (g *gap) waits() (causes []string) {
	// The gap shows in at least the slowest hundredth of the attempts.
	least := g.ms / 1000 * float64(g.Count) / 100
	all := max(g.Waits.Connection+g.Waits.Limit+g.Waits.Item, least)
	for _, wait := range []struct {
		seconds float64
		cause   string
	}{
		{g.Waits.Limit, "queueing behind max_per_second"},
		{g.Waits.Item, "waiting for an item of a pool"},
		{g.Waits.Connection, "waiting for a free connection"},
	} {
		if wait.seconds > 0 && wait.seconds >= realShare*all {
			causes = append(causes, wait.cause)
		}
	}
	return causes
}

func lagNote(f metrics.Figures) []Note {
	for _, r := range ranks {
		lag, latency := r.of(f.Lag), r.of(f.Latency)
		if lag != nil && latency != nil && *lag >= r.lagFloor && *lag >= realShare**latency {
			return []Note{{GeneratorLag, fmt.Sprintf("simload itself was a bottleneck: at %s it ran %s late, against a latency of %s, "+
				"so latency overstates the target's delay. Lower the load, or give simload more cores or a machine of its own.",
				r.name, termfmt.Millis(lag), termfmt.Millis(latency))}}
		}
	}
	return nil
}

func generatorNote(problems []metrics.Problem) []Note {
	var count int64
	var kinds []string
	for _, problem := range problems {
		if strings.HasPrefix(problem.Kind, generatorPrefix) {
			count, kinds = count+problem.Count, append(kinds, problem.Kind)
		}
	}
	if count == 0 {
		return nil
	}
	return []Note{{GeneratorErrors, fmt.Sprintf("simload itself was a bottleneck: %s failed on its side (%s), through no fault of the target. "+
		"Follow the advice in the error's message, or lower the load.", counted(count, "action", "actions"), someOf(kinds))}}
}

func resentNote(f metrics.Figures) []Note {
	if f.Resent == 0 {
		return nil
	}
	return []Note{{Resent, fmt.Sprintf("%s of %s sent again, as a browser would, because the target closed an idle connection just as the request went out.",
		termfmt.Count(f.Resent), counted(f.Count, "request was", "requests were"))}}
}

func unpacedNotes(m *metrics.Summary, unpaced []string) []Note {
	var notes []Note
	var calm []string
	for _, name := range unpaced {
		action, d := worstStall(m.Population[name].Action)
		if action == "" {
			calm = append(calm, "population."+name)
			continue
		}
		notes = append(notes, Note{UncorrectedStall, fmt.Sprintf("Do not trust the percentiles of population.%s: %s stalled for %s, against a median of %s. "+
			"Clients without pace send nothing while they wait, so latency is not corrected and a stall counts only once for each. Set pace, or use arrivals.",
			name, action, termfmt.Millis(d.Max), termfmt.Millis(d.P50))})
	}
	if len(calm) > 0 {
		notes = append(notes, Note{Uncorrected, "Latency is not corrected for " + someOf(calm) + ": clients without pace slow down with the target, which can hide delay."})
	}
	return notes
}

// worstStall looks at each action alone, since a slow one among quick ones is no stall.
func worstStall(actions map[string]metrics.Figures) (action string, latency metrics.Distribution) {
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		d := actions[name].Latency
		if d.Max != nil && *d.Max >= max(stallFloor, stallRatio**d.P50) && (action == "" || *d.Max > *latency.Max) {
			action, latency = name, d
		}
	}
	return action, latency
}

func (p *page) notes(notes []Note) {
	if len(notes) == 0 {
		return
	}
	p.heading("Notes")
	for _, n := range notes {
		if n.Kind == Uncorrected {
			p.hang("  - ", n.Text, p.Faint)
		} else {
			p.hang("  "+p.Warn("!")+" ", n.Text, p.Warn)
		}
	}
}
