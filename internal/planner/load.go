package planner

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/tz"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/traffic"
)

func (l Load) isCurve() bool { return len(l.Points) > 0 }

// curve returns the load as a curve in the run's time.
func (l Load) curve(r run) *traffic.Curve {
	switch {
	case !l.isCurve():
		return traffic.Constant(l.Number)
	case !l.Repeat:
		return l.cycle()
	}
	zone, _ := tz.Load(l.Timezone) // nil when there is none
	return l.cycle().Repeat(zone).StartingAt(r.now.Add(-r.elapsed))
}

// cycle returns one cycle of a load that is a curve.
func (l Load) cycle() *traffic.Curve {
	points := make([]traffic.Point, len(l.Points))
	for i, p := range l.Points {
		points[i] = traffic.Point(p)
	}
	return traffic.NewCurve(points)
}

// loadAt returns the load at the run's present time. Clients are rounded, as the engine rounds them.
func (p *Population) loadAt(r run) float64 {
	if p.Model == Clients {
		return float64(p.Load.curve(r).Level(r.elapsed))
	}
	return p.Load.curve(r).At(r.elapsed)
}

// describe returns a text such as "50 clients" or "▁▄█▄▁  curve.peak: 40m, peak 20 arrivals/s".
func (p *Population) describe() string {
	if p.Target != nil {
		return p.Target.describe()
	}
	if !p.Load.isCurve() {
		return p.formatLoad(p.Load.Number, formatNumber)
	}
	return p.Load.summary(func(peak float64) string { return p.formatLoad(peak, formatNumber) })
}

// summary describes a load that is a curve.
func (l Load) summary(amount func(float64) string) string {
	curve := l.cycle()
	end, _ := curve.End()
	return fmt.Sprintf("%s  curve.%s: %s, peak %s", sparkline(curve), l.Curve, value.FormatDuration(end),
		amount(curve.Peak(end)))
}

// shortText is describe without the word "clients" or "arrivals", for a line whose name already has it.
func (p *Population) shortText() string {
	switch {
	case p.Load.isCurve(), p.Target != nil:
		return p.describe()
	case p.Model == Arrivals:
		return formatNumber(p.Load.Number*p.per().Seconds()) + p.unit()
	}
	return formatNumber(p.Load.Number)
}

func (p *Population) formatLoad(v float64, format func(float64) string) string {
	if p.Model == Clients {
		return clientsText(v)
	}
	return plural(format(v*p.per().Seconds()), "arrival") + p.unit()
}

func (p *Population) per() time.Duration { return cmp.Or(p.Per, time.Second) }

func (p *Population) unit() string {
	if p.per() == time.Second {
		return "/s"
	}
	return "/" + value.FormatDuration(p.per())
}

// startNote returns a note on how a new population's load starts, and a warning if it jumps in a run under way.
func (p *Population) startNote(r run) (note, warning string) {
	switch {
	case p.Target != nil:
		return "", ""
	case p.Load.isCurve() && r.elapsed > 0:
		return p.arrivalsNote(r), p.jumpWarning(0, r)
	case p.Model == Clients && !p.Load.isCurve():
		return p.rampNote(0), ""
	}
	return p.arrivalsNote(r), ""
}

func diffLoad(name string, old, next *Population, r run) []line {
	if old.Target != nil && next.Target != nil {
		return nil // diffMix compares the targets
	}
	if old.Target != nil || next.Target != nil {
		return diffValue(string(Clients), old.shortText(), next.shortText(), "")
	}
	if old.Load.Number == next.Load.Number && slices.Equal(old.Load.Points, next.Load.Points) &&
		old.Load.Repeat == next.Load.Repeat && old.Load.Timezone == next.Load.Timezone {
		return nil
	}
	ln := line{action: Update, name: string(next.Model), oldValue: old.shortText(), value: next.shortText()}
	if ln.oldValue == ln.value {
		ln.oldValue, ln.note = "", "its shape changed"
	}
	planned := old.loadAt(r)
	from := planned
	if active, known := r.Active[name]; known && next.Model == Clients {
		from = float64(active)
	}
	switch {
	case next.Model == Clients && !next.Load.isCurve():
		ln.note = next.rampNote(from)
		if ln.note != "" && (from != planned || old.Load.isCurve()) {
			ln.note += ", from " + formatNumber(from) + " now"
		}
	case old.Load.isCurve() || next.Load.isCurve():
		ln.warning = next.jumpWarning(from, r)
		if count := next.arrivalsNote(r); count != "" {
			ln.note = strings.TrimPrefix(ln.note+"; "+count, "; ")
		}
	default:
		ln.note = "at once"
	}
	return []line{ln}
}

// rampNote says how long it takes to get from a number of clients to the population's, such as "35s at 10/s".
func (p *Population) rampNote(from float64) string {
	clients, rate := p.loadAt(run{})-from, p.SpawnRate
	if clients < 0 {
		clients, rate = -clients, p.DrainRate
	}
	switch {
	case clients == 0:
		return ""
	case rate == 0:
		return speedText(rate)
	}
	const century = 100 * 365 * 24 * 3600 // seconds; well within a Duration
	seconds, unit := clients/rate, time.Millisecond
	if seconds > century {
		return "over a century at " + speedText(rate)
	}
	if seconds >= 10 {
		unit = time.Second
	}
	took := max(time.Duration(seconds*float64(time.Second)).Round(unit), unit)
	return value.FormatDuration(took) + " at " + speedText(rate)
}

// jumpWarning says how the load jumps on apply, or returns "". A new curve starts at the run's elapsed time, not at 0.
func (p *Population) jumpWarning(from float64, r run) string {
	when := value.FormatDuration(r.elapsed.Truncate(time.Second)) + " into the run"
	to := p.loadAt(r)
	if end, ends := p.Load.curve(r).End(); ends && end < r.elapsed {
		return fmt.Sprintf("The curve is already over, %s: the load is 0 from now.", when)
	}
	if p.formatLoad(from, termfmt.Number) == p.formatLoad(to, termfmt.Number) {
		return ""
	}
	return fmt.Sprintf("The load jumps from %s to %s, %s.", termfmt.Number(from*p.per().Seconds()),
		p.formatLoad(to, termfmt.Number), when)
}

func clientsText(n float64) string { return plural(formatNumber(n), "client") }

func plural(count, noun string) string {
	if count == "1" {
		return count + " " + noun
	}
	return count + " " + noun + "s"
}

func speedText(perSecond float64) string {
	if perSecond == 0 {
		return "at once"
	}
	return formatNumber(perSecond) + "/s"
}

// formatNumber formats a number as the user wrote it, without floating-point noise in its last digits.
func formatNumber(v float64) string {
	if rounded := math.Round(v*1e9) / 1e9; rounded != 0 && v < 1e6 {
		v = rounded
	}
	return humanize.Commaf(v)
}

const sparkWidth = 16

// sparkline draws one cycle of a curve. Each bar is the highest value in its interval, so a short spike shows.
func sparkline(c *traffic.Curve) string {
	length, _ := c.End()
	peak, points := c.Peak(length), c.Points()
	bars := make([]rune, sparkWidth)
	for i := range bars {
		from, to := length/sparkWidth*time.Duration(i), length/sparkWidth*time.Duration(i+1)
		high := max(c.At(from), c.At(to-1))
		for ; len(points) > 0 && (points[0].At < to || i == sparkWidth-1); points = points[1:] {
			if points[0].At > from {
				high = max(high, points[0].Value)
			}
		}
		bars[i] = termfmt.Bar(0)
		if peak > 0 {
			bars[i] = termfmt.Bar(high / peak)
		}
	}
	return string(bars)
}

// arrivalsNote says how many arrivals an open population has left, if it has an end.
func (p *Population) arrivalsNote(r run) string {
	if p.Model != Arrivals {
		return ""
	}
	curve := p.Load.curve(r)
	end, endsByItself := curve.End()
	if r.want.Duration != nil {
		end = min(end, *r.want.Duration)
	}
	if end == traffic.Never {
		if p.TotalSessions > 0 && r.elapsed == 0 && curve.Peak(end) > 0 {
			return arrivalsText(p.TotalSessions)
		}
		return ""
	}
	n := traffic.TotalArrivals(curve, end) - traffic.TotalArrivals(curve, min(r.elapsed, end))
	if p.TotalSessions > 0 {
		n, endsByItself = min(n, p.TotalSessions), true
	}
	switch {
	case r.elapsed > 0 && p.TotalSessions > 0, r.want.EndsWithSessions && !endsByItself:
		return "up to " + arrivalsText(n)
	case r.elapsed > 0:
		return arrivalsText(n) + " from now"
	case p.Load.Timezone != "":
		return arrivalsText(n) + " if it starts now"
	}
	return arrivalsText(n)
}

func arrivalsText(n int64) string { return plural(termfmt.Count(n), "arrival") }
