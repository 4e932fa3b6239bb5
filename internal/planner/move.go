package planner

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
)

// Move says that applying a plan sends the load of a simulation, a pool's checks or a dependency somewhere else.
type Move struct {
	Address string `json:"address"`
	// From is empty if load goes on to wherever it went before, and now also goes To. Both are without secrets.
	From []string `json:"from"`
	To   []string `json:"to"`
	// Effect says, in sentences, what applying does about it.
	Effect string `json:"effect"`

	// dormant is set for a pool that sends nothing now, of which only the ledger is concerned.
	dormant bool
}

// LeavesLiveTarget reports whether something that is running, scheduled or open would stop sending where it does.
func (m Move) LeavesLiveTarget() bool { return len(m.From) > 0 && !m.dormant }

func newMove(address string, c endpointChange, effect string) Move {
	return Move{Address: address, From: endpointTexts(c.lost), To: endpointTexts(c.gained), Effect: effect}
}

// findMoves fills in p.Moves. The plan's changes must be complete.
func (p *Plan) findMoves(d Desired, c Current) {
	removed := Endpoints{}
	for _, name := range d.SelectedSimulations(c) {
		if _, stays := d.Simulations[name]; !stays {
			removed[name] = c.inForce(name).Endpoints.all()
		}
	}
	for _, name := range d.SelectedSimulations(c) {
		if want, stays := d.Simulations[name]; stays {
			p.findSimulationMove(name, want, c, removed)
		}
	}
	for _, name := range d.SelectedPools(c) {
		p.findPoolMove(name, d, c)
	}
	for _, name := range d.selectedDependencies(c) {
		want, current := lookup(d.Dependencies, name), lookup(c.Dependencies, name)
		if want == nil || current == nil {
			continue
		}
		if from, to := []string{current.Applied.Upstream}, []string{want.Upstream}; MovesLoad(from, to) {
			const effect = "Every call through its proxy goes there at once, real users' included."
			p.Moves = append(p.Moves, Move{Address: dependencyAddress(name), From: from, To: to, Effect: effect})
		}
	}
}

// findSimulationMove adds the move of a simulation, if any. removed has the endpoints of those that the plan ends.
func (p *Plan) findSimulationMove(name string, want Simulation, c Current, removed Endpoints) {
	_, armed := c.Armed[name]
	live := latestRun(c, request{name: name}).live
	change, effect := compareEndpoints(c.inForce(name).Endpoints, want.Endpoints), ""
	switch {
	case !live && !armed:
		change = endpointChange{}
		change.addIfMoves(compareLists(removed.all(), want.Endpoints.all()))
		effect = "It starts there, and the load that this plan removes drains."
	case live && !change.moves():
		effect = "The run goes on, and is updated in place."
	case live && want.Schedule != nil:
		effect = "The run drains at the old target, and the next firing starts one at the new."
	case live:
		effect = "The run drains at the old target, and is replaced by one at the new."
	case want.Schedule != nil:
		effect = "Its schedule sends there from the next firing."
	default:
		effect = "It runs there now."
	}
	if len(change.gained) > 0 {
		p.Moves = append(p.Moves, newMove(simulationAddress(name), change, effect))
	}
}

// findPoolMove adds a move for a pool whose checks go elsewhere, or whose ledger is about another target's items.
func (p *Plan) findPoolMove(name string, d Desired, c Current) {
	want, current := lookup(d.Pools, name), lookup(c.Pools, name)
	if want == nil || current == nil {
		return
	}
	var change endpointChange
	var effects []string
	change.addIfMoves(compareEndpoints(current.Applied.Endpoints, want.Endpoints))
	checksMove := change.moves()
	if checksMove && !current.Closed {
		effects = append(effects, "Its items are checked and fixed there.")
	}
	if counts := formatCounts(current.inUse()...); counts != "" && checksMove {
		effects = append(effects, "Those in use ("+counts+") are not restored at the old target; "+
			"to restore them, destroy first.")
	}
	if counts := formatCounts(current.outOfService()...); counts != "" {
		effects = append(effects, "Its ledger stays, with items that are out of use from the old target ("+counts+").")
		for _, user := range d.SelectedSimulations(c) {
			if old := c.Simulations[user].Applied; !checksMove && slices.Contains(d.Simulations[user].Pools, name) {
				change.addIfMoves(compareEndpoints(old.Endpoints, d.Simulations[user].Endpoints))
			}
		}
	}
	if change.moves() && len(effects) > 0 {
		move := newMove(poolAddress(name), change, strings.Join(effects, " "))
		move.dormant = current.Closed || !checksMove
		p.Moves = append(p.Moves, move)
	}
}

// MovesChecks reports whether the plan sends the checks of an open pool to another target.
func (p Plan) MovesChecks(pool string) bool {
	return slices.ContainsFunc(p.Moves, func(m Move) bool { return m.Address == poolAddress(pool) && !m.dormant })
}

// MovesText returns the warning with which a plan begins if it has Moves, and otherwise "".
func (p Plan) MovesText(color bool) string {
	if len(p.Moves) == 0 {
		return ""
	}
	w := &writer{Palette: termfmt.New(color)}
	w.WriteString(w.Bad("This plan changes where live load goes.") + "\n\n")
	for _, m := range p.Moves {
		w.WriteString("  " + w.Bold(termfmt.Safe(m.Address)) + "\n")
		label := "      also to"
		if len(m.From) > 0 {
			w.writeList("      from", painted(m.From, unpainted), ",")
			label = "      to  "
		}
		w.writeList(label, painted(m.To, w.Bold), ",")
		w.writeParagraph(m.Effect, 2+indentStep, w.Warn)
		w.WriteString("\n")
	}
	if slices.ContainsFunc(p.Moves, func(m Move) bool { return len(m.From) > 0 }) {
		w.writeParagraph("To keep both, give each target its own workspace: `simload workspace new NAME`.", 0, w.Faint)
		w.WriteString("\n")
	}
	return w.String()
}

func painted(texts []string, paint func(string) string) (parts []string) {
	for _, text := range texts {
		parts = append(parts, paint(termfmt.Safe(text)))
	}
	return parts
}
