package planner

import (
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
)

// keysShown is how many keys a plan names for each kind of change.
const keysShown = 3

// Items stands for a pool's items without holding them.
type Items struct {
	// Keys and Digests, which are of the rows, are by item.
	Keys    []string `json:"keys,omitempty"`
	Digests []string `json:"digests,omitempty"`
	// Hidden says that the keys are sensitive, so that Keys holds their digests.
	Hidden bool `json:"hidden,omitempty"`
}

// NewItems describes the items that have these keys and rows.
func NewItems(keys, rows []string, keyIsSensitive bool) Items {
	return Items{Keys: keys, Digests: digests(rows)}.hide(keyIsSensitive)
}

func (s Items) hide(hidden bool) Items {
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
	old, next = old.hide(next.Hidden), next.hide(old.Hidden)
	c := itemChanges{hidden: next.Hidden}
	left := make(map[string]string, len(old.Keys))
	for i, key := range old.Keys {
		left[key] = old.Digests[i]
	}
	for i, key := range next.Keys {
		if was, existed := left[key]; !existed {
			c.added = append(c.added, key)
		} else if was != next.Digests[i] {
			c.changed = append(c.changed, key)
		}
		delete(left, key)
	}
	for _, key := range old.Keys {
		if _, gone := left[key]; gone {
			c.removed = append(c.removed, key)
		}
	}
	return c
}

func (c itemChanges) lines() (lines []item) {
	add := func(action Action, keys []string, note string) {
		if len(keys) > 0 {
			lines = append(lines, item{action: action, name: itemsText(len(keys)), value: c.sample(keys), note: note})
		}
	}
	add(Create, c.added, "")
	add(Update, c.changed, "a held item changes when it is given back")
	add(Delete, c.removed, "a held item leaves when it is given back")
	return lines
}

func (c itemChanges) sample(keys []string) string {
	if c.hidden {
		return redact.Masked
	}
	var shown []string
	for _, key := range keys[:min(len(keys), keysShown)] {
		shown = append(shown, strconv.Quote(key))
	}
	if len(keys) > keysShown {
		shown = append(shown, "…")
	}
	return strings.Join(shown, ", ")
}

func itemsText(n int) string {
	if n == 1 {
		return "1 item"
	}
	return termfmt.Count(int64(n)) + " items"
}
