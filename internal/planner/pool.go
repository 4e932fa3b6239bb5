package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
)

// Pool is all that a plan compares of one pool. It holds no secret, and survives
// encoding/json, so that it can be stored and come back as KeptPool.Applied.
type Pool struct {
	Items Items `json:"items"`
	// Settings are the pool's own and its checks', less those at their defaults.
	Settings []Setting `json:"settings,omitempty"`
	// Definitions holds the settings of each block that the checks use, by its address.
	Definitions map[string][]Setting `json:"definitions,omitempty"`
	// Peak is the most items that populations of clients hold at once.
	Peak int `json:"peak,omitempty"`
}

// CurrentPool is a pool that has been applied, with its ledger's counts.
type CurrentPool struct {
	Applied Pool
	// Closed says that it was destroyed or removed since, and Busy that agents
	// still hold or restore some of it.
	Closed, Busy                                       bool
	Free, Leased, Dirty, Restoring, Quarantined, Spent int
}

func poolAddress(name string) string { return "pool." + name }

// PoolAction returns what happens to a pool, and false if nothing does.
func (p Plan) PoolAction(name string) (Action, bool) { return p.action(poolAddress(name)) }

func (p *Plan) diffPools(d Desired, c Current) {
	for _, name := range d.SelectedPools(c) {
		want, kept := find(d.Pools, name), find(c.Pools, name)
		it, warning := diffPool(want, kept, d.EnvChanges[poolAddress(name)])
		if warning != "" && (want != nil || d.destroys()) {
			p.warnings = append(p.warnings, poolAddress(name)+" "+warning)
		}
		if it.action != "" {
			it.name = poolAddress(name)
			p.add(it, d)
		}
	}
}

// diffPool returns an item with no action if nothing changes.
func diffPool(want *Pool, kept *CurrentPool, changedEnv []string) (it item, warning string) {
	switch {
	case kept == nil:
		return newPool(want), ""
	case want == nil && kept.Closed:
		return item{}, kept.unclean()
	case want == nil:
		return item{action: Delete, value: itemsText(len(kept.Applied.Items.Keys)), note: kept.farewell()}, ""
	}
	changes := compareItems(kept.Applied.Items, want.Items)
	parts := slices.Concat(changes.lines(), diffChecks(&kept.Applied, want), changedVariables(changedEnv, valueChanged))
	if kept.Closed {
		it = newPool(want)
		it.parts = append(changes.lines(), it.parts...)
		if held := kept.unusable(); held != "" {
			it.warning = "Opened again. Its ledger still holds: " + held + "."
		} else {
			it.note = "opened again; what was free is checked again"
		}
	} else if len(parts) > 0 {
		it = item{action: Update, value: itemsText(len(want.Items.Keys)), parts: parts}
	}
	return it, kept.shortage(want, len(changes.removed))
}

func newPool(want *Pool) item {
	it := item{action: Create, value: itemsText(len(want.Items.Keys))}
	for _, s := range want.Settings {
		if !strings.HasPrefix(s.Name, "check.") {
			it.parts = append(it.parts, item{action: Create, name: s.Name, value: s.Text})
		}
	}
	return it
}

func diffChecks(old, next *Pool) []item {
	definitions := diffDefinitions(old.Definitions, next.Definitions)
	for i, it := range definitions {
		if it.action != Delete {
			definitions[i].note = "from each item's next check"
		}
	}
	return append(diffSettings("", old.Settings, next.Settings), definitions...)
}

type stateCount struct {
	state string
	n     int
}

// tally is such as "2 dirty, 1 spent", and empty if all are 0.
func tally(counts ...stateCount) string {
	var parts []string
	for _, c := range counts {
		if c.n > 0 {
			parts = append(parts, termfmt.Count(int64(c.n))+" "+c.state)
		}
	}
	return strings.Join(parts, ", ")
}

func (k *CurrentPool) inUse() []stateCount {
	return []stateCount{{"leased", k.Leased}, {"dirty", k.Dirty}, {"restoring", k.Restoring}}
}

func (k *CurrentPool) retired() []stateCount {
	return []stateCount{{"quarantined", k.Quarantined}, {"spent", k.Spent}}
}

func (k *CurrentPool) unusable() string { return tally(append(k.inUse(), k.retired()...)...) }

func (k *CurrentPool) farewell() string {
	if held := tally(k.inUse()...); held != "" {
		return held + ": given back and restored; its ledger stays"
	}
	return "its ledger stays"
}

func (k *CurrentPool) unclean() string {
	if held := tally(k.inUse()...); held != "" {
		return "is closed, but not all of its items are restored: " + held + "."
	}
	return ""
}

// shortage warns when too few items can be leased. The ledger's counts do not say
// whether the removed items are among the retired ones, so it takes it that they are.
func (k *CurrentPool) shortage(want *Pool, removed int) string {
	usable := len(want.Items.Keys) - max(k.Quarantined+k.Spent-removed, 0)
	if usable >= want.Peak {
		return ""
	}
	return fmt.Sprintf("has at most %s to lease (%s), and its populations need %s at their peak.",
		itemsText(usable), tally(k.retired()...), termfmt.Count(int64(want.Peak)))
}
