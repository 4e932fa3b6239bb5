package sanitize

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// This file has the texts that a run stores and that may quote a target.

// FailReason returns the text of a step's `fail` in a form that reports may show, or else the step's name.
func FailReason(step *program.Step, env *expr.Env, secrets func() []string) (string, error) {
	v, err := step.Fail.Eval(env)
	if err != nil {
		return "", err
	}
	text, err := v.AsString()
	switch {
	case err != nil || text == "" || step.FailIsSecret:
		return "step." + step.Name, nil
	case step.FailParts == nil:
		return text, nil
	}
	// The text quotes replies. Numbers, short words and ids are shown; anything else is replaced by its size.
	var reason strings.Builder
	for _, part := range step.FailParts {
		v, err := part.Text.Eval(env)
		if err != nil {
			return "", err
		}
		text, _ := v.AsString() // a template gives a string
		switch {
		case part.ReplyContent == program.NoReply: // shown as it is
		case !FilterFor(part.ReplyContent)(text):
			text = DescribeText(text)
		default:
			text = redact.Text(text, secrets())
		}
		reason.WriteString(text)
	}
	return reason.String(), nil
}

// ProbeFigures returns the parts of a result that a probe's condition names. secrets may change env.
func ProbeFigures(probe *program.Action, env *expr.Env, secrets func() []string) (figures []state.Figure) {
	for _, f := range probe.ConditionFigures {
		x, err := f.Value.Eval(env)
		if err != nil {
			continue // the condition did not need it, or has failed for it
		}
		var shownPaths []program.Path
		if !x.IsArray() && !x.IsObject() {
			shownPaths = []program.Path{{}}
		}
		figures = append(figures, state.Figure{Path: f.Name, Value: Excerpt(x, shownPaths, IsNumberOrWord)})
	}
	known := secrets()
	for i := range figures {
		figures[i].Value = redact.Text(figures[i].Value, known)
	}
	return figures
}

// StateDiff returns a client's state before and after a `set`, with secrets masked. Of a value that came from a reply,
// it shows only the parts that an invariant reads, unless wholeReplies is set.
func StateDiff(
	spec *program.Client, env *expr.Env, reads [][]program.Path, secrets []string, wholeReplies bool,
) (changes []state.ValueChange) {
	secrets = AppendSensitive(slices.Clip(secrets), spec, env.Previous)
	for slot, name := range spec.StateNames {
		before, after := env.Previous[slot], env.State[slot]
		show := func(x value.Value) string {
			if origin := spec.ReplyContent[slot]; origin != program.NoReply && !wholeReplies {
				x = value.Parse(Excerpt(x, reads[slot], FilterFor(origin)))
			}
			return ShowState(spec, slot, x, secrets)
		}
		change := state.ValueChange{Name: name, Changed: !before.Equal(after), Before: show(before), After: show(after)}
		changes = append(changes, change)
	}
	return changes
}
