package state

import "time"

// Result is the verdict on a whole run.
type Result string

// The results of a run.
const (
	ResultRunning Result = "running"
	ResultPassed  Result = "passed"
	ResultFailed  Result = "failed"
	ResultStopped Result = "stopped"
)

// Verdict is the outcome of one check, such as a threshold.
type Verdict string

// The verdicts on a check. NoData fails the run, as Failed does. Pending is for a
// check that is not due yet, in a run that has not ended.
const (
	Passed  Verdict = "passed"
	Failed  Verdict = "failed"
	NoData  Verdict = "no_data"
	Pending Verdict = "pending"
)

// InPhase returns the verdict as it stands in a phase of a run. A check that has judged nothing is
// pending until the run has ended, and has no data from then on.
func (v Verdict) InPhase(p Phase) Verdict {
	switch {
	case v != Pending && v != NoData:
		return v
	case p.Ended():
		return NoData
	}
	return Pending
}

// Window is a part of a run, in whole seconds of its clock. An Until of 0 is the run's end.
type Window struct {
	After time.Duration `json:"after_ns"`
	Until time.Duration `json:"until_ns"`
}

// ThresholdResult is a threshold's verdict with the grounds for it.
type ThresholdResult struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Condition is the threshold's source text.
	Condition string `json:"condition"`
	Window    Window `json:"window,omitzero"`
	// Figures are those that the condition read, or why it could not be judged.
	Figures []Figure `json:"figures,omitempty"`
	Error   string   `json:"error,omitempty"`
}
