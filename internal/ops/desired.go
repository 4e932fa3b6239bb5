package ops

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/planner"
)

// A plan leaves out the settings that are at these defaults.
var defaultMaxClients = map[compile.Model]int{compile.Open: compile.DefaultMaxClients, compile.Closed: compile.ClientsPerAgent}

// desired describes a program in the planner's plain terms.
func desired(p *compile.Program, targets []string) planner.Desired {
	d := planner.Desired{Simulations: map[string]planner.Simulation{}, Dependencies: desiredDependencies(p), Targets: targets}
	for _, s := range p.Simulations {
		d.Simulations[s.Name] = desiredSimulation(s)
	}
	d.Pools = map[string]planner.Pool{}
	for _, pool := range p.Pools {
		d.Pools[pool.Name] = desiredPool(pool)
	}
	return d
}

func desiredPool(p *compile.Pool) planner.Pool {
	return planner.Pool{
		Items: planner.NewItems(p.Keys, p.Rows, p.KeyIsSensitive), Peak: p.Peak,
		Settings: desiredSettings(p.Settings), Definitions: desiredDefinitions(p.Restoration),
	}
}

func desiredDefinitions(s *compile.Simulation) map[string][]planner.Setting {
	d := map[string][]planner.Setting{}
	for _, def := range s.Definitions {
		d[def.Address] = desiredSettings(def.Settings)
	}
	return d
}

// defineBinaries makes a new binary a change to whatever uses its provider.
func defineBinaries(d planner.Desired, p *compile.Program, binaries map[string]host.Binary) {
	define := func(definitions map[string][]planner.Setting, s *compile.Simulation) {
		for _, a := range s.Actions {
			if a.Provider == nil || binaries[a.Provider.Type].Path == "" {
				continue
			}
			b := binaries[a.Provider.Type]
			settings := []planner.Setting{{Name: "sha256", Text: b.Checksum[:12], Digest: b.Checksum}}
			if b.NoTLS {
				settings = append(settings, planner.Setting{Name: "mtls", Text: "false", Digest: "false"})
			}
			definitions["required_providers."+a.Provider.Type] = settings
		}
	}
	for _, s := range p.Simulations {
		define(d.Simulations[s.Name].Definitions, s)
	}
	for _, pool := range p.Pools {
		define(d.Pools[pool.Name].Definitions, pool.Restoration)
	}
}

func desiredSimulation(s *compile.Simulation) planner.Simulation {
	d := planner.Simulation{
		Seed: s.Seed, Grace: s.Grace, Faults: s.Faults,
		Populations: map[string]planner.Population{},
		Definitions: desiredDefinitions(s),
		Pools:       slices.Sorted(maps.Keys(s.Needs)),
	}
	d.Schedule = (*planner.Schedule)(s.Schedule)
	delete(d.Definitions, "schedule") // it is compared with what is armed, not with a run
	if s.End != traffic.Never {
		d.Duration = new(s.End)
	}
	for slot := range s.ParamNames {
		d.Params = append(d.Params, desiredParam(s, slot))
	}
	for _, p := range s.Populations {
		d.Populations[p.Name] = desiredPopulation(p)
		d.EndsWithSessions = d.EndsWithSessions || s.EndsWithPopulations && p.TotalSessions > 0
	}
	return d
}

func desiredParam(s *compile.Simulation, slot int) planner.Setting {
	text := s.Params[slot].String()
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	if s.ParamSensitive[slot] {
		text = redact.Masked
	}
	return planner.Setting{Name: s.ParamNames[slot], Text: text, Digest: digest}
}

func desiredSettings(settings []compile.Setting) []planner.Setting {
	d := make([]planner.Setting, len(settings))
	for i, s := range settings {
		d[i] = planner.Setting(s)
	}
	return d
}

func desiredPopulation(p *compile.Population) planner.Population {
	d := planner.Population{
		Model: planner.Arrivals, Load: desiredLoad(p.Load, p.Curve),
		Client: p.Client.Name, StateNames: p.Client.StateNames,
		Weights: map[string]float64{}, Area: planner.Setting(p.AreaSetting),
		TotalSessions: p.TotalSessions, Settings: populationSettings(p),
	}
	if p.Model == compile.Closed {
		d.Model, d.SpawnRate, d.DrainRate = planner.Clients, p.SpawnRate, p.DrainRate
	} else {
		d.Per = p.Per
	}
	if t := p.Target; t != nil {
		d.Target = &planner.Target{Outcome: t.Outcome, PerMinute: desiredLoad(t.PerMinute, t.Curve), Settle: t.Settle}
	}
	if p.Pool != nil {
		d.Pool = p.Pool.Name
	}
	for _, w := range p.Mix {
		d.Weights[w.Behavior.Name] = w.Weight
	}
	return d
}

// populationSettings lists those that are not at their defaults.
func populationSettings(p *compile.Population) (settings []planner.Setting) {
	add := func(written bool, name, text string) {
		if written {
			settings = append(settings, planner.Setting{Name: name, Text: text, Digest: text})
		}
	}
	add(p.Pace > 0, "pace", value.FormatDuration(p.Pace))
	add(p.SessionsPerClient > 0, "sessions_per_client", termfmt.Count(p.SessionsPerClient))
	add(p.Poisson, "spacing", "poisson")
	add(p.Target != nil || p.MaxClients != defaultMaxClients[p.Model], "max_clients", termfmt.Count(int64(p.MaxClients)))
	add(p.Model == compile.Open && p.MaxWait != compile.DefaultMaxWait, "max_wait", value.FormatDuration(p.MaxWait))
	return settings
}

func desiredLoad(curve *traffic.Curve, name string) planner.Load {
	if name == "" {
		return planner.Load{Number: curve.At(0)}
	}
	repeats, zone := curve.Repeats()
	d := planner.Load{Curve: name, Repeat: repeats}
	if zone != nil {
		d.Timezone = zone.String()
	}
	for _, point := range curve.Points() {
		d.Points = append(d.Points, planner.Point(point))
	}
	return d
}
