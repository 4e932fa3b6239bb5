package cases

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// probeInterval is the pause between the passes that check whether a circuit breaker has closed.
const probeInterval = 20 * time.Millisecond

var errFaultFree = errors.New("the fault-free pass failed, so no fault was injected")

// Harness runs passes against the service under test and its proxies, and provides the clock.
type Harness interface {
	// RunPass runs the test's clients once, with a case's faults injected.
	RunPass(Case) (Pass, error)
	Sleep(time.Duration) error
	Now() time.Duration
	// Progress reports how many of the cases discovered so far have run. The two are equal only at the end.
	Progress(done, known int)
}

// Pass is one run of a test's clients.
type Pass struct {
	Log CallLog
	// Judge evaluates the test's assertions and reports whether they held. It is called at most once for a case.
	Judge func(Observations) bool
}

// Verdict is the result of a case.
type Verdict string

// A case is Retried if a failed call was sent again, and Missed if a fault never fired.
const (
	Passed  Verdict = "passed"
	Failed  Verdict = "failed"
	Retried Verdict = "retried"
	Missed  Verdict = "missed"
)

// IsConclusive reports whether the case showed how the service handles its faults.
func (v Verdict) IsConclusive() bool { return v == Passed || v == Failed }

// CaseResult is a case that has run, with its verdict.
type CaseResult struct {
	Injected Case    `json:"injected"`
	Verdict  Verdict `json:"verdict"`
	// Minimal is set for a failed case if no smaller case within it failed.
	Minimal bool `json:"blamed,omitempty"`
	// Observed has the measurements of the failed dependency. Only the mechanism stage sets it.
	Observed *Observed `json:"observed,omitempty"`
	// At is the call that was Retried or Missed.
	At CallSite `json:"at,omitzero"`
}

// StageResult holds the results of a stage. It is partial if the stage ended with an error.
type StageResult struct {
	Stage program.Stage     `json:"stage"`
	Kinds []state.FaultKind `json:"kinds"`
	// Cases are ordered by their number of faults.
	Cases []CaseResult `json:"cases"`
	// Unreached are the calls that were never failed, as they appear only in cases that already have at_once faults.
	Unreached []CallSite `json:"unreached,omitempty"`
}

// FailedSites returns the calls that had a fault injected, in the order that they were first failed.
func (r *StageResult) FailedSites() (sites []CallSite) {
	for _, c := range r.Cases {
		for _, f := range c.Injected {
			if !slices.Contains(sites, f.CallSite) {
				sites = append(sites, f.CallSite)
			}
		}
	}
	return sites
}

// stage runs the cases of one faults block. program.Stage (isolated, integrated or mechanism) says how they are chosen.
type stage struct {
	*program.TestFaults
	*explorer
	harness            Harness
	result             StageResult
	faultFree, lastLog CallLog
	failed             map[string]bool // by Case.String
	total              int             // cases discovered so far
}

// Run runs the fault-free pass, and then every case of the stage or, if only is not nil, just that case.
func Run(f *program.TestFaults, only Case, h Harness) (StageResult, error) {
	s := &stage{TestFaults: f, harness: h, failed: map[string]bool{}, total: 1}
	s.explorer = newExplorer(f.Dependencies, f.Kinds, f.Stage != program.StageIsolated)
	s.result = StageResult{Stage: f.Stage, Kinds: f.Kinds, Cases: []CaseResult{}}
	err := s.runFaultFree()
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
		h.Progress(s.total, s.total)
	}
	return s.result, err
}

func (s *stage) runFaultFree() error {
	p, err := s.harness.RunPass(nil)
	if err != nil {
		return err
	}
	s.faultFree = p.Log
	s.record(CaseResult{Injected: Case{}}, p, s.observe(p.Log))
	if s.failed[""] {
		return errFaultFree
	}
	return nil
}

// explore runs every reachable case of up to at_once faults.
func (s *stage) explore() error {
	for round := []Case{nil}; len(round) > 0 && len(round[0]) < s.AtOnce; {
		round = s.nextRound(round)
		if err := s.runRound(round); err != nil {
			return err
		}
	}
	failed := s.result.FailedSites()
	wasFailed := func(site CallSite) bool { return slices.Contains(failed, site) }
	s.result.Unreached = slices.DeleteFunc(slices.Clone(s.sites), wasFailed)
	if len(s.inconclusive) > 0 {
		return nil // those cases might have revealed more calls
	}
	return s.checkAllCalled()
}

func (s *stage) checkAllCalled() error {
	for _, name := range s.Dependencies {
		if !slices.ContainsFunc(s.sites, func(site CallSite) bool { return site.Dependency == name }) {
			return fmt.Errorf("dependency.%s was never called: point the service at its listen address, "+
				"or leave it out of the faults block's dependencies", name)
		}
	}
	return nil
}

// replay runs the case given with -case. Each of its calls must be made in its own pass or in the fault-free pass.
func (s *stage) replay(c Case) error {
	s.result.Cases, s.total = s.result.Cases[:0], 0
	if err := s.runRound([]Case{c}); err != nil {
		return err
	}
	seen := slices.Concat(s.faultFree, s.lastLog)
	for _, f := range c {
		if !seen.has(f.CallSite) {
			s.result.Cases = s.result.Cases[:0]
			return noSuchCallError(f.CallSite, seen)
		}
	}
	return nil
}

func noSuchCallError(site CallSite, seen CallLog) error {
	const maxListed = 20
	if len(seen) == 0 {
		return fmt.Errorf("-case: the service made no call %s, nor any other: "+
			"point it at the dependencies' listen addresses", site)
	}
	var names []string
	for _, logged := range seen {
		names = append(names, siteOf(logged).String())
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	hint := suggest.DidYouMean(site.String(), names)
	if more := len(names) - maxListed; more > 0 {
		names = append(names[:maxListed], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("-case: the service made no call %s.%s\nThe calls that were seen:\n  %s\n"+
		"For a fallback, add the fault that triggers it to the case", site, hint, strings.Join(names, "\n  "))
}

func (s *stage) runRound(round []Case) error {
	s.total += len(round)
	if s.total > s.MaxCases {
		return s.tooManyCasesError(len(round[0]))
	}
	s.reportProgress()
	run := s.runCase
	if s.Stage == program.StageMechanism {
		run = s.measureCase
	}
	for _, c := range round {
		if err := run(c); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) tooManyCasesError(faultsPerCase int) error {
	number := termfmt.Count(int64(s.total)) + " cases"
	if faultsPerCase < s.AtOnce {
		number = "at least " + number
		if independent := countIndependentCases(len(s.sites), len(s.Kinds), s.AtOnce); independent > float64(s.total) {
			number += " (" + termfmt.Number(independent) + " if no fault prevents a call)"
		}
	}
	return fmt.Errorf("there are %s, and max_cases is %s: lower at_once, list fewer kinds or dependencies, "+
		"or raise max_cases", number, termfmt.Count(int64(s.MaxCases)))
}

func (s *stage) runCase(c Case) error {
	p, err := s.harness.RunPass(c)
	if err != nil {
		return err
	}
	r := newCaseResult(c, p.Log)
	if site, retried := s.findRetry(c, p.Log); retried && s.Stage == program.StageIsolated {
		r.Verdict, r.At = Retried, site
	}
	s.record(r, p, s.observe(p.Log))
	if s.Stage == program.StageIntegrated {
		return s.awaitRecovery(slices.DeleteFunc(slices.Clone(c), func(f Fault) bool { return !p.Log.wasInjected(f) }))
	}
	return nil
}

// newCaseResult returns a result that is Missed if one of the faults never fired, and otherwise has no verdict yet.
func newCaseResult(c Case, log CallLog) CaseResult {
	for _, f := range c {
		if !log.wasInjected(f) {
			return CaseResult{Injected: c, Verdict: Missed, At: f.CallSite}
		}
	}
	return CaseResult{Injected: c}
}

// record adds a result to the stage. It judges the pass unless the result already has a verdict.
func (s *stage) record(r CaseResult, p Pass, seen Observations) {
	if r.Verdict == "" {
		r.Verdict = Failed
		if p.Judge(seen) {
			r.Verdict = Passed
		}
	}
	if r.Verdict == Failed {
		s.failed[r.Injected.String()] = true
		r.Minimal = !r.Injected.hasSubsetIn(s.failed)
	}
	s.addResult(r.Injected, p.Log, r.Verdict)
	s.result.Cases = append(s.result.Cases, r)
	s.lastLog = p.Log
	s.reportProgress()
}

// reportProgress reports nothing at the end of a round, as another round may follow.
func (s *stage) reportProgress() {
	if done := len(s.result.Cases); done < s.total {
		s.harness.Progress(done, s.total)
	}
}

// awaitRecovery waits until the service makes each failed call again, so that an open breaker cannot affect the
// next case. A fallback call is made only under the faults that trigger it, and injecting those may reopen
// their breakers, so fallbacks are awaited first.
func (s *stage) awaitRecovery(c Case) error {
	var sites []CallSite
	for ; len(c) > 0; c = c[1:] {
		if triggers, seen := s.firstSeenIn[c[0].CallSite]; seen && !slices.Contains(sites, c[0].CallSite) {
			sites = append(sites, c[0].CallSite)
			c = slices.Concat(c, triggers)
		}
	}
	slices.SortStableFunc(sites, func(x, y CallSite) int { return len(s.firstSeenIn[y]) - len(s.firstSeenIn[x]) })
	var last CallLog
	for i, site := range sites {
		if i > 0 && slices.Equal(s.firstSeenIn[site], s.firstSeenIn[sites[i-1]]) && last.has(site) {
			continue
		}
		var err error
		if last, err = s.awaitCall(site, s.firstSeenIn[site]); err != nil {
			return err
		}
	}
	return nil
}

// awaitCall repeats a case, without judging it, until the service makes the call at site.
func (s *stage) awaitCall(site CallSite, c Case) (CallLog, error) {
	for deadline := s.harness.Now() + s.Recovery; ; {
		p, err := s.harness.RunPass(c)
		if err != nil || p.Log.has(site) {
			return p.Log, err
		}
		if s.harness.Now() >= deadline {
			return nil, fmt.Errorf("%s was not called again within %s of its fault being lifted, which would affect "+
				"later cases: if its breaker stays open for longer, raise recovery", site, value.FormatDuration(s.Recovery))
		}
		if err := s.harness.Sleep(probeInterval); err != nil {
			return nil, err
		}
	}
}
