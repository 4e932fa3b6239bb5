package report

import (
	"fmt"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
)

// reached is empty for a run that has no behavior on record.
func (r *Report) reached() string {
	c := r.Coverage
	if c.Steps.Total == 0 {
		return ""
	}
	s := fmt.Sprintf("%d of %s", c.Steps.Reached, counted(int64(c.Steps.Total), "step", "steps"))
	if c.Branches.Total > 0 {
		s += fmt.Sprintf(" and %d of %s", c.Branches.Reached, counted(int64(c.Branches.Total), "branch", "branches"))
	}
	s += " reached"
	switch p := c.Paths; {
	case p == nil || len(p.OverTime) == 0:
	case p.BoundMet:
		s += fmt.Sprintf("; more than %s distinct paths by %s, where counting stopped", termfmt.Count(int64(p.Distinct)), lastNew(p))
	default:
		s += fmt.Sprintf("; %s, the last new one at %s of %s", counted(int64(p.Distinct), "distinct path", "distinct paths"), lastNew(p), span(r.DurationS))
	}
	return s
}

func lastNew(p *metrics.PathFigures) string { return span(p.OverTime[len(p.OverTime)-1].AtS) }

func neverReached(c metrics.Coverage) []string {
	return append(each(c.Steps.Never, func(step string) string { return "step " + step }), c.Branches.Never...)
}

func (p *page) coverage(r *Report) {
	const shown = 5
	if r.reached() == "" {
		return
	}
	p.heading("Coverage")
	p.hang("  ", r.reached(), plain)
	never, lead := neverReached(r.Coverage), "  never  "
	if len(never) > shown+1 {
		never = append(never[:shown], fmt.Sprintf("and %d more, which report -json lists", len(never)-shown))
	}
	for _, name := range never {
		p.hang(lead, name, p.Faint)
		lead = "         "
	}
}

func (m *markdown) coverage(r *Report) {
	if r.reached() != "" {
		m.line("\n**Coverage:** " + r.reached() + ".")
		m.list("Never reached", each(neverReached(r.Coverage), code), shownItems)
	}
}
