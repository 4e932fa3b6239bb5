package coordinator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/simload/simload/internal/model"
)

// HearPool takes in a pool's record.
func (c *Coordinator) HearPool(p *model.Pool) { c.pools[p.Name] = p }

// supplied reports whether the pools can serve a run's first demand, or as much
// of it as they ever will. It returns a stop if one can serve none of it.
func (c *Coordinator) supplied(r *run) (bool, *model.Stop) {
	ready := true
	for _, name := range slices.Sorted(maps.Keys(r.order.Needs)) {
		p := c.pools[name]
		if p == nil || p.Revision < c.workspace.Pools[name].Revision {
			ready = false
			continue
		}
		if why := c.hopeless(p); why != "" {
			return false, &model.Stop{Reason: fmt.Sprintf("pool.%s %s", name, why), Early: true, Error: true}
		}
		stillRestoring := p.Busy && p.Counts.Dirty+p.Counts.Restoring > 0
		ready = ready && (p.Counts.Free >= r.order.Needs[name] || !stillRestoring)
	}
	return ready, nil
}

func (c *Coordinator) hopeless(p *model.Pool) string {
	failure := p.Error
	for _, id := range slices.Sorted(maps.Keys(c.agents)) {
		failure = cmp.Or(failure, c.agents[id].Failures[model.PoolAddress(p.Name)])
	}
	switch n := p.Counts; {
	case failure != "":
		return "cannot be kept: " + failure
	case n.Free+n.Leased+n.Restoring > 0 || n.Dirty > 0 && p.Busy:
		return ""
	case n.Dirty > 0:
		return "could not be checked: " + cmp.Or(p.Problem, "no check reached a verdict")
	default:
		return fmt.Sprintf("has no item to lease: %d are quarantined and %d spent; see `simload pool status`", n.Quarantined, n.Spent)
	}
}
