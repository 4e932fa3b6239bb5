package metrics

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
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
	// First and Last are when it occurred, on the run's clock. They are 0 if that was not recorded.
	First time.Duration `cbor:"3,keyasint,omitempty"`
	Last  time.Duration `cbor:"4,keyasint,omitempty"`
}

func (c *cause) add(other cause) {
	c.Count += other.Count
	if c.Message == "" {
		c.Message = truncate(other.Message, maxMessageBytes)
	}
	if other.First > 0 && (c.First == 0 || other.First < c.First) {
		c.First = other.First
	}
	c.Last = max(c.Last, other.Last)
}

// add counts a session's failure, which has no time.
func (c *causes) add(kind, message string, n int64) {
	c.addCause(kind, cause{Count: n, Message: message})
}

func (c *causes) addCause(kind string, other cause) {
	entry := (*c)[kind]
	if entry == nil {
		entry = c.entryFor(truncate(kind, maxKindBytes))
	}
	entry.add(other)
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
		c.addCause(kind, *other[kind])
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

// RecordError counts an error under its kind, and keeps the kind's first message. at is on the run's clock. It does
// not change Failed.
func (s *Series) RecordError(kind, message string, at time.Duration) {
	at = max(at, 1)
	s.errors.addCause(kind, cause{Count: 1, Message: message, First: at, Last: at})
}

// HasErrorMessage reports whether RecordError would discard a message of this kind, so that it need not be built.
func (s *Series) HasErrorMessage(kind string) bool { return s.errors.hasMessage(kind) }

// KindExpect is the kind of error of a reply that did not meet its action's expect.
const KindExpect = "expect"

// Problem is one kind of error, summed over the actions that had it. Each action's expect is a problem of its own, and
// so is an error in traffic that is counted apart.
type Problem struct {
	Kind string `json:"kind"`
	// Message is an example, as given by a provider or its target.
	Message string   `json:"message"`
	Count   int64    `json:"count"`
	Actions []string `json:"actions"`
	// Apart is the key in Summary.Apart of the traffic that had the error. It is empty for the load.
	Apart string `json:"apart,omitempty"`
	// FirstS and LastS are when it occurred, on the run's clock. They are nil if that was not recorded.
	FirstS *float64 `json:"first_s"`
	LastS  *float64 `json:"last_s"`
}

// Problems returns the problems of the load and then those counted apart, each most frequent first.
func (set *Set) Problems() []Problem {
	type problemKey struct{ kind, apart, action string }
	var sums map[problemKey]*cause
	actions := map[problemKey][]string{}
	for _, series := range set.keys() {
		for kind, c := range set.series[series].errors {
			key := problemKey{kind: kind, apart: series.Auxiliary}
			if kind == KindExpect {
				key.action = series.Action
			}
			entry(&sums, key).add(*c)
			actions[key] = append(actions[key], series.Action)
		}
	}
	problems := make([]Problem, 0, len(sums))
	for key, sum := range sums {
		slices.Sort(actions[key])
		p := Problem{Kind: key.kind, Message: sum.Message, Count: sum.Count, Apart: key.apart}
		p.Actions = slices.Compact(actions[key])
		if sum.First > 0 {
			p.FirstS, p.LastS = new(wholeMillis(sum.First)), new(wholeMillis(sum.Last))
		}
		problems = append(problems, p)
	}
	slices.SortFunc(problems, compareProblems)
	return problems
}

func compareProblems(a, b Problem) int {
	if (a.Apart == "") != (b.Apart == "") {
		return cmp.Compare(a.Apart, b.Apart)
	}
	return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Apart, b.Apart),
		slices.Compare(a.Actions, b.Actions))
}

// wholeMillis returns seconds, cut to the millisecond.
func wholeMillis(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func (c causes) stored() map[string]cause {
	return mapValues(c, func(entry *cause) cause { return *entry })
}

func loadCauses(stored map[string]cause) causes {
	return mapValues(stored, func(c cause) *cause { return &c })
}
