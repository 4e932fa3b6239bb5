package report

import (
	"github.com/simload/simload/internal/output/junit"
	"github.com/simload/simload/internal/state"
)

// sign returns the mark that stands before a check in the text, and the color of its grounds.
func (p *page) sign(v state.Verdict) (mark string, paint func(string) string) {
	switch v {
	case state.Passed:
		return p.Good("✓"), p.Faint
	case state.Failed, state.NoData:
		return p.Bad("✗"), p.Bad
	default:
		return p.Faint("-"), p.Faint
	}
}

// emoji is sign for Markdown.
func emoji(v state.Verdict) string {
	switch v {
	case state.Passed:
		return "✅"
	case state.Failed, state.NoData:
		return "❌"
	default:
		return "⏳"
	}
}

// checkCase returns the JUnit case of a guardrail or a fault. One that did not pass is skipped unless it
// counts against the run, so that a suite has a failure only if its run did not pass.
func (r *Report) checkCase(name string, v state.Verdict, cause junit.Cause) junit.Case {
	c := junit.Case{Name: name}
	switch {
	case r.Result == state.ResultRunning && v != state.Failed:
		c.Skipped = &junit.Cause{Message: notEnded}
	case v == state.Passed:
	case r.Result == state.ResultPassed || v == "":
		c.Skipped = &cause
	default:
		c.Failure = &cause
	}
	return c
}
