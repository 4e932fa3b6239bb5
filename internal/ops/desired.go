package ops

import (
	"crypto/sha256"
	"fmt"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/traffic"
	"github.com/simload/simload/planner"
)

// desired describes a program in the planner's plain terms.
func desired(p *compile.Program, targets []string) planner.Desired {
	d := planner.Desired{Simulations: map[string]planner.Simulation{}, Targets: targets}
	for _, s := range p.Simulations {
		d.Simulations[s.Name] = desiredSimulation(s)
	}
	return d
}

func desiredSimulation(s *compile.Simulation) planner.Simulation {
	d := planner.Simulation{
		Seed: s.Seed, Grace: s.Grace,
		Populations: map[string]planner.Population{},
		Definitions: map[string][]planner.Setting{},
	}
	if s.End != traffic.Never {
		d.Duration = new(s.End)
	}
	for slot := range s.ParamNames {
		d.Params = append(d.Params, desiredParam(s, slot))
	}
	for _, p := range s.Populations {
		d.Populations[p.Name] = desiredPopulation(p)
	}
	for _, def := range s.Definitions {
		d.Definitions[def.Address] = desiredSettings(def.Settings)
	}
	return d
}

func desiredParam(s *compile.Simulation, slot int) planner.Setting {
	text := s.Params[slot].String()
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	if s.ParamSensitive[slot] {
		text = "(sensitive)"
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
		Model: planner.Arrivals, Load: desiredLoad(p),
		Client: p.Client.Name, StateNames: p.Client.StateNames,
		Weights: map[string]float64{}, Area: planner.Setting(p.AreaSetting),
	}
	if p.Model == compile.Closed {
		d.Model, d.SpawnRate, d.DrainRate = planner.Clients, p.SpawnRate, p.DrainRate
	}
	for _, w := range p.Mix {
		d.Weights[w.Behavior.Name] = w.Weight
	}
	return d
}

func desiredLoad(p *compile.Population) planner.Load {
	if p.Curve == "" {
		return planner.Load{Number: p.Load.At(0)}
	}
	d := planner.Load{Curve: p.Curve}
	for _, point := range p.Load.Points() {
		d.Points = append(d.Points, planner.Point(point))
	}
	return d
}
