package acceptance

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/fault/cases"
	"github.com/simload/simload/internal/output/junit"
)

// Status is what became of a test.
type Status string

// A test that is Errored came to no verdict; one that is Skipped came after a stop.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Errored Status = "error"
	Stopped Status = "stopped"
	Skipped Status = "skipped"
)

// Result is one test's, as -json prints it.
type Result struct {
	Name   string `json:"name"`
	File   string `json:"file"`
	Passed bool   `json:"passed"`
	Status Status `json:"status"`
	// Cases counts the passes that were judged.
	Cases         int                `json:"cases"`
	Seed          int64              `json:"seed"`
	Seconds       float64            `json:"duration_s"`
	Failures      []Failure          `json:"failures"`
	FailedActions []string           `json:"failed_actions,omitempty"`
	Warnings      []string           `json:"warnings,omitempty"`
	Faults        *cases.StageResult `json:"faults,omitempty"`
	// Error is why it is Broken, Stopped or Skipped.
	Error string `json:"error,omitempty"`

	// outsidePasses are the last of Failures, which no case has.
	outsidePasses []Failure
}

// AddPass counts a pass.
func (r *Result) AddPass(o PassResult) {
	r.Cases, r.Failures, r.FailedActions = r.Cases+1, append(r.Failures, o.Failures...), append(r.FailedActions, o.FailedActions...)
	r.Warnings = append(r.Warnings, o.Unchecked...)
	if r.Passed, r.Status = len(r.Failures) == 0, Failed; r.Passed {
		r.Status = Passed
	}
}

// AddUnhealthyItem fails a test that left an item of a pool beyond repair.
func (r *Result) AddUnhealthyItem(pool, why string) {
	r.fail(Failure{Kind: ofItem, Message: fmt.Sprintf("An item of pool.%s could not be restored: %s", pool, why)})
}

// AddLateIncidents fails a test for what went wrong after its last pass, as its shared clients left.
func (r *Result) AddLateIncidents(incidents []Incident) {
	timedOut := slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Kind == ofTimeout })
	for _, incident := range incidents {
		// A provider may confirm only now that it has cancelled what the timeout cut short.
		if timedOut && incident.Kind == interrupted && !incident.shared() {
			continue
		}
		r.fail(Failure{Kind: ofAction, Message: incident.String()})
	}
}

// fail adds a failure that belongs to no one pass.
func (r *Result) fail(f Failure) {
	if slices.ContainsFunc(r.outsidePasses, func(other Failure) bool { return other.Message == f.Message }) {
		return
	}
	r.Failures, r.outsidePasses = append(r.Failures, f), append(r.outsidePasses, f)
	if r.Status == Passed {
		r.Passed, r.Status = false, Failed
	}
}

// Abort says why a test did not come to its end.
func (r *Result) Abort(status Status, why string) { r.Passed, r.Status, r.Error = false, status, why }

func (r *Result) took() time.Duration { return time.Duration(r.Seconds * float64(time.Second)) }

// Text is a line for the test, and under it why it did not pass.
func (r *Result) Text(p termfmt.Palette) string {
	word := map[Status]string{Passed: p.Good("PASS"), Failed: p.Bad("FAIL"), Errored: p.Bad("ERROR"), Stopped: p.Warn("STOP"), Skipped: p.Faint("SKIP")}[r.Status]
	text := termfmt.Pad(word, len("ERROR")) + " " + termfmt.Safe(r.Name)
	if r.Status == Skipped {
		return text + "\n"
	}
	text += "  " + p.Faint(value.FormatDuration(r.took().Round(time.Millisecond))) + "\n"
	for line := range strings.Lines(r.detail()) {
		text += strings.TrimRight("      "+termfmt.Safe(strings.TrimSuffix(line, "\n")), " ") + "\n"
	}
	return text
}

func (r *Result) detail() string {
	var b strings.Builder
	line := func(lead, text string) {
		if text != "" {
			b.WriteString(lead + text + "\n")
		}
	}
	line("", r.Error)
	if r.Faults != nil {
		b.WriteString(r.cases())
		for _, f := range r.outsidePasses {
			b.WriteString(f.text(""))
		}
	} else {
		for _, f := range r.Failures {
			b.WriteString(f.text(""))
		}
	}
	if len(r.Failures) > 0 && len(r.FailedActions) > 0 {
		line("Failed actions:\n  ", strings.Join(r.FailedActions, "\n  "))
	}
	for _, warning := range r.Warnings {
		line("Warning: ", warning)
	}
	return b.String()
}

func (f Failure) text(indent string) string {
	text := indent + f.Message + "\n"
	line := func(lead, rest string) {
		if rest != "" {
			text += indent + lead + rest + "\n"
		}
	}
	if f.Location != "" {
		line("  "+f.Location+": ", f.Condition)
	} else {
		line("  ", f.Condition)
	}
	for _, v := range f.Values {
		line("    "+v.Name+" is ", v.Value)
	}
	line("    ", f.Error)
	line("  ", f.Remedy)
	return text
}

// Results are in the order that the tests were written.
type Results []Result

// Count is how many have a status.
func (all Results) Count(status Status) (n int) {
	for _, r := range all {
		if r.Status == status {
			n++
		}
	}
	return n
}

// Summary is such as "2 passed, 1 failed."
func (all Results) Summary() string {
	text := fmt.Sprintf("%d passed, %d failed", all.Count(Passed), all.Count(Failed))
	for _, status := range []Status{Errored, Stopped, Skipped} {
		if n := all.Count(status); n > 0 && status == Errored {
			text += fmt.Sprintf(", %d with an error", n)
		} else if n > 0 {
			text += fmt.Sprintf(", %d %s", n, status)
		}
	}
	return text + "."
}

// JUnit writes a suite for each file.
func (all Results) JUnit(w io.Writer) error {
	var suites []junit.Suite
	for _, r := range all {
		i := slices.IndexFunc(suites, func(s junit.Suite) bool { return s.Name == r.File })
		if i < 0 {
			i, suites = len(suites), append(suites, junit.Suite{Name: r.File})
		}
		suites[i].Cases, suites[i].Duration = append(suites[i].Cases, r.junit()), suites[i].Duration+r.took()
	}
	return junit.Write(w, suites...)
}

func (r *Result) junit() junit.Case {
	c := junit.Case{Name: r.Name, Duration: r.took()}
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
