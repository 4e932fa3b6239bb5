package report

import (
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// routes compares the routes as wholes and then, if there are several actions, on each.
func (p *page) routes(routes map[string]metrics.RouteFigures) {
	if len(routes) == 0 {
		return
	}
	names := slices.Sorted(maps.Keys(routes))
	if i := slices.Index(names, state.DefaultRoute); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, state.DefaultRoute)
	}
	var rows [][]string
	var actions []string
	for _, name := range names {
		rows = append(rows, append([]string{termfmt.Safe(name)}, p.actionCells(routes[name].Figures)...))
		actions = slices.AppendSeq(actions, maps.Keys(routes[name].Action))
	}
	slices.Sort(actions)
	if actions = slices.Compact(actions); len(actions) > 1 {
		for _, action := range actions {
			for _, name := range names {
				rows = append(rows, append([]string{termfmt.Safe(action + " via " + name)}, p.actionCells(routes[name].Action[action])...))
			}
		}
	}
	p.table(table{header: actionHeader("Routes"), rows: rows})
}
