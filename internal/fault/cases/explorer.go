package cases

import (
	"slices"

	"github.com/simload/simload/internal/state"
)

// explorer enumerates the reachable cases breadth-first. Each case of round n extends a case of round n-1 with one more
// fault, on a call that the smaller case made.
type explorer struct {
	dependencies []string
	kinds        []state.FaultKind
	// failsLaterCalls is set if a fault also hits the later occurrences of its call.
	failsLaterCalls bool

	// logs holds the calls of each case that passed or failed, by Case.String. The key "" is the fault-free pass.
	logs map[string]CallLog
	// inconclusive holds the cases that reached no verdict. Their supersets would not either, so they are skipped.
	inconclusive map[string]bool
	// sites are the calls that can be failed, in order of discovery. firstSeenIn has the case that revealed each.
	sites       []CallSite
	firstSeenIn map[CallSite]Case
}

func newExplorer(dependencies []string, kinds []state.FaultKind, failsLaterCalls bool) *explorer {
	return &explorer{
		dependencies: dependencies, kinds: kinds, failsLaterCalls: failsLaterCalls,
		logs: map[string]CallLog{}, inconclusive: map[string]bool{}, firstSeenIn: map[CallSite]Case{},
	}
}

// addResult records a case that has run, and the call sites that it revealed.
func (e *explorer) addResult(c Case, log CallLog, v Verdict) {
	if !v.IsConclusive() {
		e.inconclusive[c.String()] = true
		return
	}
	e.logs[c.String()] = log
	for _, logged := range log {
		site := siteOf(logged)
		if _, seen := e.firstSeenIn[site]; !seen && e.canAddFault(c, site) {
			e.sites = append(e.sites, site)
			e.firstSeenIn[site] = c
		}
	}
}

// canAddFault reports whether s belongs to a dependency under test and is not already failed by c.
func (e *explorer) canAddFault(c Case, s CallSite) bool {
	return slices.Contains(e.dependencies, s.Dependency) && !slices.ContainsFunc(c, func(f Fault) bool {
		return f.CallSite == s || e.failsLaterCalls && f.Dependency == s.Dependency && f.Call == s.Call
	})
}

// nextRound returns the cases that extend those of round, which must all have been passed to addResult.
func (e *explorer) nextRound(round []Case) (next []Case) {
	added := map[string]bool{}
	for _, parent := range round {
		for _, logged := range e.logs[parent.String()] {
			if !e.canAddFault(parent, siteOf(logged)) {
				continue
			}
			for _, kind := range e.kinds {
				c := parent.with(Fault{siteOf(logged), kind})
				if key := c.String(); !added[key] && e.worthRunning(c) {
					added[key] = true
					next = append(next, c)
				}
			}
		}
	}
	return next
}

func (e *explorer) worthRunning(c Case) bool {
	if c.hasSubsetIn(e.inconclusive) {
		return false
	}
	_, known := e.knownLog(c)
	return !known
}

// knownLog returns the calls of a case that has run, or that can be inferred: if the other faults prevent one fault's
// call, the case behaves as it does without that fault.
func (e *explorer) knownLog(c Case) (CallLog, bool) {
	if log, known := e.logs[c.String()]; known {
		return log, true
	}
	for i, f := range c {
		if log, known := e.knownLog(c.without(i)); known && !log.has(f.CallSite) {
			return log, true
		}
	}
	return nil, false
}

// findRetry finds a fault whose call was sent more often than it is without that fault.
func (e *explorer) findRetry(c Case, log CallLog) (CallSite, bool) {
	for i, f := range c {
		without, known := e.knownLog(c.without(i))
		if !known {
			without = e.logs[""]
		}
		if len(log.identicalCalls(f.CallSite)) > max(len(without.identicalCalls(f.CallSite)), 1) {
			return f.CallSite, true
		}
	}
	return CallSite{}, false
}

// countIndependentCases returns how many cases there are if no fault prevents a call or causes a new one.
func countIndependentCases(calls, kinds, atOnce int) float64 {
	total, round := 1.0, 1.0
	for n := range min(atOnce, calls) {
		round = round * float64((calls-n)*kinds) / float64(n+1)
		total += round
	}
	return total
}
