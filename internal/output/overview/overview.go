// Package overview extracts the parts of a configuration that reports and halts need and that contain no secret. An
// overview is stored unencrypted beside sealed sources.
package overview

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/tz"
	"github.com/simload/simload/internal/lang/condition"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/output/graph"
	"github.com/simload/simload/internal/state"
)

// Overview is used in place of a sealed configuration by a reader that lacks the key.
type Overview struct {
	Simulations map[string]Simulation `json:"simulations,omitempty"`
	Behaviors   []graph.Behavior      `json:"behaviors,omitempty"`
	// Dependencies leaves out the ones with TLS settings, which may hold a private key.
	Dependencies []state.Dependency `json:"dependencies,omitempty"`
}

// Simulation is a simulation's planned load and its thresholds.
type Simulation struct {
	End         time.Duration             `json:"end_ns"`
	MaxDuration time.Duration             `json:"max_duration_ns,omitempty"`
	Populations []Population              `json:"populations"`
	Thresholds  []program.StoredThreshold `json:"thresholds"`
}

// Population is a population's planned load. Steered is set if it has a target block.
type Population struct {
	Name          string `json:"name"`
	Open          bool   `json:"open,omitempty"`
	Steered       bool   `json:"steered,omitempty"`
	TotalSessions int64  `json:"total_sessions,omitempty"`
	// Points has a single constant value, unless IsCurve is set.
	Points   []Point `json:"points"`
	IsCurve  bool    `json:"is_curve,omitempty"`
	Repeats  bool    `json:"repeats,omitempty"`
	Timezone string  `json:"timezone,omitempty"`
}

// Point is a traffic.Point as it is stored.
type Point struct {
	At    time.Duration `json:"at_ns"`
	Value float64       `json:"value"`
}

// New returns the overview of cfg, given the program that it compiled to.
func New(cfg *hclspec.Config, p *program.Program) (*Overview, error) {
	g, err := graph.New(cfg, nil)
	if err != nil {
		return nil, err
	}
	o := &Overview{Simulations: map[string]Simulation{}, Behaviors: g.Behaviors()}
	var secrets []string
	for _, sim := range p.Simulations {
		o.Simulations[sim.Name] = newSimulation(sim)
		secrets = append(secrets, redact.DropShort(sim.Secrets)...)
	}
	slices.Sort(secrets)
	graph.Mask(o.Behaviors, slices.Compact(secrets))
	for _, d := range p.Dependencies {
		if d.TLS == "" {
			o.Dependencies = append(o.Dependencies, *d)
		}
	}
	return o, nil
}

func newSimulation(sim *program.Simulation) Simulation {
	s := Simulation{End: sim.End, MaxDuration: sim.Limits.MaxDuration}
	for _, t := range sim.Thresholds {
		s.Thresholds = append(s.Thresholds, t.Stored())
	}
	for _, p := range sim.Populations {
		s.Populations = append(s.Populations, newPopulation(p))
	}
	return s
}

func newPopulation(from *program.Population) Population {
	p := Population{Name: from.Name, TotalSessions: from.TotalSessions}
	p.Open, p.Steered = from.Model == program.Open, from.Target != nil
	for _, point := range from.Load.Points() {
		p.Points = append(p.Points, Point(point))
	}
	repeats, zone := from.Load.Repeats()
	_, ends := from.Load.End()
	p.IsCurve, p.Repeats = ends || repeats, repeats
	if zone != nil {
		p.Timezone = zone.String()
	}
	return p
}

// CompileThresholds compiles the stored thresholds. A threshold that reads a secret gets a nil condition.
func (s Simulation) CompileThresholds() (thresholds []*program.Threshold) {
	for _, t := range s.Thresholds {
		thresholds = append(thresholds, condition.FromStored(t))
	}
	return thresholds
}

// Workload rebuilds the simulation's planned load, with only the fields that the dashboard and reports read.
func (s Simulation) Workload() *program.Simulation {
	sim := &program.Simulation{End: s.End, Limits: program.Limits{MaxDuration: s.MaxDuration}}
	for _, p := range s.Populations {
		loaded := &program.Population{Name: p.Name, TotalSessions: p.TotalSessions, Load: p.curve()}
		if p.Open {
			loaded.Model = program.Open
		}
		if p.Steered {
			loaded.Target = new(program.Target)
		}
		sim.Populations = append(sim.Populations, loaded)
	}
	return sim
}

func (p Population) curve() *traffic.Curve {
	var points []traffic.Point
	for _, point := range p.Points {
		points = append(points, traffic.Point(point))
	}
	curve := traffic.NewCurve(points)
	switch {
	case !p.IsCurve:
		return traffic.Constant(curve.At(0))
	case !p.Repeats:
		return curve
	case p.Timezone == "":
		return curve.Repeat(nil)
	}
	zone, _ := tz.Load(p.Timezone) // validated when the configuration was applied
	return curve.Repeat(zone)
}
