package metrics

import (
	"cmp"
	"maps"
	"slices"
)

// TakerKey names an action of a population that takes from a queue.
type TakerKey struct{ Population, Action string }

// Taker counts what one action of one population got from a queue.
type Taker struct {
	Taken int64
	// Unmet counts each wait when it begins, and again if it ends without a value. A part of a run that has only one
	// of those moments then still shows the wait.
	Unmet int64
}

// Taker returns the counts of one of a queue's takers.
func (set *Set) Taker(queue string, key TakerKey) *Taker {
	return paddedEntry(&set.Queue(queue).takers, key, set.padded)
}

func (q *Queue) mergeTakers(other *Queue) {
	for key, t := range other.takers {
		if *t != (Taker{}) {
			sum := entry(&q.takers, key)
			sum.Taken, sum.Unmet = sum.Taken+t.Taken, sum.Unmet+t.Unmet
		}
	}
}

func (q *Queue) hasTakers() bool {
	for _, t := range q.takers {
		if *t != (Taker{}) {
			return true
		}
	}
	return false
}

func (q *Queue) takerKeys() []TakerKey {
	return slices.SortedFunc(maps.Keys(q.takers), func(a, b TakerKey) int {
		return cmp.Or(cmp.Compare(a.Population, b.Population), cmp.Compare(a.Action, b.Action))
	})
}

func (q *Queue) unserved() TakerKey {
	for _, key := range q.takerKeys() {
		if t := q.takers[key]; t.Unmet > 0 && t.Taken == 0 {
			return key
		}
	}
	return TakerKey{}
}

type storedTaker struct {
	Population string `cbor:"1,keyasint,omitempty"`
	Action     string `cbor:"2,keyasint,omitempty"`
	Taken      int64  `cbor:"3,keyasint,omitempty"`
	Unmet      int64  `cbor:"4,keyasint,omitempty"`
}

func (q *Queue) storedTakers() (stored []storedTaker) {
	for _, key := range q.takerKeys() {
		if t := q.takers[key]; *t != (Taker{}) {
			stored = append(stored, storedTaker{key.Population, key.Action, t.Taken, t.Unmet})
		}
	}
	return stored
}
