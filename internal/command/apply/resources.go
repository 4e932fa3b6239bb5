package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// restoreTimeout is how long a closed pool's items are still restored, after the grace period of its runs.
const restoreTimeout = 55 * time.Second

// setPoolSpecs opens, updates and closes the pools in the plan's scope. An unchanged
// pool gets a new revision too, which makes the agent try again to restore its items.
func (c *commit) setPoolSpecs(w *state.Workspace) {
	w.Pools = maps.Collect(maps.All(w.Pools))
	for _, name := range c.plan.Pools {
		spec, known := w.Pools[name]
		if _, wanted := c.plan.Desired.Pools[name]; !wanted {
			if known && !spec.Closed() {
				closePool(w, name)
				c.pools = append(c.pools, name)
			}
			continue
		}
		spec.Revision++
		if !known || spec.Closed() {
			spec.Opened = spec.Revision
		}
		spec.Config, spec.Applied, spec.Serial = c.configDigest, c.poolDigests[name], w.Serial
		spec.Checks = c.checkDigests[name]
		spec.Served, spec.CloseBy = len(c.plan.Desired.Simulations) == 0, time.Time{}
		w.Pools[name] = spec
		c.pools = append(c.pools, name)
	}
}

// versionChecks appends "@" and the workspace's serial to the digest of a pool's checks when an env() variable that
// they read has changed, or their target, and keeps that suffix afterwards. A new digest has the items checked again.
func (c *commit) versionChecks(w *state.Workspace) {
	for name, versioned := range c.checkDigests {
		digest, _, _ := strings.Cut(versioned, "@") // an earlier attempt of this commit may have added a suffix
		switch previous := w.Pools[name].Checks; {
		case len(c.plan.Desired.EnvChanges[state.PoolAddress(name)]) > 0, c.plan.MovesChecks(name):
			c.checkDigests[name] = fmt.Sprintf("%s@%d", digest, w.Serial)
		case strings.HasPrefix(previous, digest):
			c.checkDigests[name] = previous
		}
	}
}

// checksOnly strips pools of their items, leaving what decides whether an item is healthy.
func checksOnly(pools map[string]planner.Pool) map[string]planner.Pool {
	stripped := map[string]planner.Pool{}
	for name, p := range pools {
		stripped[name] = planner.Pool{Settings: p.Settings, Definitions: p.Definitions}
	}
	return stripped
}

func closePool(w *state.Workspace, name string) {
	grace := time.Duration(0)
	for _, run := range w.Specs {
		if run.Needs[name] > 0 {
			grace = max(grace, run.Grace)
		}
	}
	spec := w.Pools[name]
	spec.Revision++
	spec.CloseBy = time.Now().Add(grace + restoreTimeout)
	w.Pools[name] = spec
}

// closePools closes the named pools that are open or have dirty or leased items, and returns their names.
func closePools(w *state.Workspace, stored *state.Records, names []string) (closed []string) {
	for _, name := range names {
		spec, known := w.Pools[name]
		record := stored.Pool(name)
		n := record.Counts
		unfinished := record.Revision < spec.Revision || n.Dirty+n.Restoring+n.Leased > 0
		if known && (!spec.Closed() || unfinished) {
			closePool(w, name)
			closed = append(closed, name)
		}
	}
	return closed
}

// restoringPools returns the pools whose items are still being restored, except those that a run keeps making dirty.
func (f *follower) restoringPools() (pools []*state.PoolStatus) {
	for _, name := range f.pools {
		record := f.stored.Pool(name)
		specNotApplied := record.Revision < f.stored.Workspace.Pools[name].Revision
		if !status.PoolInUse(f.stored, name) && (specNotApplied || record.Busy) {
			pools = append(pools, record)
		}
	}
	return pools
}

// poolOutcome returns the pools as the command leaves them. It is an error if a pool that was applied without
// simulations could not be checked, or if a closed pool stays dirty because its checks could not run.
func (f *follower) poolOutcome(stored *state.Records) (pools []*state.PoolStatus, failure error) {
	for _, name := range f.pools {
		record, spec := stored.Pool(name), stored.Workspace.Pools[name]
		pools = append(pools, record)
		runProblem := cmp.Or(stored.PoolFailure(name), record.Error)
		why := cmp.Or(runProblem, record.Problem, "its restoring was stopped")
		leftUnchecked := spec.Served && !spec.Closed() && (record.Error != "" || record.Counts.Dirty > 0)
		unrestored := spec.Closed() && runProblem != "" && record.Counts.Dirty > 0
		// If the ledger could not be opened, as in a full store, no lease was released.
		leasesNotReleased := spec.Closed() && record.Error != "" && record.Counts.Leased > 0
		if !record.Busy && (leftUnchecked || unrestored || leasesNotReleased) {
			failure = errors.Join(failure, fmt.Errorf("pool.%s could not be checked: %s", name, why))
		}
	}
	return pools, failure
}

// previousSpecs holds the earlier spec of each dependency that a command changes, or a zero spec for a new one.
type previousSpecs map[string]state.DependencySpec

// closed returns the dependencies that are gone from both the workspace record and the agents.
func (previous previousSpecs) closed(stored *state.Records) (removed []status.Dependency) {
	for _, name := range slices.Sorted(maps.Keys(previous)) {
		if _, wanted := stored.Workspace.Dependencies[name]; !wanted && !stillServed(stored, name) {
			spec := previous[name]
			removed = append(removed, status.Dependency{Name: name, Listen: spec.Listen, Upstream: spec.Upstream})
		}
	}
	return removed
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

// checkDependencies reports whether a proxy has yet to open or close. It rolls back a dependency whose proxy failed.
func (f *follower) checkDependencies(ctx context.Context) (waiting bool, err error) {
	agents := slices.Collect(maps.Values(f.stored.Agents))
	for _, name := range slices.Sorted(maps.Keys(f.dependencies)) {
		spec, wanted := f.stored.Workspace.Dependencies[name]
		if !wanted {
			waiting = waiting || !f.options.Detach && stillServed(f.stored, name)
			continue
		}
		acknowledged, problem := spec.Acknowledged(name, agents)
		if !acknowledged {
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

// rollBackDependency puts back a dependency's previous spec, so that no agent takes the port later when it becomes
// free. It also stops the runs that this apply was starting.
func (f *follower) rollBackDependency(ctx context.Context, name string, failed state.DependencySpec,
	problem string) error {
	isNewRun := func(w *runWait) bool { return w.changedByUs && w.revision == 1 }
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
