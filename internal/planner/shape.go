package planner

import (
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/traffic"
)

const sparkWidth = 16

// sparkline draws one pass of a curve. Each bar is the highest value in its part,
// so that a short spike shows.
func sparkline(c *traffic.Curve) string {
	length, _ := c.End()
	peak, points := c.Peak(length), c.Points()
	line := make([]rune, sparkWidth)
	for i := range line {
		from, to := length/sparkWidth*time.Duration(i), length/sparkWidth*time.Duration(i+1)
		high := max(c.At(from), c.At(to-1))
		for ; len(points) > 0 && (points[0].At < to || i == sparkWidth-1); points = points[1:] {
			if points[0].At > from {
				high = max(high, points[0].Value)
			}
		}
		if line[i] = termfmt.Bar(0); peak > 0 {
			line[i] = termfmt.Bar(high / peak)
		}
	}
	return string(line)
}

// count says how many arrivals a population has ahead of it, if it has an end.
func (p *Population) count(r run) string {
	if p.Model != Arrivals {
		return ""
	}
	curve := p.Load.curve(r)
	end, ownEnd := curve.End()
	if r.want.Duration != nil {
		end = min(end, *r.want.Duration)
	}
	if end == traffic.Never {
		if p.TotalSessions > 0 && r.elapsed == 0 && curve.Peak(end) > 0 {
			return arrivalsText(p.TotalSessions)
		}
		return ""
	}
	n := traffic.Total(curve, end) - traffic.Total(curve, min(r.elapsed, end))
	if p.TotalSessions > 0 {
		n, ownEnd = min(n, p.TotalSessions), true
	}
	switch {
	case r.elapsed > 0 && p.TotalSessions > 0, r.want.EndsWithSessions && !ownEnd:
		return "up to " + arrivalsText(n)
	case r.elapsed > 0:
		return arrivalsText(n) + " from now"
	case p.Load.Timezone != "":
		return arrivalsText(n) + " if it starts now"
	}
	return arrivalsText(n)
}

func arrivalsText(n int64) string {
	if n == 1 {
		return "1 arrival"
	}
	return termfmt.Count(n) + " arrivals"
}
