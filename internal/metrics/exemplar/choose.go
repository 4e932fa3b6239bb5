package exemplar

import (
	"cmp"
	"slices"
	"time"
)

// These say how many attempts of an action are kept. A stretch is a period of the run, as wide as a chart's point.
const (
	SlowestInStretch = 3
	SlowestInRun     = 10
	// MaxKinds is the most kinds of error for which one action keeps attempts.
	MaxKinds = 32
)

// group is the attempts that compete with each other.
type group struct {
	action string
	apart  bool
}

// quota is one of the reasons to keep an attempt. stretch is -1 for the whole run.
type quota struct {
	group
	stretch time.Duration
	kind    string
	sampled bool
}

// quotas counts how many attempts each reason has kept.
type quotas map[quota]int

func (q quotas) take(reason quota, limit int) bool {
	q[reason]++
	return q[reason] <= limit
}

// Choose returns the items that are kept, in the order of time. For each action they are:
//
//   - the slowest of the run, and of each stretch
//   - for each kind of error, the first of each stretch and the latest of all
//   - of those in a sampled trace, the slowest and the first failure of each stretch
//
// Choosing from parts, and then from what was chosen, gives the same as choosing from the whole, if the parts' width
// divides the later one.
func Choose[T any](items []T, width time.Duration, exemplarOf func(*T) *Exemplar) []T {
	byTime := make([]*T, len(items))
	for i := range items {
		byTime[i] = &items[i]
	}
	slices.SortStableFunc(byTime, func(a, b *T) int { return compareTimes(exemplarOf(a), exemplarOf(b)) })
	all := make([]*Exemplar, len(items))
	for i, item := range byTime {
		all[i] = exemplarOf(item)
	}
	kept := map[*Exemplar]bool{}
	chooseFailures(all, width, kept)
	chooseSlowest(slices.Clone(all), width, kept)
	chosen := make([]T, 0, len(kept))
	for i, item := range byTime {
		if kept[all[i]] {
			chosen = append(chosen, *item)
		}
	}
	return chosen
}

func compareTimes(a, b *Exemplar) int {
	return cmp.Or(cmp.Compare(a.Ended, b.Ended), cmp.Compare(a.SentAt, b.SentAt))
}

func chooseFailures(byTime []*Exemplar, width time.Duration, kept map[*Exemplar]bool) {
	used, kinds, latest := quotas{}, map[group]int{}, map[quota]*Exemplar{}
	for _, x := range byTime {
		if x.Error == "" {
			continue
		}
		g, stretch := group{x.Action, x.Apart}, x.Ended/width
		kind := quota{group: g, stretch: -1, kind: x.Error}
		if latest[kind] == nil {
			kinds[g]++
		}
		if latest[kind] == nil && kinds[g] > MaxKinds {
			continue
		}
		latest[kind] = x
		isFirst := used.take(quota{group: g, stretch: stretch, kind: x.Error}, 1)
		isFirstSampled := x.Sampled && used.take(quota{group: g, stretch: stretch, sampled: true}, 1)
		if isFirst || isFirstSampled {
			kept[x] = true
		}
	}
	for _, x := range latest {
		kept[x] = true
	}
}

func chooseSlowest(all []*Exemplar, width time.Duration, kept map[*Exemplar]bool) {
	slices.SortStableFunc(all, func(a, b *Exemplar) int { return cmp.Compare(b.Latency, a.Latency) })
	used := quotas{}
	for _, x := range all {
		if x.Latency == 0 {
			return
		}
		g, stretch := group{x.Action, x.Apart}, x.Ended/width
		inRun := used.take(quota{group: g, stretch: -1}, SlowestInRun)
		inStretch := used.take(quota{group: g, stretch: stretch}, SlowestInStretch)
		inSampled := x.Sampled && used.take(quota{group: g, stretch: stretch, sampled: true}, 1)
		if inRun || inStretch || inSampled {
			kept[x] = true
		}
	}
}
