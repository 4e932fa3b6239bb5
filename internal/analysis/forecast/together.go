package forecast

import (
	"slices"

	"github.com/simload/simload/internal/state"
)

// Compute returns the forecast of a simulation that shares no queue with another.
func Compute(in Input) *state.RunForecast { return ComputeTogether([]Input{in})[0] }

// ComputeTogether returns a forecast for each of some simulations that share queues. It first uses the configuration
// alone. If there is evidence, it then checks how much of that is valid at the planned load, and computes the figures
// again with it.
func ComputeTogether(inputs []Input) []*state.RunForecast {
	g := newGroup(inputs)
	forecasters := g.fill()
	g.gatherEvidence(forecasters)
	if slices.ContainsFunc(g.members, func(m *member) bool { return m.evidence != nil }) {
		g.validateEvidence()
		forecasters = g.fill()
	}
	var results []*state.RunForecast
	for i, m := range g.members {
		m.addNotes(forecasters[i])
		results = append(results, m.result)
	}
	return results
}

// group is the simulations that are forecast together.
type group struct {
	members []*member
	network *network
}

// member is one simulation of a group.
type member struct {
	Input
	analyzer *analyzer
	// evidence may be nil. source is the member whose evidence its estimates are named after: itself if it has any.
	evidence *evidence
	source   *member
	result   *state.RunForecast
	// notes say what became of the search for evidence, and invalidNotes which of it is not valid.
	notes, invalidNotes []string
}

func newGroup(inputs []Input) *group {
	g := new(group)
	for _, in := range inputs {
		sim := in.Simulation
		result := &state.RunForecast{BehaviorDigest: behaviorDigest(sim), ProvidersDigest: providersDigest(sim)}
		g.members = append(g.members, &member{Input: in, analyzer: newAnalyzer(sim), result: result})
	}
	g.network = newNetwork(g.members)
	return g
}

func (g *group) newForecasters() (all []*forecaster) {
	for _, m := range g.members {
		all = append(all, newForecaster(m, g.network))
	}
	return all
}

// fill computes every member's figures.
func (g *group) fill() []*forecaster {
	all := g.newForecasters()
	model := newQueueModel(g.network, all)
	model.solve()
	for _, f := range all {
		f.fill()
	}
	if len(g.network.clusters) == 0 || !slices.ContainsFunc(all, (*forecaster).isThrottled) {
		model.addNotes()
		return all
	}
	// What goes through the queues is not what the model was given.
	for i, m := range g.members {
		if !all[i].isThrottled() && len(all[i].takers()) > 0 {
			all[i] = newForecaster(m, g.network)
			all[i].notes = append(all[i].notes, "A limit or a fault will change what another simulation does with "+
				"the same queues, so what the takers send is known after apply.")
			all[i].fill()
		}
	}
	return all
}

// gatherEvidence gives each member its last run, or else a rehearsal if that may help.
func (g *group) gatherEvidence(withoutEvidence []*forecaster) {
	var lacking []*member
	for i, m := range g.members {
		hasUnknown := withoutEvidence[i].hasUnknown
		if hasUnknown {
			m.notes = append(m.notes, m.SkippedRunNote)
		}
		if m.Past != nil {
			m.evidence = m.Past.evidence()
		} else if hasUnknown || len(m.Simulation.Queues) > 0 {
			lacking = append(lacking, m)
		}
	}
	if len(lacking) > 0 {
		rehearsed, note := rehearse(g.members)
		for _, m := range lacking {
			m.evidence, m.notes = rehearsed[m.Simulation.Name], append(m.notes, note)
		}
	}
	first := slices.IndexFunc(g.members, func(m *member) bool { return m.evidence != nil })
	for _, m := range g.members {
		if m.evidence != nil {
			m.source = m
		} else if first >= 0 {
			m.source = g.members[first]
		}
	}
}

func (g *group) validateEvidence() {
	all := g.newForecasters()
	change := measureChange(all)
	for _, f := range all {
		if f.evidence != nil {
			f.evidence.validity, f.invalidNotes = f.validateEvidence(change)
			f.evidence.change = change
		}
	}
}

// addNotes completes the member's forecast, whose figures f has computed.
func (m *member) addNotes(f *forecaster) {
	notes, figures := m.notes, &m.result.Figures
	if f.hasUnknown {
		notes = append(notes, m.invalidNotes...)
	}
	if f.usedEvidence && m.source.Past != nil {
		figures.Run = m.source.Past.Run.ID
		if !m.source.Past.Run.Phase.Ended() {
			notes = append(notes, "That run is still going.")
		}
	}
	figures.Notes = slices.DeleteFunc(append(notes, figures.Notes...), func(note string) bool { return note == "" })
}
