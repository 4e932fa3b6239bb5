package planner

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
)

func diffPopulations(want *Simulation, r run) []item {
	var items []item
	for _, name := range union(want.Populations, r.Applied.Populations) {
		old, next := find(r.Applied.Populations, name), find(want.Populations, name)
		var it item
		switch {
		case old == nil:
			it = newPopulation(next, r)
		case next == nil:
			it = deletedPopulation(name, old, r)
		default:
			if it = changedPopulation(name, old, next, r); len(it.parts) == 0 {
				continue
			}
		}
		items = append(items, asPopulation(name, it))
	}
	return items
}

func asPopulation(name string, it item) item {
	it.name, it.listed = populationPrefix+name, true
	return it
}

func newPopulation(p *Population, r run) item {
	it := item{action: Create, value: p.describe(), parts: diffMix(&Population{}, p)}
	if p.Pool != "" {
		it.parts = append(it.parts, item{action: Create, name: "pool", value: poolText(p.Pool)})
	}
	it.note, it.warning = p.entrance(r)
	return it
}

func deletedPopulation(name string, p *Population, r run) item {
	return item{action: Delete, value: p.describe(), note: draining(name, r)}
}

// draining says how many clients a population has to see off, if that is known.
func draining(name string, r run) string {
	if n := r.Active[name]; n > 0 {
		return "drains " + clientsText(float64(n))
	}
	return ""
}

func changedPopulation(name string, old, next *Population, r run) item {
	reasons := replacementReasons(old, next)
	if overlap(r.replace, populationAddresses(r.name, name)) {
		reasons = append(reasons, requested)
	}
	rest := append(diffRates(old, next), diffMix(old, next)...)
	if len(reasons) == 0 {
		return item{action: Update, parts: append(diffLoad(name, old, next, r), rest...)}
	}
	load := item{action: Create, name: string(next.Model), value: next.describe()}
	load.note, load.warning = next.entrance(r)
	gone := deletedPopulation(name, old, r)
	gone.name = string(old.Model)
	return item{action: Replace, parts: slices.Concat(reasons, []item{gone, load}, rest)}
}

// replacementReasons lists the changes that running clients cannot live through.
func replacementReasons(old, next *Population) []item {
	reasons := slices.Concat(
		changed("model", string(old.Model), string(next.Model), forcesReplacement),
		changed("client", clientText(old.Client), clientText(next.Client), forcesReplacement),
		changed("pool", poolText(old.Pool), poolText(next.Pool), forcesReplacement),
	)
	if old.Client != next.Client {
		return reasons
	}
	for _, it := range diffSettings("state.", named(old.StateNames), named(next.StateNames)) {
		it.note = forcesReplacement
		reasons = append(reasons, it)
	}
	return reasons
}

func clientText(name string) string {
	if name == "" {
		return "none"
	}
	return "client." + name
}

func poolText(name string) string {
	if name == "" {
		return "none"
	}
	return poolAddress(name)
}

func named(names []string) []Setting {
	settings := make([]Setting, len(names))
	for i, name := range names {
		settings[i].Name = name
	}
	return settings
}

func diffRates(old, next *Population) []item {
	if old.Model != Clients || next.Model != Clients {
		return nil
	}
	return slices.Concat(
		changed("spawn_rate", speedText(old.SpawnRate), speedText(next.SpawnRate), ""),
		changed("drain_rate", speedText(old.DrainRate), speedText(next.DrainRate), ""),
	)
}

// diffMix compares what a population's clients do, when and where.
func diffMix(old, next *Population) []item {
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
		settings = append(settings, Setting{Name: name, Text: exact(w), Digest: strconv.FormatFloat(w, 'g', -1, 64)})
	}
	return settings
}

func (p *Population) area() []Setting {
	if p.Area.Digest == "" {
		return nil
	}
	return []Setting{{Name: "area", Text: p.Area.Text, Digest: p.Area.Digest}}
}
