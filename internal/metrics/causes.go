package metrics

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
)

// These limits bound memory use, whatever errors a target or a configuration produces.
const (
	maxKinds        = 32
	maxKindBytes    = 200
	maxMessageBytes = 500
)

// OtherKind is the kind under which errors, or failure reasons, are counted once there are 32 other kinds.
const OtherKind = "other"

// causes counts errors or failure reasons, by kind.
type causes map[string]*cause

type cause struct {
	Count int64 `cbor:"1,keyasint"`
	// Message is the first message seen with this kind.
	Message string `cbor:"2,keyasint,omitempty"`
}

func (c *causes) add(kind, message string, n int64) {
	entry := (*c)[kind]
	if entry == nil {
		entry = c.entryFor(truncate(kind, maxKindBytes))
	}
	entry.Count += n
	if entry.Message == "" {
		entry.Message = truncate(message, maxMessageBytes)
	}
}

func (c *causes) entryFor(kind string) *cause {
	if (*c)[kind] == nil && c.isFull() {
		kind = OtherKind
	}
	return entry((*map[string]*cause)(c), kind)
}

func (c causes) isFull() bool {
	named := len(c)
	if c[OtherKind] != nil {
		named--
	}
	return named >= maxKinds
}

func (c causes) hasMessage(kind string) bool {
	entry := c[kind]
	if entry == nil {
		entry = c[truncate(kind, maxKindBytes)]
	}
	if entry == nil && c.isFull() {
		entry = c[OtherKind]
	}
	return entry != nil && entry.Message != ""
}

// merge adds the most frequent kinds first, so that the rare ones overflow into OtherKind.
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
	return mapValues(c, func(entry *cause) int64 { return entry.Count })
}

// truncate returns valid UTF-8 of at most limit bytes. It copies s, which may be a small part of a large response.
func truncate(s string, limit int) string {
	const ellipsis = "…"
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return strings.Clone(s)
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}

// EachError yields the count of every kind of error, in no particular order.
func (s *Series) EachError() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for kind, c := range s.errors {
			if !yield(kind, c.Count) {
				return
			}
		}
	}
}

// RecordError counts an error under its kind, and keeps the kind's first message. It does not change Failed.
func (s *Series) RecordError(kind, message string) { s.errors.add(kind, message, 1) }

// HasErrorMessage reports whether RecordError would discard a message of this kind, so that it need not be built.
func (s *Series) HasErrorMessage(kind string) bool { return s.errors.hasMessage(kind) }

// Problem is one kind of error, summed over all the actions that had it.
type Problem struct {
	Kind string `json:"kind"`
	// Message is an example, as given by a provider or its target.
	Message string   `json:"message"`
	Count   int64    `json:"count"`
	Actions []string `json:"actions"`
}

// Problems returns the kinds of error over all series, most frequent first.
func (set *Set) Problems() []Problem {
	var byKind map[string]*Problem
	for _, key := range set.keys() {
		for kind, c := range set.series[key].errors {
			p := entry(&byKind, kind)
			p.Kind, p.Message = kind, cmp.Or(p.Message, c.Message)
			p.Count += c.Count
			p.Actions = append(p.Actions, key.Action)
		}
	}
	problems := make([]Problem, 0, len(byKind))
	for _, p := range byKind {
		slices.Sort(p.Actions)
		p.Actions = slices.Compact(p.Actions)
		problems = append(problems, *p)
	}
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind))
	})
	return problems
}

func (c causes) stored() map[string]cause {
	return mapValues(c, func(entry *cause) cause { return *entry })
}

func loadCauses(stored map[string]cause) causes {
	return mapValues(stored, func(c cause) *cause { return &c })
}
