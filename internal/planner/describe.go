package planner

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

// A plan leaves out the settings that are at these defaults.
var defaultMaxClients = map[program.Model]int{program.Open: program.DefaultMaxClients, program.Closed: program.MaxClientsPerAgent}

// NewDesired describes a program for Diff. targets are the addresses that its load would be sent to.
func NewDesired(p *program.Program, targets []string) Desired {
	d := Desired{Simulations: map[string]Simulation{}, Dependencies: desiredDependencies(p), Targets: targets}
	for _, s := range p.Simulations {
		d.Simulations[s.Name] = desiredSimulation(s)
	}
	d.Pools = map[string]Pool{}
	for _, pool := range p.Pools {
		d.Pools[pool.Name] = desiredPool(pool)
	}
	return d
}

func desiredPool(p *program.Pool) Pool {
	return Pool{
		Items: NewItems(p.Keys, p.Rows, p.KeyIsSensitive), Peak: p.Peak,
		Settings: desiredSettings(p.Settings), Definitions: desiredDefinitions(p.Restoration),
	}
}

func desiredDefinitions(s *program.Simulation) map[string][]Setting {
	d := map[string][]Setting{}
	for _, def := range s.Definitions {
		d[def.Address] = desiredSettings(def.Settings)
	}
	return d
}

// AddBinary records the binary of an installed provider, so that a new binary is a change to every simulation
// and pool of p that uses the provider.
func (d Desired) AddBinary(p *program.Program, providerType, checksum string, usesMTLS bool) {
	settings := []Setting{{Name: "sha256", Text: checksum[:12], Digest: checksum}}
	if !usesMTLS {
		settings = append(settings, Setting{Name: "mtls", Text: "false", Digest: "false"})
	}
	usesProvider := func(a *program.Action) bool { return a.Provider != nil && a.Provider.Type == providerType }
	address := "required_providers." + providerType
	for _, s := range p.Simulations {
		if slices.ContainsFunc(s.Actions, usesProvider) {
			d.Simulations[s.Name].Definitions[address] = settings
		}
	}
	for _, pool := range p.Pools {
		if slices.ContainsFunc(pool.Restoration.Actions, usesProvider) {
			d.Pools[pool.Name].Definitions[address] = settings
		}
	}
}

func desiredSimulation(s *program.Simulation) Simulation {
	d := Simulation{
		Seed: s.Seed, Grace: s.Grace, Faults: s.Faults,
		Populations: map[string]Population{},
		Definitions: desiredDefinitions(s),
		Pools:       slices.Sorted(maps.Keys(s.MinFreeItems)),
	}
	d.Schedule = (*Schedule)(s.Schedule)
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

func desiredParam(s *program.Simulation, slot int) Setting {
	text := s.Params[slot].String()
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	if s.ParamSensitive[slot] {
		text = redact.Masked
	}
	return Setting{Name: s.ParamNames[slot], Text: text, Digest: digest}
}

func desiredSettings(settings []program.Setting) []Setting {
	d := make([]Setting, len(settings))
	for i, s := range settings {
		d[i] = Setting(s)
	}
	return d
}

func desiredPopulation(p *program.Population) Population {
	d := Population{
		Model: Arrivals, Load: desiredLoad(p.Load, p.Curve),
		Client: p.Client.Name, StateNames: p.Client.StateNames,
		Weights: map[string]float64{}, Area: Setting(p.AreaSetting),
		TotalSessions: p.TotalSessions, Settings: populationSettings(p),
	}
	if p.Model == program.Closed {
		d.Model, d.SpawnRate, d.DrainRate = Clients, p.SpawnRate, p.DrainRate
	} else {
		d.Per = p.Per
	}
	if t := p.Target; t != nil {
		d.Target = &Target{Outcome: t.Outcome, PerMinute: desiredLoad(t.PerMinute, t.Curve), Settle: t.Settle}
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
func populationSettings(p *program.Population) (settings []Setting) {
	add := func(written bool, name, text string) {
		if written {
			settings = append(settings, Setting{Name: name, Text: text, Digest: text})
		}
	}
	add(p.Pace > 0, "pace", value.FormatDuration(p.Pace))
	add(p.SessionsPerClient > 0, "sessions_per_client", termfmt.Count(p.SessionsPerClient))
	add(p.Poisson, "spacing", "poisson")
	add(p.Target != nil || p.MaxClients != defaultMaxClients[p.Model], "max_clients", termfmt.Count(int64(p.MaxClients)))
	add(p.Model == program.Open && p.MaxWait != program.DefaultMaxWait, "max_wait", value.FormatDuration(p.MaxWait))
	return settings
}

func desiredLoad(curve *traffic.Curve, name string) Load {
	if name == "" {
		return Load{Number: curve.At(0)}
	}
	repeats, zone := curve.Repeats()
	d := Load{Curve: name, Repeat: repeats}
	if zone != nil {
		d.Timezone = zone.String()
	}
	for _, point := range curve.Points() {
		d.Points = append(d.Points, Point(point))
	}
	return d
}

func desiredDependencies(p *program.Program) map[string]Dependency {
	all := map[string]Dependency{}
	for _, d := range p.Dependencies {
		all[d.Name] = Dependency{Listen: d.Listen, Upstream: d.Upstream, Digest: fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%+v", *d)))}
	}
	return all
}
