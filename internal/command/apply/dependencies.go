package apply

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// formerOrders holds, for each dependency that a command changes, what it was before. A new one has the zero order.
type formerOrders map[string]state.DependencySpec

// closed lists those that are gone from the workspace and from its agents.
func (former formerOrders) closed(state *state.Records) (all []status.DependencyStatus) {
	for _, name := range slices.Sorted(maps.Keys(former)) {
		if _, wanted := state.Workspace.Dependencies[name]; !wanted && !stillServed(state, name) {
			all = append(all, status.DependencyStatus{Name: name, Listen: former[name].Listen, Upstream: former[name].Upstream})
		}
	}
	return all
}

func stillServed(state *state.Records, name string) bool {
	for _, a := range state.Agents {
		if _, listed := a.Proxies.Status[name]; listed && !a.Gone {
			return true
		}
	}
	return false
}

// orderDependencies opens, changes and closes those that the plan does. config is the digest of its sources.
func orderDependencies(p *plan.Plan, w *state.Workspace, config string) formerOrders {
	former, orders := formerOrders{}, maps.Collect(maps.All(w.Dependencies))
	for name, order := range w.Dependencies {
		if action, _ := p.DependencyAction(name); action == planner.Delete || p.Destroys() && len(p.Desired.Only) == 0 {
			former[name] = order
			delete(orders, name)
		}
	}
	for name, d := range p.Desired.Dependencies {
		if _, changes := p.DependencyAction(name); changes {
			former[name] = orders[name]
			orders[name] = state.DependencySpec{Listen: d.Listen, Upstream: d.Upstream, Digest: d.Digest, Config: config, Serial: w.Serial}
		}
	}
	w.Dependencies = orders
	return former
}

// awaitsDependencies reports whether a proxy has yet to open or close for this command's sake.
func (f *follower) awaitsDependencies(ctx context.Context) (waiting bool, err error) {
	agents := slices.Collect(maps.Values(f.state.Agents))
	for _, name := range slices.Sorted(maps.Keys(f.dependencies)) {
		order, wanted := f.state.Workspace.Dependencies[name]
		if !wanted {
			waiting = waiting || !f.options.Detach && stillServed(f.state, name)
			continue
		}
		answered, problem := order.Acknowledged(name, agents)
		if waiting = waiting || !answered; answered && problem != "" {
			err = errors.Join(err, f.withdraw(ctx, name, order, problem))
		}
		if answered {
			delete(f.dependencies, name)
		}
	}
	return waiting, err
}

// withdraw puts back what a dependency was, so that no agent seizes the port
// when it falls free, and stops the runs that this apply was to start.
func (f *follower) withdraw(ctx context.Context, name string, failed state.DependencySpec, problem string) error {
	starts := func(w *wait) bool { return w.own && w.revision == 1 }
	if !slices.ContainsFunc(f.waits, starts) {
		f.failure = errors.Join(f.failure, errors.New(problem))
	}
	changed, err := f.store.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
		if ws.Dependencies[name] == failed {
			ws.Dependencies = maps.Clone(ws.Dependencies)
			if ws.Dependencies[name] = f.dependencies[name]; f.dependencies[name].Serial == 0 {
				delete(ws.Dependencies, name)
			}
		}
		for i, o := range ws.Specs {
			if slices.ContainsFunc(f.waits, func(w *wait) bool { return w.run == o.Run && starts(w) }) {
				ws.Specs[i].RequestStop(state.Stop{Reason: problem, Early: true, Error: true})
			}
		}
		return nil
	})
	if err == nil {
		f.state.Workspace = changed
	}
	return err
}
