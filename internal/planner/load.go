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

// curve returns the load on the clock of a run.
func (l Load) curve(r run) *traffic.Curve {
	switch {
	case !l.isCurve():
		return traffic.Constant(l.Number)
	case !l.Repeat:
		return l.lap()
	}
	zone, _ := tz.Load(l.Timezone) // nil when there is none
	return l.lap().Repeat(zone).StartingAt(r.now.Add(-r.elapsed))
}

// lap returns one pass of a load that is a curve.
func (l Load) lap() *traffic.Curve {
	points := make([]traffic.Point, len(l.Points))
	for i, p := range l.Points {
		points[i] = traffic.Point(p)
	}
	return traffic.NewCurve(points)
}

// at returns the present load of a run, as the engine would run it: clients come whole.
func (p *Population) at(r run) float64 {
	if p.Model == Clients {
		return float64(p.Load.curve(r).Level(r.elapsed))
	}
	return p.Load.curve(r).At(r.elapsed)
}

// describe is such as "50 clients" or "▁▄█▄▁  curve.peak: 40m, peak 20 arrivals/s".
func (p *Population) describe() string {
	if p.Target != nil {
		return p.Target.aim()
	}
	if !p.Load.isCurve() {
		return p.amount(p.Load.Number, exact)
	}
	return p.Load.summary(func(peak float64) string { return p.amount(peak, exact) })
}

// summary describes a load that is a curve.
func (l Load) summary(amount func(float64) string) string {
	curve := l.lap()
	end, _ := curve.End()
	return fmt.Sprintf("%s  curve.%s: %s, peak %s", sparkline(curve), l.Curve, value.FormatDuration(end), amount(curve.Peak(end)))
}

// brief is describe for a line whose name already gives the unit.
func (p *Population) brief() string {
	switch {
	case p.Load.isCurve(), p.Target != nil:
		return p.describe()
	case p.Model == Arrivals:
		return exact(p.Load.Number*p.per().Seconds()) + p.unit()
	}
	return exact(p.Load.Number)
}

func (p *Population) amount(v float64, format func(float64) string) string {
	if p.Model == Clients {
		return clientsText(v)
	}
	text := format(v * p.per().Seconds())
	if text == "1" {
		return "1 arrival" + p.unit()
	}
	return text + " arrivals" + p.unit()
}

func (p *Population) per() time.Duration { return cmp.Or(p.Per, time.Second) }

func (p *Population) unit() string {
	if p.per() == time.Second {
		return "/s"
	}
	return "/" + value.FormatDuration(p.per())
}

// entrance says how a new population's load comes on, in a run that may be
// under way.
func (p *Population) entrance(r run) (note, warning string) {
	switch {
	case p.Target != nil:
		return "", ""
	case p.Load.isCurve() && r.elapsed > 0:
		return p.count(r), p.jump(0, r)
	case p.Model == Clients && !p.Load.isCurve():
		return p.ramp(0), ""
	}
	return p.count(r), ""
}

func diffLoad(name string, old, next *Population, r run) []item {
	if old.Target != nil || next.Target != nil {
		return diffSteering(old, next)
	}
	if old.Load.Number == next.Load.Number && slices.Equal(old.Load.Points, next.Load.Points) &&
		old.Load.Repeat == next.Load.Repeat && old.Load.Timezone == next.Load.Timezone {
		return nil
	}
	it := item{action: Update, name: string(next.Model), was: old.brief(), value: next.brief()}
	if it.was == it.value {
		it.was, it.note = "", "its shape changed"
	}
	planned := old.at(r)
	from := planned
	if active, known := r.Active[name]; known && next.Model == Clients {
		from = float64(active)
	}
	switch {
	case next.Model == Clients && !next.Load.isCurve():
		it.note = next.ramp(from)
		if it.note != "" && (from != planned || old.Load.isCurve()) {
			it.note += ", from " + exact(from) + " now"
		}
	case old.Load.isCurve() || next.Load.isCurve():
		it.warning = next.jump(from, r)
		if count := next.count(r); count != "" {
			it.note = strings.TrimPrefix(it.note+"; "+count, "; ")
		}
	default:
		it.note = "at once"
	}
	return []item{it}
}

// ramp says how long a plain number of clients takes to reach: "35s at 10/s".
func (p *Population) ramp(from float64) string {
	steps, rate := p.at(run{})-from, p.SpawnRate
	if steps < 0 {
		steps, rate = -steps, p.DrainRate
	}
	switch {
	case steps == 0:
		return ""
	case rate == 0:
		return speedText(rate)
	}
	const century = 100 * 365 * 24 * 3600 // seconds; well within a Duration
	seconds, unit := steps/rate, time.Millisecond
	if seconds > century {
		return "over a century at " + speedText(rate)
	}
	if seconds >= 10 {
		unit = time.Second
	}
	took := max(time.Duration(seconds*float64(time.Second)).Round(unit), unit)
	return value.FormatDuration(took) + " at " + speedText(rate)
}

// jump says what the load does at the moment of the apply. A curve is joined at
// the run's present time, not at its beginning.
func (p *Population) jump(from float64, r run) string {
	when := value.FormatDuration(r.elapsed.Truncate(time.Second)) + " into the run"
	to := p.at(r)
	if end, ends := p.Load.curve(r).End(); ends && end < r.elapsed {
		return fmt.Sprintf("The curve is already over, %s: the load is 0 from now.", when)
	}
	if p.amount(from, termfmt.Number) == p.amount(to, termfmt.Number) {
		return ""
	}
	return fmt.Sprintf("The load jumps from %s to %s, %s.", termfmt.Number(from*p.per().Seconds()), p.amount(to, termfmt.Number), when)
}

func clientsText(n float64) string {
	if n == 1 {
		return "1 client"
	}
	return exact(n) + " clients"
}

func speedText(perSecond float64) string {
	if perSecond == 0 {
		return "at once"
	}
	return exact(perSecond) + "/s"
}

// exact writes a number as the user did, without the noise that arithmetic
// leaves in its last digits.
func exact(v float64) string {
	if rounded := math.Round(v*1e9) / 1e9; rounded != 0 && v < 1e6 {
		v = rounded
	}
	return humanize.Commaf(v)
}
