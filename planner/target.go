package planner

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/value"
)

// Target is the rate of an outcome to which a population of clients is steered.
// The population's own Load is then the number of clients that it starts with.
type Target struct {
	Outcome string `json:"outcome"`
	// PerMinute is in outcomes a minute.
	PerMinute Load          `json:"per_minute"`
	Settle    time.Duration `json:"settle_ns"`
}

// aim is such as "steered to 3,000 dropoffs a minute".
func (t *Target) aim() string {
	if t.PerMinute.isCurve() {
		return fmt.Sprintf("steered to %s on curve.%s", t.Outcome, t.PerMinute.Curve)
	}
	return fmt.Sprintf("steered to %s %s a minute", exact(t.PerMinute.Number), t.Outcome)
}

// rate leaves a curve's name out of the digest, as renaming one changes no load.
func (t *Target) rate() Setting {
	l := t.PerMinute
	s := Setting{Name: "target.per_minute", Text: exact(l.Number), Digest: fmt.Sprint(l.Number, l.Points)}
	if l.isCurve() {
		curve := l.lap()
		end, _ := curve.End()
		s.Text = fmt.Sprintf("%s  curve.%s: %s, peak %s", sparkline(curve), l.Curve, value.FormatDuration(end), exact(curve.Peak(end)))
	}
	return s
}

func (p *Population) target() []Setting {
	t := p.Target
	if t == nil {
		return nil
	}
	plain := func(name, text string) Setting { return Setting{Name: "target." + name, Text: text, Digest: text} }
	settings := []Setting{plain("outcome", t.Outcome), t.rate()}
	if t.PerMinute.Repeat {
		settings = append(settings, plain("repeat", "true"))
	}
	if t.PerMinute.Timezone != "" {
		settings = append(settings, plain("timezone", t.PerMinute.Timezone))
	}
	return append(settings, plain("start", clientsText(p.Load.Number)), plain("settle", value.FormatDuration(t.Settle)))
}

// diffSteering is the line for a population that gains or loses its target.
func diffSteering(old, next *Population) []item {
	if old.Target != nil && next.Target != nil {
		return nil
	}
	return changed(string(Clients), old.brief(), next.brief(), "")
}
