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

// previousSpecs holds the earlier spec of each dependency that a command changes. A new dependency's is zero.
type previousSpecs map[string]state.DependencySpec

// closed returns the dependencies that are gone from both the workspace record and the agents.
func (previous previousSpecs) closed(stored *state.Records) (all []status.Dependency) {
	for _, name := range slices.Sorted(maps.Keys(previous)) {
		if _, wanted := stored.Workspace.Dependencies[name]; !wanted && !stillServed(stored, name) {
			all = append(all, status.Dependency{Name: name, Listen: previous[name].Listen, Upstream: previous[name].Upstream})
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

// setDependencySpecs opens, changes and closes dependencies as the plan says. digest identifies the plan's sources.
func setDependencySpecs(p *plan.Plan, w *state.Workspace, digest string) previousSpecs {
	previous, specs := previousSpecs{}, maps.Collect(maps.All(w.Dependencies))
	for name, spec := range w.Dependencies {
		if action, _ := p.DependencyAction(name); action == planner.Delete || p.Destroys() && len(p.Desired.Only) == 0 {
			previous[name] = spec
			delete(specs, name)
		}
	}
	for name, d := range p.Desired.Dependencies {
		if _, changes := p.DependencyAction(name); changes {
			previous[name] = specs[name]
			specs[name] = state.DependencySpec{
				Listen: d.Listen, Upstream: d.Upstream, Digest: d.Digest, Config: digest, Serial: w.Serial,
			}
		}
	}
	w.Dependencies = specs
	return previous
}

// checkDependencies reports whether the command must still wait for a proxy to open or close.
// It rolls back a dependency whose proxy failed to open.
func (f *follower) checkDependencies(ctx context.Context) (waiting bool, err error) {
	agents := slices.Collect(maps.Values(f.stored.Agents))
	for _, name := range slices.Sorted(maps.Keys(f.dependencies)) {
		spec, wanted := f.stored.Workspace.Dependencies[name]
		if !wanted {
			waiting = waiting || !f.options.Detach && stillServed(f.stored, name)
			continue
		}
		answered, problem := spec.Acknowledged(name, agents)
		if !answered {
			waiting = true
			continue
		}
		if problem != "" {
			err = errors.Join(err, f.rollBackDependency(ctx, name, spec, problem))
		}
		delete(f.dependencies, name)
	}
	return waiting, err
}

// rollBackDependency restores a dependency's previous spec, so that no agent takes the port later when
// it becomes free. It also stops the runs that this apply was starting.
func (f *follower) rollBackDependency(ctx context.Context, name string, failed state.DependencySpec,
	problem string) error {
	isNewRun := func(w *runWait) bool { return w.own && w.revision == 1 }
	if !slices.ContainsFunc(f.waits, isNewRun) {
		f.addFailure(errors.New(problem))
	}
	return f.updateWorkspace(ctx, func(ws *state.Workspace) {
		if ws.Dependencies[name] == failed {
			ws.Dependencies = maps.Clone(ws.Dependencies)
			ws.Dependencies[name] = f.dependencies[name]
			if f.dependencies[name].Serial == 0 {
				delete(ws.Dependencies, name)
			}
		}
		for i, spec := range ws.Specs {
			if slices.ContainsFunc(f.waits, func(w *runWait) bool { return w.run == spec.Run && isNewRun(w) }) {
				ws.Specs[i].RequestStop(state.Stop{Reason: problem, Early: true, Error: true})
			}
		}
	})
}
