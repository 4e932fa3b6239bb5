package program

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// Rates of arrivals are summed as numbers of clients are, in whole parts. The
// largest has rateParts of them, and rateSlack forgives the rounding.
const (
	rateParts = 1e9
	rateSlack = 1e-5
)

// LimitViolation is one way in which a simulation asks for more than its limits allow.
type LimitViolation struct {
	Range hcl.Range
	Limit string
	// what follows "the simulation" in a sentence.
	Description string
}

func (s *Simulation) LimitViolations(durationAt hcl.Range) (all []LimitViolation) {
	add := func(at hcl.Range, limit, format string, args ...any) {
		all = append(all, LimitViolation{at, limit, fmt.Sprintf(format, args...)})
	}
	l := s.Limits
	if peak, at := s.peak(Closed); l.MaxClients > 0 && peak > float64(l.MaxClients) {
		add(at, "max_clients", "peaks at %s clients, and its limits have max_clients = %d", termfmt.Count(int64(peak)), l.MaxClients)
	}
	if peak, at := s.peak(Open); l.MaxPerSecond > 0 && peak > l.MaxPerSecond*(1+rateSlack) {
		add(at, "max_per_second", "peaks at %s arrivals a second, and its limits have max_per_second = %s", rule.FormatNumber(math.Round(peak*1e4)/1e4), rule.FormatNumber(l.MaxPerSecond))
	}
	if l.MaxDuration == 0 {
		return all
	}
	longest := value.FormatDuration(l.MaxDuration)
	if !s.EndsWithPopulations && s.End != traffic.Never {
		if s.End > l.MaxDuration {
			add(durationAt, "max_duration", "lasts %s, and its limits have max_duration = %q", value.FormatDuration(s.End), longest)
		}
		return all
	}
	for _, p := range s.Populations {
		if end := p.curveEnd(); end != traffic.Never && end > l.MaxDuration && durationAt.Empty() {
			add(p.LoadRange, "max_duration", "follows a curve of %s, and its limits have max_duration = %q", value.FormatDuration(end), longest)
		}
	}
	return all
}

// peak returns the most that the populations of one model ask for together, in
// clients or in arrivals a second, and where the largest of them is written.
func (s *Simulation) peak(m Model) (float64, hcl.Range) {
	var demands []Demand
	for _, p := range s.Populations {
		if d := demandOf(p, min(s.End, p.curveEnd())); p.Model == m && p.Load.Peak(d.end) > 0 {
			demands = append(demands, d)
		}
	}
	if len(demands) == 0 || s.Limits == (Limits{}) {
		return 0, hcl.Range{}
	}
	largest := slices.MaxFunc(demands, func(x, y Demand) int { return cmp.Compare(x.Load.Peak(x.end), y.Load.Peak(y.end)) })
	scale := 1.0
	if m == Open {
		scale = rateParts / largest.Load.Peak(largest.end)
		for i, d := range demands {
			demands[i].Population = &Population{Load: d.Load.Scale(scale), MaxClients: math.MaxInt32}
		}
	}
	return float64(PeakDemand(demands)) / scale, largest.LoadRange
}
