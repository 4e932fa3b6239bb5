package report

import (
	"github.com/simload/simload/internal/output/junit"
	"github.com/simload/simload/internal/state"
)

// sign returns the mark that stands before a check in the text, and the color of its grounds.
func (p *page) sign(v model.Verdict) (mark string, paint func(string) string) {
	switch v {
	case model.Passed:
		return p.Good("✓"), p.Faint
	case model.Failed, model.NoData:
		return p.Bad("✗"), p.Bad
	default:
		return p.Faint("-"), p.Faint
	}
}

// emoji is sign for Markdown.
func emoji(v model.Verdict) string {
	switch v {
	case model.Passed:
		return "✅"
	case model.Failed, model.NoData:
		return "❌"
	default:
		return "⏳"
	}
}

// checkCase returns the JUnit case of a guardrail or a fault. One that did not pass is skipped unless it
// counts against the run, so that a suite has a failure only if its run did not pass.
func (r *Report) checkCase(name string, v model.Verdict, cause junit.Cause) junit.Case {
	c := junit.Case{Name: name}
	switch {
	case r.Result == model.ResultRunning && v != model.Failed:
		c.Skipped = &junit.Cause{Message: notEnded}
	case v == model.Passed:
	case r.Result == model.ResultPassed || v == "":
		c.Skipped = &cause
	default:
		c.Failure = &cause
	}
	return c
}
