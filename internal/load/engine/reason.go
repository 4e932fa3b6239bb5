package engine

import (
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/sanitize"
)

// failReason returns the text of a step's fail as reports may show it, or else the step's name.
func (e *Engine) failReason(t *task) (string, error) {
	v, err := t.step.Fail.Eval(e.taskEnv(t))
	if err != nil {
		return "", err
	}
	text, err := v.AsString()
	switch {
	case err != nil || text == "" || t.step.FailIsSecret:
		return "step." + t.step.Name, nil
	case t.step.FailParts == nil:
		return text, nil
	}
	return e.sanitizedReason(t)
}

// sanitizedReason describes each part of a reason that holds more of a reply than a figure or an id.
func (e *Engine) sanitizedReason(t *task) (string, error) {
	var reason strings.Builder
	for _, part := range t.step.FailParts {
		v, err := part.Text.Eval(e.taskEnv(t))
		if err != nil {
			return "", err
		}
		text, _ := v.AsString() // a template gives a string
		switch {
		case part.Origin == program.NoReply:
		case !sanitize.TextFilters[part.Origin](text):
			text = sanitize.DescribeText(text)
		default:
			text = redact.Text(text, e.clientSecrets(t.client, t.script))
		}
		reason.WriteString(text)
	}
	return reason.String(), nil
}
