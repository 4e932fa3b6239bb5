package cases

import (
	"slices"

	"github.com/simload/simload/internal/state"
)

// explorer finds the cases that can happen, a round at a time. Each case of a
// round has one more fault than a case of the round before, on a call that that case made.
type explorer struct {
	dependencies []string
	kinds        []state.FaultKind
	// lasting is set if a fault also fails the later calls of its name.
	lasting bool

	// logs holds, by case, the calls that it made or would make.
	logs map[string]CallLog
	// deadEnds are the cases that came to no verdict, nor would any that holds them.
	deadEnds map[string]bool
	// sites are in the order that they were first seen, and via has the case that each was seen in.
	sites []CallSite
	via   map[CallSite]Case
}

func newExplorer(dependencies []string, kinds []state.FaultKind, lasting bool) *explorer {
	return &explorer{dependencies: dependencies, kinds: kinds, lasting: lasting, logs: map[string]CallLog{}, deadEnds: map[string]bool{}, via: map[CallSite]Case{}}
}

// learn takes in a case that has run.
func (e *explorer) learn(c Case, log CallLog, v Verdict) {
	if !v.IsConclusive() {
		e.deadEnds[c.String()] = true
		return
	}
	e.logs[c.String()] = log
	for _, call := range log {
		if _, seen := e.via[siteOf(call)]; !seen && e.open(c, siteOf(call)) {
			e.sites, e.via[siteOf(call)] = append(e.sites, siteOf(call)), c
		}
	}
}

// open reports whether a case could have one more fault, at that site.
func (e *explorer) open(c Case, s CallSite) bool {
	return slices.Contains(e.dependencies, s.Dependency) && !slices.ContainsFunc(c, func(f Fault) bool {
		return f.CallSite == s || e.lasting && f.Dependency == s.Dependency && f.Call == s.Call
	})
}

// next is the round after one whose cases have all been learnt.
func (e *explorer) next(round []Case) (cases []Case) {
	offered := map[string]bool{}
	for _, parent := range round {
		for _, call := range e.logs[parent.String()] {
			if !e.open(parent, siteOf(call)) {
				continue
			}
			for _, kind := range e.kinds {
				c := parent.with(Fault{siteOf(call), kind})
				if key := c.String(); !offered[key] && e.worthRunning(c) {
					offered[key], cases = true, append(cases, c)
				}
			}
		}
	}
	return cases
}

func (e *explorer) worthRunning(c Case) bool {
	for part := range c.parts() {
		if e.deadEnds[part.String()] {
			return false
		}
	}
	_, known := e.foresee(c)
	return !known
}

// foresee gives the calls of a case that has run, or that need not: if the other
// faults prevent one fault's call, the case goes as it does without that fault.
func (e *explorer) foresee(c Case) (CallLog, bool) {
	if log, known := e.logs[c.String()]; known {
		return log, true
	}
	for i, f := range c {
		if log, known := e.foresee(c.without(i)); known && !log.has(f.CallSite) {
			return log, true
		}
	}
	return nil, false
}

// retried finds a fault whose call was sent more often than it is without that fault.
func (e *explorer) retried(c Case, log CallLog) (CallSite, bool) {
	for i, f := range c {
		without, known := e.foresee(c.without(i))
		if !known {
			without = e.logs[""]
		}
		if len(log.copies(f.CallSite)) > max(len(without.copies(f.CallSite)), 1) {
			return f.CallSite, true
		}
	}
	return CallSite{}, false
}

// independent is how many cases there are if no fault prevents or brings out a call.
func independent(calls, kinds, atOnce int) float64 {
	total, round := 1.0, 1.0
	for n := range min(atOnce, calls) {
		round = round * float64((calls-n)*kinds) / float64(n+1)
		total += round
	}
	return total
}
