package planner

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/hclspec"
)

// Pool is all that a plan compares of one pool, without secrets. An apply stores it for CurrentPool.Applied.
type Pool struct {
	Items Items `json:"items"`
	// Settings are the arguments of the pool and its checks, without those at their defaults.
	Settings []Setting `json:"settings,omitempty"`
	// Definitions holds the settings of each block that the checks use, by its address.
	Definitions map[string][]Setting `json:"definitions,omitempty"`
	// Peak is the largest number of items that closed populations hold at once.
	Peak      int       `json:"peak,omitempty"`
	Variables Variables `json:"variables,omitzero"`
	// Endpoints are where the checks and fixes are sent.
	Endpoints Endpoints `json:"endpoints,omitzero"`
}

// CurrentPool is a pool that has been applied, with its ledger's counts.
type CurrentPool struct {
	Applied Pool
	// Closed is set if the pool has since been destroyed or removed, and Busy while agents hold or restore its items.
	Closed, Busy bool
	// The items in each state. A dirty item has been used, and waits for the pool's checks to restore it.
	Free, Leased, Dirty, Restoring, Quarantined, Spent int
}

func (p *Plan) diffPools(d Desired, c Current) {
	for _, name := range d.SelectedPools(c) {
		want, current := lookup(d.Pools, name), lookup(c.Pools, name)
		ln, warning := diffPool(want, current, d.EnvChanges[poolAddress(name)])
		if warning != "" && (want != nil || d.destroys()) {
			p.warnings = append(p.warnings, poolAddress(name)+" "+warning)
		}
		if ln.action != "" {
			p.add(poolAddress(name), ln, d.Destinations)
		}
	}
}

// diffPool returns a line with no action if nothing changes.
func diffPool(want *Pool, current *CurrentPool, changedEnv []string) (ln line, warning string) {
	switch {
	case current == nil:
		return newPool(want), ""
	case want == nil && current.Closed:
		return line{}, current.unrestoredWarning()
	case want == nil:
		return line{action: Delete, value: itemsText(len(current.Applied.Items.Keys)), note: current.deleteNote()}, ""
	}
	changes := compareItems(current.Applied.Items, want.Items)
	moved := compareEndpoints(current.Applied.Endpoints, want.Endpoints).lines("checks go to", "")
	parts := slices.Concat(moved, changes.lines(), diffChecks(&current.Applied, want),
		diffVariables(current.Applied.Variables, want.Variables), envChangeLines(changedEnv, valueChanged))
	if current.Closed {
		ln = newPool(want)
		ln.children = append(changes.lines(), ln.children...)
		if counts := formatCounts(append(current.inUse(), current.outOfService()...)...); counts != "" {
			ln.warning = "Opened again. Its ledger still holds: " + counts + "."
		} else {
			ln.note = "opened again; what was free is checked again"
		}
	} else if len(parts) > 0 {
		ln = line{action: Update, value: itemsText(len(want.Items.Keys)), children: parts}
	}
	return ln, current.shortageWarning(want, len(changes.removed))
}

func newPool(want *Pool) line {
	isOfCheck := func(ln line) bool { return strings.HasPrefix(ln.name, "check.") }
	settings := slices.DeleteFunc(diffSettings("", nil, want.Settings), isOfCheck)
	return line{action: Create, value: itemsText(len(want.Items.Keys)), children: settings}
}

// checkMovedPools rejects a pool with reuse = false that has been moved to another module after some of its items were
// used. Its ledger is kept under its old name, so those items would be leased again.
func (d Desired) checkMovedPools(c Current) error {
	left := map[string][]string{} // the pools that the configuration no longer has, by their names in their modules
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		if _, wanted := d.Pools[name]; !wanted && c.Pools[name].Spent+c.Pools[name].Leased > 0 {
			left[hclspec.LocalName(name)] = append(left[hclspec.LocalName(name)], name)
		}
	}
	for _, name := range d.SelectedPools(c) {
		want, wanted := d.Pools[name]
		if _, applied := c.Pools[name]; applied || !wanted || !want.isSingleUse() {
			continue
		}
		for _, oldName := range left[hclspec.LocalName(name)] {
			old := c.Pools[oldName].Applied
			shared := len(want.Items.Keys) - len(compareItems(old.Items, want.Items).added)
			if shared > 0 && old.isSingleUse() {
				return fmt.Errorf("%s has %s of %s, but not its record of which are spent, so those would be used again. "+
					"Leave the pool where it was and pass it to the module as a variable, or give it only new items",
					poolAddress(name), itemsText(shared), poolAddress(oldName))
			}
		}
	}
	return nil
}

func (p Pool) isSingleUse() bool {
	return slices.ContainsFunc(p.Settings, func(s Setting) bool { return s.Name == "reuse" })
}

func diffChecks(old, next *Pool) []line {
	definitions := diffDefinitions(old.Definitions, next.Definitions)
	for i, ln := range definitions {
		if ln.action != Delete {
			definitions[i].note = "from each item's next check"
		}
	}
	return append(diffSettings("", old.Settings, next.Settings), definitions...)
}

type stateCount struct {
	state string
	n     int
}

func formatCounts(counts ...stateCount) string {
	var parts []string
	for _, c := range counts {
		if c.n > 0 {
			parts = append(parts, termfmt.Count(int64(c.n))+" "+c.state)
		}
	}
	return strings.Join(parts, ", ")
}

func (c *CurrentPool) inUse() []stateCount {
	return []stateCount{{"leased", c.Leased}, {"dirty", c.Dirty}, {"restoring", c.Restoring}}
}

// outOfService counts the items that cannot be leased again: those that failed a check, and used single-use ones.
func (c *CurrentPool) outOfService() []stateCount {
	return []stateCount{{"quarantined", c.Quarantined}, {"spent", c.Spent}}
}

func (c *CurrentPool) deleteNote() string {
	if counts := formatCounts(c.inUse()...); counts != "" {
		return counts + ": given back and restored; its ledger stays"
	}
	return "its ledger stays"
}

func (c *CurrentPool) unrestoredWarning() string {
	if counts := formatCounts(c.inUse()...); counts != "" {
		return "is closed, but not all of its items are restored: " + counts + "."
	}
	return ""
}

// shortageWarning warns if too few items can be leased. The counts do not say whether the items that the plan removes
// are the quarantined and spent ones, so it assumes that they are.
func (c *CurrentPool) shortageWarning(want *Pool, removed int) string {
	usable := len(want.Items.Keys) - max(c.Quarantined+c.Spent-removed, 0)
	if usable >= want.Peak {
		return ""
	}
	return fmt.Sprintf("has at most %s to lease (%s), and its populations need %s at their peak.",
		itemsText(usable), formatCounts(c.outOfService()...), termfmt.Count(int64(want.Peak)))
}

// keysShown is how many keys a plan names for each kind of change.
const keysShown = 3

// Items identifies a pool's items without holding their content.
type Items struct {
	// Keys and Digests have one element for each item. A digest is of the item's row.
	Keys    []string `json:"keys,omitempty"`
	Digests []string `json:"digests,omitempty"`
	// Hidden says that the keys are sensitive, and that Keys holds their digests instead.
	Hidden bool `json:"hidden,omitempty"`
}

// NewItems describes the items that have these keys and rows.
func NewItems(keys, rows []string, keyIsSensitive bool) Items {
	return Items{Keys: keys, Digests: digests(rows)}.withHiddenKeys(keyIsSensitive)
}

func (s Items) withHiddenKeys(hidden bool) Items {
	if hidden && !s.Hidden {
		s.Keys, s.Hidden = digests(s.Keys), true
	}
	return s
}

func digests(texts []string) []string {
	short := make([]string, len(texts))
	for i, text := range texts {
		sum := sha256.Sum256([]byte(text))
		short[i] = base64.RawURLEncoding.EncodeToString(sum[:9])
	}
	return short
}

// itemChanges holds the keys that differ between two sets of items.
type itemChanges struct {
	added, changed, removed []string
	hidden                  bool
}

func compareItems(old, next Items) itemChanges {
	old, next = old.withHiddenKeys(next.Hidden), next.withHiddenKeys(old.Hidden)
	c := itemChanges{hidden: next.Hidden}
	unmatched := make(map[string]string, len(old.Keys))
	for i, key := range old.Keys {
		unmatched[key] = old.Digests[i]
	}
	for i, key := range next.Keys {
		if previous, existed := unmatched[key]; !existed {
			c.added = append(c.added, key)
		} else if previous != next.Digests[i] {
			c.changed = append(c.changed, key)
		}
		delete(unmatched, key)
	}
	for _, key := range old.Keys {
		if _, gone := unmatched[key]; gone {
			c.removed = append(c.removed, key)
		}
	}
	return c
}

func (c itemChanges) lines() (lines []line) {
	add := func(action Action, keys []string, note string) {
		if len(keys) > 0 {
			lines = append(lines, line{action: action, name: itemsText(len(keys)), value: c.sampleKeys(keys), note: note})
		}
	}
	add(Create, c.added, "")
	add(Update, c.changed, "a held item changes when it is given back")
	add(Delete, c.removed, "a held item leaves when it is given back")
	return lines
}

func (c itemChanges) sampleKeys(keys []string) string {
	if c.hidden {
		return redact.Masked
	}
	var quoted []string
	for _, key := range keys[:min(len(keys), keysShown)] {
		quoted = append(quoted, strconv.Quote(key))
	}
	if len(keys) > keysShown {
		quoted = append(quoted, "…")
	}
	return strings.Join(quoted, ", ")
}

func itemsText(n int) string { return plural(termfmt.Count(int64(n)), "item") }
