package metrics

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// These bounds keep memory flat whatever a target or a configuration says.
const (
	maxKinds        = 32
	maxKindBytes    = 200
	maxMessageBytes = 500
)

// OtherKind counts the errors, or reasons, that came after the first 32 kinds.
const OtherKind = "other"

// causes counts why things failed, by kind.
type causes map[string]*cause

type cause struct {
	Count int64 `cbor:"1,keyasint"`
	// Message is the first one seen.
	Message string `cbor:"2,keyasint,omitempty"`
}

func (c *causes) add(kind, message string, n int64) {
	entry := (*c)[kind]
	if entry == nil {
		entry = c.admit(clip(kind, maxKindBytes))
	}
	entry.Count += n
	if entry.Message == "" {
		entry.Message = clip(message, maxMessageBytes)
	}
}

func (c *causes) admit(kind string) *cause {
	if *c == nil {
		*c = causes{}
	}
	if (*c)[kind] == nil && c.full() {
		kind = OtherKind
	}
	if (*c)[kind] == nil {
		(*c)[kind] = new(cause)
	}
	return (*c)[kind]
}

func (c causes) full() bool {
	named := len(c)
	if c[OtherKind] != nil {
		named--
	}
	return named >= maxKinds
}

func (c causes) quotes(kind string) bool {
	entry := c[kind]
	if entry == nil {
		entry = c[clip(kind, maxKindBytes)]
	}
	if entry == nil && c.full() {
		entry = c[OtherKind]
	}
	return entry != nil && entry.Message != ""
}

// merge gives the room that is left to the most frequent kinds.
func (c *causes) merge(other causes) {
	if len(other) == 0 {
		return
	}
	kinds := slices.SortedFunc(maps.Keys(other), func(a, b string) int {
		return cmp.Or(cmp.Compare(other[b].Count, other[a].Count), cmp.Compare(a, b))
	})
	for _, kind := range kinds {
		c.add(kind, other[kind].Message, other[kind].Count)
	}
}

func (c causes) counts() map[string]int64 {
	counts := make(map[string]int64, len(c))
	for kind, entry := range c {
		counts[kind] = entry.Count
	}
	return counts
}

// clip returns valid UTF-8 of at most limit bytes. It is a copy, since s may be
// a small part of a large reply.
func clip(s string, limit int) string {
	const more = "…"
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return strings.Clone(s)
	}
	return strings.ToValidUTF8(s[:limit-len(more)], "") + more
}
