package planner

import (
	"maps"
	"slices"
	"strings"
)

const valueChanged = "its value changed"

// written collects the settings that are not at their defaults.
type settingList []Setting

func (w *settingList) add(isWritten bool, name, text string) {
	if isWritten {
		*w = append(*w, Setting{Name: name, Text: text, Digest: text})
	}
}

// changed returns the line for a value that differs, or nothing.
func changed(name, was, now, note string) []item {
	if was == now {
		return nil
	}
	return []item{{action: Update, name: name, was: was, value: now, note: note}}
}

// diffSettings lists what is new or changed in the order of next, then what is gone.
func diffSettings(prefix string, old, next []Setting) []item {
	before, after := byName(old), byName(next)
	var items []item
	for _, s := range next {
		was, existed := before[s.Name]
		switch {
		case !existed:
			items = append(items, item{action: Create, name: prefix + s.Name, value: s.Text})
		case was.Digest == s.Digest:
		case was.Text == s.Text: // a secret, or an expression over something else that changed
			items = append(items, item{action: Update, name: prefix + s.Name, value: s.Text, note: valueChanged})
		default:
			items = append(items, changed(prefix+s.Name, was.Text, s.Text, "")...)
		}
	}
	for _, s := range old {
		if _, stays := after[s.Name]; !stays {
			items = append(items, item{action: Delete, name: prefix + s.Name, value: s.Text})
		}
	}
	return items
}

func byName(settings []Setting) map[string]Setting {
	m := make(map[string]Setting, len(settings))
	for _, s := range settings {
		m[s.Name] = s
	}
	return m
}

func diffDefinitions(old, next map[string][]Setting) []item {
	var items []item
	for _, address := range union(old, next) {
		before, existed := old[address]
		after, stays := next[address]
		parts := diffSettings("", before, after)
		switch {
		case !stays && governsRun(address):
			items = append(items, item{action: Delete, name: address, note: atOnce})
		case !stays:
			items = append(items, item{action: Delete, name: address, note: "no longer used"})
		case !existed:
			items = append(items, item{action: Create, name: address, note: takesOver(address), parts: parts})
		case len(parts) > 0:
			items = append(items, item{action: Update, name: address, note: takesOver(address), parts: parts})
		}
	}
	return items
}

// takesOver says when a changed block begins to matter.
func takesOver(address string) string {
	if governsRun(address) {
		return atOnce
	}
	switch kind, _, _ := strings.Cut(address, "."); kind {
	case "provider":
		return "in place"
	case "threshold":
		return "judges the whole run"
	}
	return "from each client's next session"
}

const atOnce = "takes effect at once"

// governsRun reports whether a block applies to the run as a whole, and not to a client's session.
func governsRun(address string) bool {
	kind, _, _ := strings.Cut(address, ".")
	return slices.Contains([]string{"limits", "guardrail", "route", "notify", "fault"}, kind)
}

// governing lists the blocks that whoever approves a new run should see.
func governing(definitions map[string][]Setting) (items []item) {
	for _, address := range slices.Sorted(maps.Keys(definitions)) {
		if governsRun(address) {
			items = append(items, item{action: Create, name: address, parts: diffSettings("", nil, definitions[address])})
		}
	}
	return items
}
