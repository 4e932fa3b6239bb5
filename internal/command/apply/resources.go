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

// restoreTimeout is how long a closed pool is still restored, after the grace period of its runs.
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

// versionChecks appends "@serial" to a pool's check digest when an env() variable that the checks read
// has changed, and keeps that suffix afterwards. A new digest makes the agent check the items again.
func (c *commit) versionChecks(w *state.Workspace) {
	for name, versioned := range c.checkDigests {
		digest, _, _ := strings.Cut(versioned, "@") // an earlier attempt of this commit may have added a suffix
		switch former := w.Pools[name].Checks; {
		case len(c.plan.Desired.EnvChanges[state.PoolAddress(name)]) > 0:
			c.checkDigests[name] = fmt.Sprintf("%s@%d", digest, w.Serial)
		case strings.HasPrefix(former, digest):
			c.checkDigests[name] = former
		}
	}
}

// checksOnly strips pools of their items, leaving what decides whether an item is healthy.
func checksOnly(pools map[string]planner.Pool) map[string]planner.Pool {
	bare := map[string]planner.Pool{}
	for name, p := range pools {
		bare[name] = planner.Pool{Settings: p.Settings, Definitions: p.Definitions}
	}
	return bare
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

// closePools closes the named pools that are open or have items to restore or take back. It returns their names.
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

// restoringPools returns the pools whose restoring this command still waits for.
// It leaves out a pool that a run uses, since restoring never finishes there.
func (f *follower) restoringPools() (pools []*state.PoolStatus) {
	for _, name := range f.pools {
		record := f.stored.Pool(name)
		behind := record.Revision < f.stored.Workspace.Pools[name].Revision
		if !status.PoolInUse(f.stored, name) && (behind || record.Busy) {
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
		cannotRun := cmp.Or(stored.PoolFailure(name), record.Error)
		why := cmp.Or(cannotRun, record.Problem, "its restoring was stopped")
		unserved := spec.Served && !spec.Closed() && (record.Error != "" || record.Counts.Dirty > 0)
		unrestored := spec.Closed() && cannotRun != "" && record.Counts.Dirty > 0
		// If the ledger could not be opened, as in a full store, no lease was released.
		unreturned := spec.Closed() && record.Error != "" && record.Counts.Leased > 0
		if !record.Busy && (unserved || unrestored || unreturned) {
			failure = errors.Join(failure, fmt.Errorf("pool.%s could not be checked: %s", name, why))
		}
	}
	return pools, failure
}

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
