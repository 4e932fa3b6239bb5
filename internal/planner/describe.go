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

// NewDesired describes a program for Diff. targets are the addresses that its load would be sent to.
func NewDesired(prog *program.Program, targets []string) Desired {
	d := Desired{
		Simulations: map[string]Simulation{}, Pools: map[string]Pool{}, Dependencies: map[string]Dependency{},
		Targets: targets,
	}
	for _, s := range prog.Simulations {
		d.Simulations[s.Name] = desiredSimulation(s)
	}
	for _, pool := range prog.Pools {
		d.Pools[pool.Name] = Pool{
			Items: NewItems(pool.Keys, pool.Rows, pool.KeyIsSensitive), Peak: pool.Peak,
			Settings: desiredSettings(pool.Settings), Definitions: desiredDefinitions(pool.Restoration),
		}
	}
	for _, dependency := range prog.Dependencies {
		d.Dependencies[dependency.Name] = desiredDependency(dependency, prog.DependencySettings[dependency.Name])
	}
	return d
}

func desiredDependency(d *program.Dependency, settings []program.Setting) Dependency {
	// The digest of this text is stored, so a change to its form would restart every applied proxy.
	text := fmt.Appendf(nil, "{Name:%s Listen:%s Upstream:%s PreserveHost:%t TLS:%s}",
		d.Name, d.Listen, d.Upstream, d.PreserveHost, d.TLS)
	for _, s := range settings {
		text = fmt.Appendf(text, " %s:%s", s.Name, s.Digest)
	}
	return Dependency{Listen: d.Listen, Upstream: d.Upstream, Digest: fmt.Sprintf("%x", sha256.Sum256(text))}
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
		Seed: s.Seed, Grace: s.Grace, Faults: s.Faults, Settings: desiredSettings(s.Settings),
		Populations: map[string]Population{},
		Definitions: desiredDefinitions(s),
		Pools:       slices.Sorted(maps.Keys(s.MinFreeItems)),
	}
	d.Schedule = (*Schedule)(s.Schedule)
	delete(d.Definitions, "schedule") // diffScheduled compares it with the armed schedule, not with a run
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
	converted := make([]Setting, 0, len(settings)) // stored as [], not null, when empty
	for _, s := range settings {
		converted = append(converted, Setting(s))
	}
	return converted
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
func populationSettings(p *program.Population) []Setting {
	defaultMaxClients := program.MaxClientsPerAgent
	if p.Model == program.Open {
		defaultMaxClients = program.DefaultMaxClients
	}
	var settings settingList
	settings.add(p.Pace > 0, "pace", value.FormatDuration(p.Pace))
	settings.add(p.SessionsPerClient > 0, "sessions_per_client", termfmt.Count(p.SessionsPerClient))
	settings.add(p.Poisson, "spacing", "poisson")
	settings.add(p.Target != nil || p.MaxClients != defaultMaxClients, "max_clients", termfmt.Count(int64(p.MaxClients)))
	settings.add(p.Model == program.Open && p.MaxWait != program.DefaultMaxWait,
		"max_wait", value.FormatDuration(p.MaxWait))
	return append(settings, desiredSettings(p.Settings)...)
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
