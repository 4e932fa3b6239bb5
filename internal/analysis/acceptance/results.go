package acceptance

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/fault/cases"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/output/junit"
)

// Status is the result of a test.
type Status string

// Errored means that the test reached no verdict. Skipped means that the command was stopped before the test began.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Errored Status = "error"
	Stopped Status = "stopped"
	Skipped Status = "skipped"
)

// Result is the result of one test, as -json prints it.
type Result struct {
	Name   string `json:"name"`
	File   string `json:"file"`
	Passed bool   `json:"passed"`
	Status Status `json:"status"`
	// Cases counts the passes (runs of the test's clients) that were judged.
	Cases         int                `json:"cases"`
	Seed          int64              `json:"seed"`
	Seconds       float64            `json:"duration_s"`
	Failures      []Failure          `json:"failures"`
	FailedActions []string           `json:"failed_actions,omitempty"`
	Warnings      []string           `json:"warnings,omitempty"`
	Faults        *cases.StageResult `json:"faults,omitempty"`
	// Error is the reason for a status of Errored, Stopped or Skipped.
	Error string `json:"error,omitempty"`

	// lateFailures repeats the entries at the end of Failures that belong to no pass.
	lateFailures []Failure
}

// AddPass adds the verdict on a pass.
func (r *Result) AddPass(verdict PassVerdict) {
	r.Cases++
	r.Failures = append(r.Failures, verdict.Failures...)
	r.FailedActions = append(r.FailedActions, verdict.FailedActions...)
	r.Warnings = append(r.Warnings, verdict.Unchecked...)
	r.Passed, r.Status = true, Passed
	if len(r.Failures) > 0 {
		r.Passed, r.Status = false, Failed
	}
}

// AddCases adds the results of a test's faults block. verdicts has the verdicts on the failed cases, by Case.String.
// replay returns the command that runs just one case.
func (r *Result) AddCases(stage cases.StageResult, verdicts map[string]PassVerdict, replay func(cases.Case) string) {
	r.Faults = &stage
	for _, c := range stage.Cases {
		var verdict PassVerdict
		if c.Minimal {
			verdict.Failures = verdicts[c.Injected.String()].Failures
		}
		for i := range verdict.Failures {
			verdict.Failures[i].Injected = c.Injected
			if len(c.Injected) > 0 {
				verdict.Failures[i].Replay = replay(c.Injected)
			} else {
				verdict.FailedActions = verdicts[""].FailedActions
			}
		}
		r.AddPass(verdict)
	}
	for _, site := range stage.Unreached {
		const reason = " was called only under a fault, and was never failed itself; raise at_once."
		r.Warnings = append(r.Warnings, site.String()+reason)
	}
	if n := r.countCases(cases.Retried) + r.countCases(cases.Missed); n > 0 && r.Passed {
		r.Abort(Errored, fmt.Sprintf("No verdict on %s of the cases.", termfmt.Count(int64(n))))
	}
}

func (r *Result) countCases(v cases.Verdict) (n int) {
	for _, c := range r.Faults.Cases {
		if c.Verdict == v {
			n++
		}
	}
	return n
}

// RequireConclusive turns a passed result into an error if the test could not have failed: it never injected a fault
// into a dependency that it lists, or it only measures (the mechanism stage) and has no assertion.
func (r *Result) RequireConclusive(t *program.Test) {
	if !r.Passed {
		return
	}
	if t.Faults.Stage == program.StageMechanism && len(t.Assertions) == 0 {
		r.Abort(Errored, "No verdict: the mechanism stage only measures. Add an assert block that reads observed.")
		return
	}
	sites := r.Faults.FailedSites()
	for _, name := range t.Faults.Dependencies {
		wasFailed := slices.ContainsFunc(sites, func(s cases.CallSite) bool { return s.Dependency == name })
		if t.Faults.DependenciesListed && !wasFailed {
			const remedy = "raise at_once, or leave it out of dependencies."
			r.Abort(Errored, "No verdict on dependency."+name+", which was never failed: "+remedy)
		}
	}
}

// AddUnhealthyItem fails a test that left an item of a pool in a state that could not be restored.
func (r *Result) AddUnhealthyItem(poolName, why string) {
	r.addLateFailure(Failure{Kind: kindItem, Message: "An item of pool." + poolName + " could not be restored: " + why})
}

// AddLateIncidents fails a test for incidents after its last pass, while its shared clients were stopping.
func (r *Result) AddLateIncidents(incidents []Incident) {
	timedOut := slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Kind == kindTimeout })
	for _, incident := range incidents {
		// A provider may be late in confirming that it canceled the calls that the timeout interrupted.
		if timedOut && incident.Kind == interrupted && !incident.isShared() {
			continue
		}
		r.addLateFailure(Failure{Kind: kindAction, Message: incident.String()})
	}
}

func (r *Result) addLateFailure(f Failure) {
	if slices.ContainsFunc(r.lateFailures, func(other Failure) bool { return other.Message == f.Message }) {
		return
	}
	r.Failures, r.lateFailures = append(r.Failures, f), append(r.lateFailures, f)
	if r.Status == Passed {
		r.Passed, r.Status = false, Failed
	}
}

// Abort records why a test did not finish.
func (r *Result) Abort(status Status, why string) { r.Passed, r.Status, r.Error = false, status, why }

// AbortWithResilienceOff records why the actions that turn the service's retries and breakers back on did not run.
func (r *Result) AbortWithResilienceOff(why string, stopped bool) {
	status := Errored
	if stopped {
		status = Stopped
	}
	const warning = "\nRESILIENCE MAY STILL BE OFF in the service; switch it on yourself.\n"
	r.Abort(status, strings.TrimSpace(r.Error+warning+why))
}

func (r *Result) duration() time.Duration { return time.Duration(r.Seconds * float64(time.Second)) }

// Results are in the order in which the tests are declared.
type Results []Result

// Count returns how many tests have a status.
func (results Results) Count(status Status) (n int) {
	for _, r := range results {
		if r.Status == status {
			n++
		}
	}
	return n
}

// JUnit writes a suite for each test file.
func (results Results) JUnit(w io.Writer) error {
	var suites []junit.Suite
	for _, r := range results {
		i := slices.IndexFunc(suites, func(s junit.Suite) bool { return s.Name == r.File })
		if i < 0 {
			i, suites = len(suites), append(suites, junit.Suite{Name: r.File})
		}
		suites[i].Cases = append(suites[i].Cases, r.junitCase())
		suites[i].Duration += r.duration()
	}
	return junit.Write(w, suites...)
}

func (r *Result) junitCase() junit.Case {
	c := junit.Case{Name: r.Name, Duration: r.duration()}
	switch r.Status {
	case Passed:
	case Failed:
		c.Failure = &junit.Cause{Message: r.Failures[0].Message, Detail: r.detail()}
	case Errored, Stopped:
		c.Error = &junit.Cause{Message: r.Error, Detail: r.detail()}
	case Skipped:
		c.Skipped = &junit.Cause{Message: r.Error}
	}
	return c
}
