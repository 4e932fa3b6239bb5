package cases

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// probePause is the time between two sessions that wait for a breaker to close.
const probePause = 20 * time.Millisecond

var errFaultFree = errors.New("the fault-free pass failed, so no fault was injected")

// Harness is the service, its proxies and the clock.
type Harness interface {
	// RunPass runs the test's clients once, under a case's faults.
	RunPass(Case) (Pass, error)
	Sleep(time.Duration) error
	Now() time.Duration
	// Progress is told how many cases have run, of those that are known so far. The two are equal only at the end.
	Progress(done, known int)
}

// Pass is one run of a test's clients.
type Pass struct {
	Log CallLog
	// Judge reports whether it passed. It is called at most once for a case.
	Judge func(Observations) bool
}

// Verdict is what became of a case.
type Verdict string

// A case is Retried if a failed call was sent again, and Missed if a fault never fired.
const (
	Passed  Verdict = "passed"
	Failed  Verdict = "failed"
	Retried Verdict = "retried"
	Missed  Verdict = "missed"
)

// IsConclusive reports whether the case says anything of how its faults are handled.
func (v Verdict) IsConclusive() bool { return v == Passed || v == Failed }

// CaseResult is a case that has run.
type CaseResult struct {
	Injected Case    `json:"injected"`
	Verdict  Verdict `json:"verdict"`
	// Minimal is set for a failed case that holds no smaller failed one.
	Minimal bool `json:"blamed,omitempty"`
	// Observed is kept for the mechanism stage, and is of the failed dependency.
	Observed *Observed `json:"observed,omitempty"`
	// At is the call that was Retried or Missed.
	At CallSite `json:"at,omitzero"`
}

// StageResult are all that a stage found, in so far as it ran.
type StageResult struct {
	Stage program.Stage     `json:"stage"`
	Kinds []state.FaultKind `json:"kinds"`
	// Cases have the smallest cases first.
	Cases []CaseResult `json:"cases"`
	// Unreached are calls that were seen only in cases that had no room for another fault.
	Unreached []CallSite `json:"unreached,omitempty"`
}

type stage struct {
	*program.TestFaults
	*explorer
	bench     Harness
	found     StageResult
	faultFree CallLog
	latest    CallLog
	failed    map[string]bool
	known     int
}

// Run goes through the cases of a stage or, if one is given, only that.
func Run(f *program.TestFaults, only Case, b Harness) (StageResult, error) {
	s := &stage{TestFaults: f, explorer: newExplorer(f.Dependencies, f.Kinds, f.Stage != program.StageIsolated), bench: b, failed: map[string]bool{}, known: 1}
	s.found = StageResult{Stage: f.Stage, Kinds: f.Kinds, Cases: []CaseResult{}}
	err := s.passFaultFree()
	switch {
	case err != nil:
	case only != nil:
		err = s.replay(only)
	case f.Stage == program.StageMechanism:
		err = s.measureAll()
	default:
		err = s.explore()
	}
	if err == nil {
		b.Progress(s.known, s.known)
	}
	return s.found, err
}

func (s *stage) passFaultFree() error {
	p, err := s.bench.RunPass(nil)
	if err != nil {
		return err
	}
	s.faultFree = p.Log
	if s.record(CaseResult{Injected: Case{}}, p, s.observe(p.Log)); s.failed[""] {
		return errFaultFree
	}
	return nil
}

func (s *stage) explore() error {
	for round := []Case{nil}; len(round) > 0 && len(round[0]) < s.AtOnce; {
		round = s.next(round)
		if err := s.runRound(round); err != nil {
			return err
		}
	}
	tried := map[CallSite]bool{}
	for _, t := range s.found.Cases {
		for _, f := range t.Injected {
			tried[f.CallSite] = true
		}
	}
	s.found.Unreached = slices.DeleteFunc(slices.Clone(s.sites), func(site CallSite) bool { return tried[site] })
	if len(s.deadEnds) > 0 {
		return nil // what those cases would have brought out is not known
	}
	return s.neverCalled()
}

func (s *stage) neverCalled() error {
	for _, name := range s.Dependencies {
		if !slices.ContainsFunc(s.sites, func(site CallSite) bool { return site.Dependency == name }) {
			return fmt.Errorf("dependency.%s was never called: point the service at its listen address, or leave it out of the faults block's dependencies", name)
		}
	}
	return nil
}

func (s *stage) runRound(round []Case) error {
	if s.known += len(round); s.known > s.MaxCases {
		return s.tooMany(len(round[0]))
	}
	s.tellProgress()
	try := s.try
	if s.Stage == program.StageMechanism {
		try = s.measure
	}
	for _, c := range round {
		if err := try(c); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) tooMany(size int) error {
	number := termfmt.Count(int64(s.known)) + " cases"
	if size < s.AtOnce {
		number = "at least " + number
		if all := independent(len(s.sites), len(s.Kinds), s.AtOnce); all > float64(s.known) {
			number += " (" + termfmt.Number(all) + " if no fault prevents a call)"
		}
	}
	return fmt.Errorf("there are %s, and max_cases is %s: lower at_once, list fewer kinds or dependencies, or raise max_cases", number, termfmt.Count(int64(s.MaxCases)))
}

func (s *stage) try(c Case) error {
	p, err := s.bench.RunPass(c)
	if err != nil {
		return err
	}
	t := missed(c, p.Log)
	if site, again := s.retried(c, p.Log); again && s.Stage == program.StageIsolated {
		t.Verdict, t.At = Retried, site
	}
	if s.record(t, p, s.observe(p.Log)); s.Stage == program.StageIntegrated {
		return s.heal(slices.DeleteFunc(slices.Clone(c), func(f Fault) bool { return !p.Log.fired(f) }))
	}
	return nil
}

// missed is a trial that has its verdict only if one of its faults never fired.
func missed(c Case, log CallLog) CaseResult {
	for _, f := range c {
		if !log.fired(f) {
			return CaseResult{Injected: c, Verdict: Missed, At: f.CallSite}
		}
	}
	return CaseResult{Injected: c}
}

func (s *stage) observe(log CallLog) Observations {
	all := Observations{}
	for _, name := range s.AllDependencies {
		all[name] = observe(log.to(name), s.faultFree)
	}
	return all
}

// record judges a trial that has no verdict yet.
func (s *stage) record(t CaseResult, p Pass, seen Observations) {
	switch {
	case t.Verdict != "":
	case p.Judge(seen):
		t.Verdict = Passed
	default:
		t.Verdict, t.Minimal, s.failed[t.Injected.String()] = Failed, true, true
		for part := range t.Injected.parts() {
			t.Minimal = t.Minimal && !s.failed[part.String()]
		}
	}
	s.learn(t.Injected, p.Log, t.Verdict)
	s.found.Cases, s.latest = append(s.found.Cases, t), p.Log
	s.tellProgress()
}

// tellProgress is silent at the end of a round, as another may follow.
func (s *stage) tellProgress() {
	if done := len(s.found.Cases); done < s.known {
		s.bench.Progress(done, s.known)
	}
}

// heal waits until each call that was failed is made again. A fallback is made
// only under the faults that bring it out, so it comes before the calls that those fail.
func (s *stage) heal(c Case) error {
	var sites []CallSite
	for ; len(c) > 0; c = c[1:] {
		if via, seen := s.via[c[0].CallSite]; seen && !slices.Contains(sites, c[0].CallSite) {
			sites, c = append(sites, c[0].CallSite), slices.Concat(c, via)
		}
	}
	slices.SortStableFunc(sites, func(x, y CallSite) int { return cmp.Compare(len(s.via[y]), len(s.via[x])) })
	var last CallLog
	for i, site := range sites {
		if i > 0 && s.via[site].String() == s.via[sites[i-1]].String() && last.has(site) {
			continue
		}
		var err error
		if last, err = s.await(site, s.via[site]); err != nil {
			return err
		}
	}
	return nil
}

// await plays a case, unjudged, until it makes a call.
func (s *stage) await(site CallSite, under Case) (CallLog, error) {
	for deadline := s.bench.Now() + s.Recovery; ; {
		p, err := s.bench.RunPass(under)
		if err != nil || p.Log.has(site) {
			return p.Log, err
		}
		if s.bench.Now() >= deadline {
			return nil, fmt.Errorf("%s was not called again within %s of its fault being lifted, which would spoil later cases: if its breaker stays open for longer, raise recovery",
				site, value.FormatDuration(s.Recovery))
		}
		if err := s.bench.Sleep(probePause); err != nil {
			return nil, err
		}
	}
}
