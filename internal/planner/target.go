package planner

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/base/value"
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
		s.Text = l.summary(exact)
	}
	return s
}

func (p *Population) target() []Setting {
	t := p.Target
	if t == nil {
		return nil
	}
	var settings settingList
	settings.add(true, "target.outcome", t.Outcome)
	settings = append(settings, t.rate())
	settings.add(t.PerMinute.Repeat, "target.repeat", "true")
	settings.add(t.PerMinute.Timezone != "", "target.timezone", t.PerMinute.Timezone)
	settings.add(true, "target.start", clientsText(p.Load.Number))
	settings.add(true, "target.settle", value.FormatDuration(t.Settle))
	return settings
}

// diffSteering is the line for a population that gains or loses its target.
func diffSteering(old, next *Population) []item {
	if old.Target != nil && next.Target != nil {
		return nil
	}
	return changed(string(Clients), old.brief(), next.brief(), "")
}
