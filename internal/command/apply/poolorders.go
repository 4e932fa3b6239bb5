package apply

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// restoreTimeout is how long after grace a destroyed pool is still restored.
const restoreTimeout = 55 * time.Second

// setPoolSpecs opens, updates and closes the pools that the plan covers. An
// unchanged one gets a new revision too, which has its restoring tried again.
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
		if spec.Revision++; !known || spec.Closed() {
			spec.Opened = spec.Revision
		}
		spec.Config, spec.Applied, spec.Serial = c.configDigest, c.poolDigests[name], w.Serial
		spec.Checks = c.checkDigests[name]
		spec.Served, spec.CloseBy = len(c.plan.Desired.Simulations) == 0, time.Time{}
		w.Pools[name], c.pools = spec, append(c.pools, name)
	}
}

// checksOnly leaves what decides whether an item is healthy.
func checksOnly(pools map[string]planner.Pool) map[string]planner.Pool {
	bare := map[string]planner.Pool{}
	for name, p := range pools {
		bare[name] = planner.Pool{Settings: p.Settings, Definitions: p.Definitions}
	}
	return bare
}

func closePool(w *state.Workspace, name string) {
	grace := time.Duration(0)
	for _, o := range w.Specs {
		if o.Needs[name] > 0 {
			grace = max(grace, o.Grace)
		}
	}
	spec := w.Pools[name]
	spec.Revision++
	spec.CloseBy = time.Now().Add(grace + restoreTimeout)
	w.Pools[name] = spec
}

// closePools closes those of the pools that are open or not clean, and returns them.
func closePools(w *state.Workspace, stored *state.Records, names []string) (closed []string) {
	for _, name := range names {
		spec, known := w.Pools[name]
		record := stored.Pool(name)
		if n := record.Counts; known && (!spec.Closed() || record.Revision < spec.Revision || n.Dirty+n.Restoring+n.Leased > 0) {
			closePool(w, name)
			closed = append(closed, name)
		}
	}
	return closed
}

// restoringPools returns the pools that are still being restored for the sake
// of this command. One that a run still uses never comes to rest.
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

// poolOutcome returns the pools as the command leaves them. A pool that was
// applied for its own sake and could not be checked is an error, as is a closed one
// that is left dirty because its checks could not even be run.
func (f *follower) poolOutcome(stored *state.Records) (pools []*state.PoolStatus, failure error) {
	for _, name := range f.pools {
		record, spec := stored.Pool(name), stored.Workspace.Pools[name]
		pools = append(pools, record)
		cannotRun := cmp.Or(stored.PoolFailure(name), record.Error)
		why := cmp.Or(cannotRun, record.Problem)
		unserved := spec.Served && !spec.Closed() && (record.Error != "" || record.Counts.Dirty > 0)
		unrestored := spec.Closed() && cannotRun != "" && record.Counts.Dirty > 0
		// A ledger that could not be opened, as in a full store, has had nothing given back.
		unreturned := spec.Closed() && record.Error != "" && record.Counts.Leased > 0
		if !record.Busy && (unserved || unrestored || unreturned) {
			failure = errors.Join(failure, fmt.Errorf("pool.%s could not be checked: %s", name, cmp.Or(why, "its restoring was stopped")))
		}
	}
	return pools, failure
}
