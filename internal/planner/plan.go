package planner

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/state"
)

// Action is what an apply does to a dependency, a pool, a simulation or a population.
type Action string

// The actions of a plan.
const (
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
)

// Change is one thing that an apply does.
type Change struct {
	// Address is, for example, "pool.riders", "simulation.chicago" or "simulation.chicago.population.riders".
	Address string `json:"address"`
	Action  Action `json:"action"`
}

// Plan is the difference between what is desired and what is running.
type Plan struct {
	// Changes lists dependencies, then pools, then each simulation followed by its populations, in order of name.
	Changes []Change
	// Moves lists simulations, then pools, then dependencies.
	Moves []Move
	// Forecasts is by simulation. Diff leaves it for its caller to fill.
	Forecasts map[string]state.Forecast

	lines        []line
	destinations []string
	halted       bool
	// scopeNotes says what the plan leaves out.
	scopeNotes []string
	// warnings are about pools and faults. faults has every fault block by its address, changed or not.
	warnings []string
	faults   map[string]state.FaultJSON
	// firings holds the next few times at which each scheduled simulation will start, changed or not.
	firings map[string][]time.Time
}

// line is one line of a plan, with the lines indented under it.
type line struct {
	action Action
	name   string
	// oldValue is set when value replaces another value.
	oldValue, value string
	note            string
	// warning is something that the reader must not miss.
	warning string
	// isChange marks dependencies, pools, simulations and populations, which are listed in Plan.Changes.
	isChange bool
	children []line
}

// Diff returns the plan that brings the current state c to the desired state d at the time now.
func Diff(d Desired, c Current, now time.Time) Plan {
	p := Plan{halted: c.Halted, scopeNotes: d.scopeNotes(c)}
	p.faults, p.firings = map[string]state.FaultJSON{}, map[string][]time.Time{}
	p.diffDependencies(d, c)
	p.diffPools(d, c)
	for _, name := range d.SelectedSimulations(c) {
		if s := d.Simulations[name].Schedule; s != nil {
			p.firings[name] = cron.Upcoming(s.Cron, s.Timezone, now)
		}
		p.addFaults(name, d.Simulations[name].Faults)
		req := request{name, d.Simulations[name], d.Replace, d.EnvChanges[simulationAddress(name)], now}
		if ln, changed := diffScheduled(lookup(d.Simulations, name), latestRun(c, req), c); changed {
			p.add(simulationAddress(name), ln, d.Destinations)
		}
	}
	p.findMoves(d, c)
	return p
}

// add records the change to the block at an address. destinations are where its load would be sent.
func (p *Plan) add(address string, ln line, destinations []string) {
	ln.name, ln.isChange = address, true
	p.lines = append(p.lines, ln)
	p.addChanges("", ln)
	if ln.action != Delete {
		p.destinations = slices.Compact(slices.Sorted(slices.Values(destinations)))
	}
}

func (p *Plan) addChanges(prefix string, ln line) {
	if !ln.isChange {
		return
	}
	p.Changes = append(p.Changes, Change{prefix + ln.name, ln.action})
	for _, child := range ln.children {
		p.addChanges(prefix+ln.name+".", child)
	}
}

// Empty reports whether an apply would change no load.
func (p Plan) Empty() bool { return len(p.Changes) == 0 }

// SimulationAction returns what happens to a simulation's run as a whole, and false if nothing does.
func (p Plan) SimulationAction(name string) (Action, bool) { return p.action(simulationAddress(name)) }

func (p Plan) action(address string) (Action, bool) {
	for _, c := range p.Changes {
		if c.Address == address {
			return c.Action, true
		}
	}
	return "", false
}

// ReplacedPopulations returns the populations that are replaced inside a run that is updated in place.
func (p Plan) ReplacedPopulations(simulation string) []string {
	if action, _ := p.SimulationAction(simulation); action != Update {
		return nil
	}
	var names []string
	prefix := simulationAddress(simulation) + "." + populationPrefix
	for _, c := range p.Changes {
		if name, ok := strings.CutPrefix(c.Address, prefix); ok && c.Action == Replace {
			names = append(names, name)
		}
	}
	return names
}

// JSON returns the plan as `simload plan -json` prints it.
func (p Plan) JSON(workspace string) ([]byte, error) {
	return json.MarshalIndent(struct {
		FormatVersion int                        `json:"format_version"`
		Workspace     string                     `json:"workspace"`
		Moves         []Move                     `json:"target_changes,omitempty"`
		Changes       []Change                   `json:"changes"`
		Firings       map[string][]time.Time     `json:"firings,omitempty"`
		Forecast      map[string]state.Forecast  `json:"forecast"`
		Faults        map[string]state.FaultJSON `json:"faults,omitempty"`
		Warnings      []string                   `json:"warnings,omitempty"`
	}{
		1, workspace, p.Moves, append([]Change{}, p.Changes...),
		p.firings, maps.Collect(maps.All(p.Forecasts)), p.faults, p.warnings,
	}, "", "  ")
}

// sortedUnion returns the keys of both maps, sorted.
func sortedUnion[A, B any](a map[string]A, b map[string]B) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func lookup[V any](m map[string]V, key string) *V {
	if v, ok := m[key]; ok {
		return &v
	}
	return nil
}

const valueChanged = "its value changed"

// settingList collects the settings that are not at their defaults.
type settingList []Setting

func (l *settingList) add(isWritten bool, name, text string) {
	if isWritten {
		*l = append(*l, Setting{Name: name, Text: text, Digest: text})
	}
}

// diffValue returns the line for a value that differs, or nothing.
func diffValue(name, old, now, note string) []line {
	if old == now {
		return nil
	}
	return []line{{action: Update, name: name, oldValue: old, value: now, note: note}}
}

// diffSettings returns the settings that are new or changed, in the order of next, and then those that are removed.
func diffSettings(prefix string, old, next []Setting) []line {
	before, after := byName(old), byName(next)
	var lines []line
	for _, s := range next {
		previous, existed := before[s.Name]
		switch {
		case !existed:
			lines = append(lines, line{action: Create, name: prefix + s.Name, value: s.Text})
		case previous.Digest == s.Digest:
		case previous.Text == s.Text: // a masked secret, or an expression whose variable or file changed
			lines = append(lines, line{action: Update, name: prefix + s.Name, value: s.Text, note: valueChanged})
		default:
			lines = append(lines, diffValue(prefix+s.Name, previous.Text, s.Text, "")...)
		}
	}
	for _, s := range old {
		if _, stays := after[s.Name]; !stays {
			lines = append(lines, line{action: Delete, name: prefix + s.Name, value: s.Text})
		}
	}
	return lines
}

func byName(settings []Setting) map[string]Setting {
	m := make(map[string]Setting, len(settings))
	for _, s := range settings {
		m[s.Name] = s
	}
	return m
}

func diffDefinitions(old, next map[string][]Setting) []line {
	var lines []line
	for _, address := range sortedUnion(old, next) {
		before, existed := old[address]
		after, stays := next[address]
		parts := diffSettings("", before, after)
		switch {
		case !stays && isRunWide(address):
			lines = append(lines, line{action: Delete, name: address, note: atOnce})
		case !stays:
			lines = append(lines, line{action: Delete, name: address, note: "no longer used"})
		case !existed:
			lines = append(lines, line{action: Create, name: address, note: effectNote(address), children: parts})
		case len(parts) > 0:
			lines = append(lines, line{action: Update, name: address, note: effectNote(address), children: parts})
		}
	}
	return lines
}

// effectNote says when a change to a block takes effect.
func effectNote(address string) string {
	if isRunWide(address) {
		return atOnce
	}
	switch kind, _, _ := strings.Cut(address, "."); kind {
	case "provider":
		return "in place"
	case "threshold":
		return "judges the whole run"
	}
	return "from each client's next session"
}

const atOnce = "takes effect at once"

// isRunWide reports whether a block applies to the run as a whole, rather than to a client's session.
func isRunWide(address string) bool {
	kind, _, _ := strings.Cut(address, ".")
	return slices.Contains([]string{"limits", "guardrail", "route", "notify", "fault", "queue"}, kind)
}

// runWideLines lists the run-wide blocks, which whoever approves a new run should see.
func runWideLines(definitions map[string][]Setting) (lines []line) {
	for _, address := range slices.Sorted(maps.Keys(definitions)) {
		if isRunWide(address) {
			lines = append(lines, line{action: Create, name: address, children: diffSettings("", nil, definitions[address])})
		}
	}
	return lines
}

// diffVariables returns a line for each variable that becomes sensitive, or stops being so.
func diffVariables(old, next Variables) (lines []line) {
	for _, name := range slices.Sorted(maps.Keys(next)) {
		if was, known := old[name]; known {
			from, to := strconv.FormatBool(was), strconv.FormatBool(next[name])
			if !strings.Contains(name, ".") { // any other is an address already
				name = "var." + name
			}
			lines = append(lines, diffValue(name+".sensitive", from, to, "")...)
		}
	}
	return lines
}

// changedUnderLoad is the note for an environment variable that changes during a run.
const changedUnderLoad = valueChanged + "; actions take it from each client's next session"

func envChangeLines(names []string, note string) (lines []line) {
	for _, name := range names {
		lines = append(lines, line{action: Update, name: "env." + name, value: redact.Masked, note: note})
	}
	return lines
}

// Dependency is all that a plan compares of one dependency. It holds no secret.
type Dependency struct {
	Listen, Upstream string
	// Digest changes with any of its settings.
	Digest string
}

// CurrentDependency is a dependency that has been applied.
type CurrentDependency struct {
	Applied Dependency
	// Problem says why its proxy is not running, or is "".
	Problem string
}

// DependencyAction returns what happens to a dependency, and false if nothing does.
func (p Plan) DependencyAction(name string) (Action, bool) { return p.action(dependencyAddress(name)) }

func (p *Plan) diffDependencies(d Desired, c Current) {
	for _, name := range d.selectedDependencies(c) {
		if ln := diffDependency(lookup(d.Dependencies, name), lookup(c.Dependencies, name)); ln.action != "" {
			p.add(dependencyAddress(name), ln, nil) // a proxy sends no load
		}
	}
}

// diffDependency returns a line with no action if nothing changes.
func diffDependency(want *Dependency, current *CurrentDependency) line {
	switch {
	case want == nil:
		old := current.Applied
		return line{
			action: Delete, value: old.Listen, note: "closes after the drain",
			warning: "Point the service back at " + old.Upstream + ": its calls to this port will be refused.",
		}
	case current == nil || current.Problem != "":
		ln := line{action: Create, value: "served until destroyed", children: []line{
			{action: Create, name: "listen", value: want.Listen}, {action: Create, name: "upstream", value: want.Upstream},
		}}
		if current != nil {
			ln.warning = "Drift: " + current.Problem + "."
		}
		return ln
	case *want == current.Applied:
		return line{}
	}
	old := current.Applied
	ln := line{
		action: Update, note: "its proxy restarts", warning: "Calls that are under way are cut.",
		children: slices.Concat(diffValue("listen", old.Listen, want.Listen, ""),
			diffValue("upstream", old.Upstream, want.Upstream, "")),
	}
	if old.Listen != want.Listen {
		ln.warning = "Point the service at the new address: its calls to the old one will be refused."
	}
	return ln
}

// addFaults records the faults of a simulation, changed or not.
func (p *Plan) addFaults(simulation string, faults []state.Fault) {
	for _, f := range faults {
		address := simulationAddress(simulation) + ".fault." + f.Name
		p.faults[address] = f.JSON()
		if f.AllTraffic {
			p.warnings = append(p.warnings,
				fmt.Sprintf("%s touches ALL traffic through %s, real users' included.", address, dependencyAddress(f.Dependency)))
		}
	}
}
