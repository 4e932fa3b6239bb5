package planner

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
)

func diffPopulations(want *Simulation, r run) []line {
	var lines []line
	for _, name := range sortedUnion(want.Populations, r.Applied.Populations) {
		old, next := lookup(r.Applied.Populations, name), lookup(want.Populations, name)
		var ln line
		switch {
		case old == nil:
			ln = newPopulation(next, r)
		case next == nil:
			ln = deletedPopulation(name, old, r)
		default:
			ln = changedPopulation(name, old, next, r)
			if len(ln.children) == 0 {
				continue
			}
		}
		lines = append(lines, asPopulation(name, ln))
	}
	return lines
}

func asPopulation(name string, ln line) line {
	ln.name, ln.isChange = populationPrefix+name, true
	return ln
}

func newPopulation(p *Population, r run) line {
	ln := line{action: Create, value: p.describe(), children: diffMix(&Population{}, p)}
	if p.Pool != "" {
		ln.children = append(ln.children, line{action: Create, name: "pool", value: referenceText("pool", p.Pool)})
	}
	ln.note, ln.warning = p.startNote(r)
	return ln
}

func deletedPopulation(name string, p *Population, r run) line {
	ln := line{action: Delete, value: p.describe()}
	if n := r.Active[name]; n > 0 {
		ln.note = "drains " + clientsText(float64(n))
	}
	return ln
}

func changedPopulation(name string, old, next *Population, r run) line {
	reasons := replacementReasons(old, next)
	if sharesAny(r.replace, populationAddresses(r.name, name)) {
		reasons = append(reasons, replaceRequested)
	}
	otherChanges := append(diffRates(old, next), diffMix(old, next)...)
	if len(reasons) == 0 {
		return line{action: Update, children: append(diffLoad(name, old, next, r), otherChanges...)}
	}
	newLoad := line{action: Create, name: string(next.Model), value: next.describe()}
	newLoad.note, newLoad.warning = next.startNote(r)
	oldLoad := deletedPopulation(name, old, r)
	oldLoad.name = string(old.Model)
	return line{action: Replace, children: slices.Concat(reasons, []line{oldLoad, newLoad}, otherChanges)}
}

// replacementReasons returns the changes that cannot be applied to running clients.
func replacementReasons(old, next *Population) []line {
	reasons := slices.Concat(
		diffValue("model", string(old.Model), string(next.Model), forcesReplacement),
		diffValue("client", referenceText("client", old.Client), referenceText("client", next.Client), forcesReplacement),
		diffValue("pool", referenceText("pool", old.Pool), referenceText("pool", next.Pool), forcesReplacement),
	)
	if old.Client != next.Client {
		return reasons
	}
	for _, ln := range diffSettings("state.", namesAsSettings(old.StateNames), namesAsSettings(next.StateNames)) {
		ln.note = forcesReplacement
		reasons = append(reasons, ln)
	}
	return reasons
}

func namesAsSettings(names []string) []Setting {
	settings := make([]Setting, len(names))
	for i, name := range names {
		settings[i].Name = name
	}
	return settings
}

func diffRates(old, next *Population) []line {
	if old.Model != Clients || next.Model != Clients {
		return nil
	}
	return slices.Concat(
		diffValue("spawn_rate", speedText(old.SpawnRate), speedText(next.SpawnRate), ""),
		diffValue("drain_rate", speedText(old.DrainRate), speedText(next.DrainRate), ""),
	)
}

// diffMix compares all of a population but its load and ramp rates: its target, settings, behavior weights and area.
func diffMix(old, next *Population) []line {
	return slices.Concat(
		diffSettings("", old.target(), next.target()),
		diffSettings("", old.settings(), next.settings()),
		diffSettings("behaviors.", old.weights(), next.weights()),
		diffSettings("", old.area(), next.area()),
	)
}

func (p *Population) settings() []Setting {
	var settings settingList
	settings.add(p.Load.Repeat, "repeat", "true")
	settings.add(p.Load.Timezone != "", "timezone", p.Load.Timezone)
	settings.add(p.per() != time.Second, "per", value.FormatDuration(p.per()))
	settings.add(p.TotalSessions > 0, "total_sessions", termfmt.Count(p.TotalSessions))
	return append(settings, p.Settings...)
}

func (p *Population) weights() []Setting {
	var settings []Setting
	for _, name := range slices.Sorted(maps.Keys(p.Weights)) {
		w := p.Weights[name]
		settings = append(settings, Setting{Name: name, Text: formatNumber(w), Digest: strconv.FormatFloat(w, 'g', -1, 64)})
	}
	return settings
}

func (p *Population) area() []Setting {
	if p.Area.Digest == "" {
		return nil
	}
	return []Setting{{Name: "area", Text: p.Area.Text, Digest: p.Area.Digest}}
}

// referenceText formats an optional reference to a block, such as "pool.riders" or "none".
func referenceText(blockType, name string) string {
	if name == "" {
		return "none"
	}
	return blockType + "." + name
}

// Target is the rate of an outcome that a closed population is steered towards. The population's own Load is then the
// number of clients that it starts with.
type Target struct {
	Outcome string `json:"outcome"`
	// PerMinute is in outcomes a minute.
	PerMinute Load          `json:"per_minute"`
	Settle    time.Duration `json:"settle_ns"`
}

// describe returns a text such as "steered to 3,000 dropoffs a minute".
func (t *Target) describe() string {
	if t.PerMinute.isCurve() {
		return fmt.Sprintf("steered to %s on curve.%s", t.Outcome, t.PerMinute.Curve)
	}
	return fmt.Sprintf("steered to %s %s a minute", formatNumber(t.PerMinute.Number), t.Outcome)
}

// rate returns the per_minute setting. Its digest leaves out the curve's name, since renaming a curve changes no load.
func (t *Target) rate() Setting {
	l := t.PerMinute
	s := Setting{Name: "target.per_minute", Text: formatNumber(l.Number), Digest: fmt.Sprint(l.Number, l.Points)}
	if l.isCurve() {
		s.Text = l.summary(formatNumber)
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
