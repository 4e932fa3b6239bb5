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

// previousSpecs holds, for each dependency that a command changes, what it was before. A new one has the zero order.
type previousSpecs map[string]state.DependencySpec

// closed lists those that are gone from the workspace and from its agents.
func (former previousSpecs) closed(stored *state.Records) (all []status.Dependency) {
	for _, name := range slices.Sorted(maps.Keys(former)) {
		if _, wanted := stored.Workspace.Dependencies[name]; !wanted && !stillServed(stored, name) {
			all = append(all, status.Dependency{Name: name, Listen: former[name].Listen, Upstream: former[name].Upstream})
		}
	}
	return all
}

func stillServed(stored *state.Records, name string) bool {
	for _, a := range stored.Agents {
		if _, listed := a.Proxies.Status[name]; listed && !a.Gone {
			return true
		}
	}
	return false
}

// setDependencySpecs opens, changes and closes those that the plan does. config is the digest of its sources.
func setDependencySpecs(p *plan.Plan, w *state.Workspace, config string) previousSpecs {
	former, orders := previousSpecs{}, maps.Collect(maps.All(w.Dependencies))
	for name, spec := range w.Dependencies {
		if action, _ := p.DependencyAction(name); action == planner.Delete || p.Destroys() && len(p.Desired.Only) == 0 {
			former[name] = spec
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

// checkDependencies reports whether a proxy has yet to open or close for this command's sake.
func (f *follower) checkDependencies(ctx context.Context) (waiting bool, err error) {
	agents := slices.Collect(maps.Values(f.stored.Agents))
	for _, name := range slices.Sorted(maps.Keys(f.dependencies)) {
		spec, wanted := f.stored.Workspace.Dependencies[name]
		if !wanted {
			waiting = waiting || !f.options.Detach && stillServed(f.stored, name)
			continue
		}
		answered, problem := spec.Acknowledged(name, agents)
		if waiting = waiting || !answered; answered && problem != "" {
			err = errors.Join(err, f.rollBackDependency(ctx, name, spec, problem))
		}
		if answered {
			delete(f.dependencies, name)
		}
	}
	return waiting, err
}

// rollBackDependency puts back what a dependency was, so that no agent seizes the port
// when it falls free, and stops the runs that this apply was to start.
func (f *follower) rollBackDependency(ctx context.Context, name string, failed state.DependencySpec, problem string) error {
	starts := func(w *runWait) bool { return w.own && w.revision == 1 }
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
			if slices.ContainsFunc(f.waits, func(w *runWait) bool { return w.run == o.Run && starts(w) }) {
				ws.Specs[i].RequestStop(state.Stop{Reason: problem, Early: true, Error: true})
			}
		}
		return nil
	})
	if err == nil {
		f.stored.Workspace = changed
	}
	return err
}
