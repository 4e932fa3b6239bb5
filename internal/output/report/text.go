package report

import (
	"fmt"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Text returns the summary that people read after a run: the verdict first,
// then its grounds. It ends in a newline.
func (r Report) Text(color bool) string {
	p := &page{Palette: termfmt.New(color)}
	p.verdict(&r)
	p.guardrails(&r)
	p.thresholds(r.judgements)
	p.invariants(r.InvariantResults)
	p.faults(r.Faults)
	p.actions(&r.Metrics)
	p.forecast(r.Forecast)
	p.routes(r.Metrics.Route)
	p.times(&r.Metrics)
	p.timings(r.Metrics.Timing)
	p.behaviors(r.Metrics.Behavior)
	p.coverage(&r)
	p.sessions(&r.Metrics)
	p.outcomes(r.Metrics.Outcome)
	p.measures(r.Metrics.Measure)
	p.apart(r.Metrics.Apart)
	p.revisions(r.Revisions)
	p.gaps(r.Gaps)
	p.problems(r.Problems)
	p.notes(r.Notes)
	return p.String()
}

func (p *page) verdict(r *Report) {
	paint := p.Warn
	switch r.Result {
	case state.ResultPassed:
		paint = p.Good
	case state.ResultFailed:
		paint = p.Bad
	default:
	}
	word := termfmt.Safe(strings.ToUpper(string(r.Result))) + "  "
	under := strings.Repeat(" ", termfmt.Width(word))
	p.line(p.Bold(paint(word)) + p.Bold("simulation."+termfmt.Safe(r.Simulation)))
	if r.Reason != "" {
		p.hang(under, r.Reason, paint)
	}
	if r.Halt != nil {
		p.hang(under, r.Halt.Attribution(), paint)
	}
	if r.Window != nil {
		p.hang(under, r.Window.sentence(), p.Warn)
	}
	p.hang(under, r.extent(), plain)
	facts := fmt.Sprintf("run %s, seed %d", r.Run, r.Seed)
	p.hang(under, facts, p.Faint)
	if r.StartedAt != nil {
		p.hang(under, "started "+r.StartedAt.Format("2006-01-02 15:04:05 MST"), p.Faint)
	}
}

func (r *Report) extent() string {
	return counted(r.Metrics.Count, "action", "actions") + " in " + span(r.DurationS) + ", " + termfmt.Count(r.Metrics.Failed) + " failed"
}

// inWords says what the conditions of the default thresholds mean when they hold.
var inWords = map[string]string{
	"metrics.error_rate <= 0.01":                                          "at most 1% of actions failed",
	"metrics.sessions.dropped == 0 && metrics.sessions.shortfall <= 0.01": "the load that was asked for was sent",
	"metrics.sessions.failure_rate <= 0.01":                               "at most 1% of sessions failed",
	"metrics.sessions.behavior_failure_rate <= 0.01":                      "at most 1% of sessions failed other than by a failed action",
}

func (p *page) thresholds(judgements []state.ThresholdResult) {
	if len(judgements) == 0 {
		return
	}
	p.heading("Thresholds")
	width := 0
	for _, j := range judgements {
		width = max(width, termfmt.Width(termfmt.Safe(j.Name)))
	}
	for _, j := range judgements {
		mark, paint := p.sign(j.Verdict)
		lead := "  " + mark + " " + termfmt.Pad(termfmt.Safe(j.Name), width) + "  "
		if words := inWords[j.Condition]; words != "" && j.Verdict == state.Passed && j.Window == (state.Window{}) {
			p.hang(lead, words, plain)
			continue
		}
		p.hang(lead, oneLine(j.Condition), plain)
		for _, line := range grounds(j) {
			p.hang(strings.Repeat(" ", termfmt.Width(lead)), line, paint)
		}
	}
}

const noSamples = " has no samples"

// grounds are the figures that a threshold read, and whatever else explains its verdict.
func grounds(j state.ThresholdResult) []string {
	var lines []string
	if j.Window != (state.Window{}) {
		lines = append(lines, window(j.Window))
	}
	for _, f := range j.Figures {
		path := strings.TrimPrefix(f.Path, "metrics.")
		if f.Value == "null" {
			lines = append(lines, path+noSamples)
		} else {
			lines = append(lines, path+" is "+f.Format(j.Condition))
		}
	}
	if j.Error != "" {
		lines = append(lines, j.Error)
	}
	if j.Verdict == state.NoData {
		lines = append(lines, "no data, which fails")
	}
	if j.Verdict == state.Pending {
		lines = append(lines, "pending: there is nothing to judge yet")
	}
	return lines
}

func window(w state.Window) string {
	from, to := "the start", "the end"
	if w.After > 0 {
		from = value.FormatDuration(w.After)
	}
	if w.Until > 0 {
		to = value.FormatDuration(w.Until)
	}
	return "from " + from + " to " + to
}

func (p *page) revisions(revisions []Revision) {
	if len(revisions) == 0 {
		return
	}
	p.heading("Changed while running")
	for _, v := range revisions {
		var changes []string
		for _, c := range v.Changes {
			// The simulation's own line says nothing when a population's follows.
			if _, name, ok := strings.Cut(c.Address, ".population."); ok {
				changes = append(changes, c.Action+" population."+name)
			}
		}
		if len(changes) == 0 {
			changes = []string{"update settings"}
		}
		p.hang("  at "+span(v.AtS)+": ", strings.Join(changes, ", "), plain)
	}
}

func (p *page) gaps(gaps []Gap) {
	if len(gaps) == 0 {
		return
	}
	p.heading("Gaps, in which load was not sent or not counted")
	for _, g := range gaps {
		p.hang("  at "+span(g.AtS)+" for "+span(g.ForS)+": ", g.Reason, p.Warn)
	}
}

// generatorPrefix begins the kinds of error that say nothing about the target.
const generatorPrefix = "generator_"

func (p *page) problems(problems []metrics.Problem) {
	var own, others []metrics.Problem
	for _, problem := range problems {
		if strings.HasPrefix(problem.Kind, generatorPrefix) {
			own = append(own, problem)
		} else {
			others = append(others, problem)
		}
	}
	p.problemList("Errors", others)
	p.problemList("Errors from simload's own trouble, not the target's", own)
}

func (p *page) problemList(title string, problems []metrics.Problem) {
	if len(problems) == 0 {
		return
	}
	p.heading(title)
	width := len(termfmt.Count(problems[0].Count)) // the most frequent comes first
	for _, problem := range problems {
		lead := "  " + p.Bad(fmt.Sprintf("%*s", width, termfmt.Count(problem.Count))) + "  "
		p.hang(lead, problem.Kind+" in "+someOf(problem.Actions), plain)
		if problem.Message != "" {
			p.hang(strings.Repeat(" ", termfmt.Width(lead)), problem.Message, p.Faint)
		}
	}
}

func someOf(names []string) string {
	const shown = 3
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
