// Package workload compiles how much load a simulation asks for, where and when: curves and recorded series, each
// population's clients, arrivals or target, its area, and the simulation's end, limits and schedule. It needs no
// provider schemas, and knows nothing of what clients do.
package workload

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// Compiler compiles the workloads of one configuration. Call CompileCurves before Population.
type Compiler struct {
	*decode.Decoder
	// curves holds each curve instance by name, and nil for one with an error or an unknown value.
	curves map[string]*traffic.Curve
	// timings has an entry for each curve that plays a series.
	timings map[string]seriesTiming
}

// NewCompiler returns a Compiler that reports to d.
func NewCompiler(d *decode.Decoder) *Compiler {
	return &Compiler{Decoder: d, curves: map[string]*traffic.Curve{}, timings: map[string]seriesTiming{}}
}

// NewPopulation returns a closed population with no load, and the default settings.
func NewPopulation(name string) *program.Population {
	return &program.Population{
		Name: name, Load: traffic.Constant(0), Per: time.Second,
		SpawnRate: program.DefaultSpawnRate, MaxClients: program.MaxClientsPerAgent,
	}
}

// Population compiles the load of a population block. It leaves the behaviors, the pool and the area unset.
func (c *Compiler) Population(b *hclspec.Block) *program.Population {
	p := NewPopulation(b.Name())
	clients, arrivals := c.NonNull(b, "clients"), c.NonNull(b, "arrivals")
	switch targets := b.Nested("target"); {
	case len(targets) > 0:
		c.readTarget(p, b, targets[0])
	case clients != nil && arrivals != nil:
		c.reportBothModels(clients, arrivals)
	case clients != nil:
		c.readLoadSettings(p, b, clients)
	case arrivals != nil:
		p.Model = program.Open
		c.readLoadSettings(p, b, arrivals)
	case !b.Incomplete:
		c.Errorf(b.Range, "Missing argument", "A population needs clients, for that many at a time, arrivals, for that "+
			"many new ones a second, or a target block.")
	}
	return p
}

// reportBothModels reports a population with both clients and arrivals, unless either is unknown and so may be null.
func (c *Compiler) reportBothModels(clients, arrivals *hcl.Attribute) {
	for _, attr := range []*hcl.Attribute{clients, arrivals} {
		if c.MentionsCurve(attr.Expr) {
			continue
		}
		if _, known := c.Constant(attr.Name, attr.Expr, nil); !known {
			return
		}
	}
	c.Errorf(arrivals.NameRange, "Conflicting arguments",
		"A population has clients or arrivals, not both. For both, write two populations.")
}

// notInModel holds the arguments that an open or a closed population does not take, with the reason for each.
var notInModel = map[program.Model]map[string]string{
	program.Open: {
		"spawn_rate": "moves a number of clients, and this population has arrivals. To ramp arrivals, use a curve.",
		"drain_rate": "moves a number of clients, and this population has arrivals. To ramp arrivals, use a curve.",
		"pace": "spaces the sessions of one client, and an arrival has only one. " +
			"The rate of arrivals already says how often sessions start.",
		"sessions_per_client": "replaces a client after some sessions, and an arrival has only one. " +
			"Use clients, or remove it.",
	},
	program.Closed: {
		"per": "is the unit of a rate of arrivals, and this population has clients. " +
			"To start each client's sessions at a rate, use pace.",
		"spacing": "spreads arrivals over time, and this population has clients. " +
			"To vary their timing, use a random think time.",
		"max_wait": "is how long an arrival waits for room, and this population has clients, which are never dropped.",
	},
}

// readLoadSettings reads the load of a population without a target. size is its clients or arrivals argument.
func (c *Compiler) readLoadSettings(p *program.Population, b *hclspec.Block, loadAttr *hcl.Attribute) {
	p.LoadRange = loadAttr.Expr.Range()
	c.ReportConflicts(b, notInModel[p.Model])
	if p.Model == program.Open {
		c.readOpenSettings(p, b)
		c.readLoad(p, loadAttr, rule.Between(0, program.MaxRate))
		c.checkUnit(b, loadAttr, p.Curve, time.Second)
	} else {
		c.readLoad(p, loadAttr, rule.WholeBetween(0, program.MaxClientsPerAgent))
		c.readClosedSettings(p, b)
	}
	p.MaxClients = int(c.CountOr(b, "max_clients", program.MaxClientsPerAgent, int64(p.MaxClients)))
	p.TotalSessions = c.CountOr(b, "total_sessions", program.MaxSessions, 0)
	c.applyScale(p, b, loadAttr)
}

func (c *Compiler) readOpenSettings(p *program.Population, b *hclspec.Block) {
	p.MaxClients = program.DefaultMaxClients
	p.Per = c.DurationOr(b, "per", rule.PositiveDuration, p.Per)
	p.MaxWait = c.DurationOr(b, "max_wait", rule.Duration, program.DefaultMaxWait)
	p.Poisson = c.Text(b, "spacing", rule.OneOf("even", "poisson")) == "poisson"
}

func (c *Compiler) readClosedSettings(p *program.Population, b *hclspec.Block) {
	p.Pace = c.DurationOr(b, "pace", rule.PositiveDuration, 0)
	p.SessionsPerClient = c.CountOr(b, "sessions_per_client", program.MaxSessions, 0)
	for name, rate := range map[string]*float64{"spawn_rate": &p.SpawnRate, "drain_rate": &p.DrainRate} {
		attr := c.NonNull(b, name)
		switch {
		case attr == nil:
		case p.Curve != "":
			c.Errorf(attr.NameRange, "Conflicting arguments", "%s moves a plain number of clients; curve.%s sets its own speed.",
				name, p.Curve)
		default:
			if f, ok := c.Number(name, attr.Expr, rule.AboveZero(program.MaxRate)); ok {
				*rate = f
			}
		}
	}
}

// readLoad sets p's load from an argument that is a curve, or a number that check accepts.
func (c *Compiler) readLoad(p *program.Population, attr *hcl.Attribute, check rule.Func) {
	if !c.MentionsCurve(attr.Expr) {
		if n, ok := c.Number(attr.Name, attr.Expr, check); ok {
			p.Load = traffic.Constant(n)
		}
		return
	}
	p.Curve = c.CurveName(attr.Expr)
	if curve := c.curves[p.Curve]; curve != nil {
		p.Load = curve
	}
}

// applyScale applies `scale` and `per` to the load, and checks the result against the maximum.
func (c *Compiler) applyScale(p *program.Population, b *hclspec.Block, loadAttr *hcl.Attribute) {
	factor := c.scale(b) / p.Per.Seconds()
	if factor != 1 {
		p.Load = p.Load.Scale(factor)
	}
	if p.Model == program.Closed && p.Curve == "" {
		p.Load = traffic.Constant(math.Round(p.Load.At(0)))
	}
	end, _ := p.Load.End()
	switch peak := p.Load.Peak(end); {
	case p.Model == program.Closed && peak > program.MaxClientsPerAgent:
		c.Errorf(loadAttr.Expr.Range(), "Too many clients",
			"With its scale, this population rises above the limit of %d clients.", program.MaxClientsPerAgent)
	case p.Model == program.Open && peak > program.MaxRate:
		c.Errorf(loadAttr.Expr.Range(), "Too many arrivals",
			"With its scale and per, this population rises above the limit of %d arrivals a second.", program.MaxRate)
	}
}

// scale returns a population's scale factor, or 0 if that is unknown or invalid.
func (c *Compiler) scale(population *hclspec.Block) float64 {
	if c.NonNull(population, "scale") == nil {
		return 1
	}
	factor, _ := c.NumberArgument(population, "scale", rule.Between(0, program.MaxRate))
	return factor
}

const (
	defaultSettle = 10 * time.Second
	maxPerMinute  = 60 * program.MaxRate
)

var notWithTarget = map[string]string{
	"clients": "sets the number of clients, and a target block steers it. " +
		"For the first number, write start in the block.",
	"arrivals": "sets a rate of new clients, and a target block steers a number of them. For both, write two populations.",
}

// readTarget reads the load of the population block b, which has the target block t.
func (c *Compiler) readTarget(p *program.Population, b, t *hclspec.Block) {
	conflicts := maps.Clone(notInModel[program.Closed])
	if rate := t.Expr("per_minute"); rate != nil && c.MentionsCurve(rate) {
		delete(conflicts, "per") // it is the unit of the curve's values
	}
	c.ReportConflicts(b, conflicts)
	c.ReportConflicts(b, notWithTarget)
	if c.NonNull(b, "max_clients") == nil && !b.Incomplete {
		c.Errorf(t.Range, "Missing argument",
			"A population with a target needs max_clients, the most that simload may start to reach it.")
	}
	c.readClosedSettings(p, b)
	p.MaxClients = int(c.CountOr(b, "max_clients", program.MaxClientsPerAgent, 0))
	p.TotalSessions = c.CountOr(b, "total_sessions", program.MaxSessions, 0)
	start := c.CountOr(t, "start", program.MaxClientsPerAgent, 1)
	if p.MaxClients == 0 { // unknown: assume the least, so that no pool is wrongly reported as too small
		p.MaxClients = int(start)
	} else if start > int64(p.MaxClients) {
		c.Errorf(t.Expr("start").Range(), "Invalid value", "start is above the population's max_clients, %d.", p.MaxClients)
	}
	p.Load = traffic.Constant(float64(start))
	p.Target = &program.Target{Settle: c.DurationOr(t, "settle", rule.PositiveDuration, defaultSettle)}
	if v, ok := c.ConstantArgument(t, "outcome", isName); ok {
		p.Target.Outcome, _ = v.AsString()
		p.Target.OutcomeRange = t.Expr("outcome").Range()
	}
	c.readTargetRate(p, b, t)
}

func isName(v value.Value) error {
	if s, err := v.AsString(); err != nil || s == "" {
		return fmt.Errorf("it must be a name in quotes, not %s", v)
	}
	return nil
}

func (c *Compiler) readTargetRate(p *program.Population, b, t *hclspec.Block) {
	rate := NewPopulation(p.Name)
	if attr := t.Arguments["per_minute"]; attr != nil {
		p.LoadRange = attr.Expr.Range()
		c.readLoad(rate, attr, rule.Between(0, maxPerMinute))
		c.checkUnit(b, attr, rate.Curve, time.Minute)
	}
	if per := c.DurationOr(b, "per", rule.PositiveDuration, time.Minute); per != time.Minute {
		rate.Load = rate.Load.Scale(float64(time.Minute) / float64(per))
	}
	if factor := c.scale(b); factor != 1 {
		rate.Load = rate.Load.Scale(factor)
	}
	p.Target.PerMinute, p.Target.Curve = rate.Load, rate.Curve
}

// maxRadius is half the circumference of the Earth, in metres.
const maxRadius = 20_000_000

// SetArea compiles the area block of parent into p, if it has one.
func (c *Compiler) SetArea(p *program.Population, parent *hclspec.Block) {
	for _, b := range parent.Nested("area") {
		file, center, radius := c.NonNull(b, "geojson"), c.NonNull(b, "center"), c.NonNull(b, "radius_m")
		switch {
		case file != nil && center == nil && radius == nil:
			c.readGeoJSON(p, file.Expr)
		case file != nil:
			// An unknown value may turn out to be null, which would be no conflict.
			if _, known := c.Constant("geojson", file.Expr, rule.String); known {
				c.Errorf(file.NameRange, "Conflicting arguments", "An area has geojson, or center and radius_m, not both.")
			}
		case center != nil && radius != nil:
			c.readCircle(p, center.Expr, radius.Expr)
		case !b.Incomplete:
			c.Errorf(b.Range, "Missing argument", "An area needs center and radius_m, or geojson.")
		}
	}
}

func (c *Compiler) readGeoJSON(p *program.Population, e hcl.Expression) {
	name, content, ok := c.ReadNamedFile("geojson", e)
	if !ok {
		return
	}
	var area traffic.Area
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err == nil {
		area, err = traffic.ParseGeoJSON(text)
	}
	if err != nil {
		c.Errorf(e.Range(), "Invalid area", "%q cannot be used: %s.", name, err)
		return
	}
	p.Area, p.AreaSetting = area, program.Setting{Name: "area", Text: name, Digest: program.Digest(string(content))}
}

func (c *Compiler) readCircle(p *program.Population, e, metres hcl.Expression) {
	radius, hasRadius := c.Number("radius_m", metres, rule.Between(0, maxRadius))
	center, ok := c.ObjectFields("center", e, "lat", "lon")
	if ok && len(center) < 2 {
		c.Errorf(e.Range(), "Invalid value", "center needs both lat and lon, such as { lat = 41.88, lon = -87.63 }.")
	}
	lat, hasLat := c.Number("lat", center["lat"], rule.Between(-90, 90))
	lon, hasLon := c.Number("lon", center["lon"], rule.Between(-360, 360))
	if !hasRadius || !hasLat || !hasLon {
		return
	}
	p.Area = traffic.Circle(lat, lon, radius)
	text := fmt.Sprintf("%s m around %s, %s", rule.FormatNumber(radius), rule.FormatNumber(lat), rule.FormatNumber(lon))
	p.AreaSetting = program.NewSetting("area", text)
	if c.ReadsSecret(e) || c.ReadsSecret(metres) {
		p.AreaSetting.Text = redact.Masked
	}
}

// SetEnd sets when a simulation ends: after its duration, or else when its last curve does. A constant number of
// clients or arrivals does not extend the run, but a repeating curve makes it endless.
func (c *Compiler) SetEnd(sim *program.Simulation, b *hclspec.Block) {
	sim.End = c.DurationOr(b, "duration", rule.PositiveDuration, 0)
	if sim.End > 0 {
		return
	}
	for _, p := range sim.Populations {
		shape, curve := p.Shape()
		end, ends := shape.End()
		if ends || p.TotalSessions > 0 {
			sim.End, sim.EndsWithPopulations = max(sim.End, end), true
		} else if curve != "" {
			sim.End, sim.EndsWithPopulations = traffic.Never, false
			return
		}
	}
	sim.End = cmp.Or(sim.End, traffic.Never)
}

// SetLimits reads a simulation's limits, and reports any configured load that exceeds them.
func (c *Compiler) SetLimits(sim *program.Simulation, b *hclspec.Block) {
	for _, l := range b.Nested("limits") {
		sim.Limits.MaxClients = int(c.CountOr(l, "max_clients", math.MaxInt32, 0))
		sim.Limits.MaxPerSecond, _ = c.NumberArgument(l, "max_per_second", rule.OrNull(rule.AboveZero(program.MaxRate)))
		sim.Limits.MaxDuration = c.DurationOr(l, "max_duration", rule.PositiveDuration, 0)
	}
	var durationAt hcl.Range
	if attr := c.NonNull(b, "duration"); attr != nil {
		durationAt = attr.Expr.Range()
	}
	for _, e := range sim.LimitViolations(durationAt) {
		c.Errorf(e.Range, "Above "+e.Limit, "This simulation %s. Ask for less, or raise the limit.", e.Description)
	}
}

// SetSchedule reads a simulation's schedule. populationsValid says that all populations are known and error-free.
func (c *Compiler) SetSchedule(sim *program.Simulation, source *hclspec.Block, populationsValid bool) {
	for _, b := range source.Nested("schedule") {
		sim.Schedule = &program.Schedule{
			Timezone: cmp.Or(c.Text(b, "timezone", rule.TimeZone), "UTC"),
			Announce: c.DurationOr(b, "announce", rule.Duration, 0),
		}
		line, _ := c.ConstantArgument(b, "cron", isCron)
		text, _ := line.AsString()
		sim.Schedule.Cron = strings.TrimSpace(text)
		if populationsValid && !sim.Ends() && !c.mayEnd(sim, source) {
			c.Errorf(b.Range, "Scheduled run never ends", "Each firing starts a run, which must end by itself. "+
				"Give the simulation a duration, a curve that ends, or max_duration in a limits block.")
		}
	}
}

// mayEnd reports whether the simulation has an argument or a curve, perhaps unknown, that could end a run.
func (c *Compiler) mayEnd(sim *program.Simulation, source *hclspec.Block) bool {
	ends := c.NonNull(source, "duration") != nil
	for _, b := range source.Nested("limits") {
		ends = ends || c.NonNull(b, "max_duration") != nil
	}
	for _, p := range sim.Populations {
		_, curve := p.Shape()
		ends = ends || curve != "" && c.curves[curve] == nil
	}
	return ends
}

// isCron checks a cron line by computing a firing from a fixed date.
func isCron(v value.Value) error {
	line, err := v.AsString()
	if err == nil {
		_, err = cron.Next(line, "", time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))
	}
	return err
}
