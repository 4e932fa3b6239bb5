package engine

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/plugin/call"
)

// mask hides secrets in a text from a provider or a target. It looks for every secret that the invocation could know,
// in each encoding that a protocol may give it.
func (e *Engine) mask(v *invocation, text string) string {
	if text == "" {
		return ""
	}
	return redact.Text(text, e.secrets(v))
}

func (e *Engine) clientSecrets(c *client, s *script) []string {
	if s.secrets == nil {
		s.secrets = s.simulation.SecretsWithEnv(e.env.Getenv)
	}
	secrets := sanitize.AppendSensitive(slices.Concat(s.secrets, e.formerSecrets), s.Client, c.state)
	for i, values := range s.shared {
		secrets = sanitize.AppendSensitive(secrets, s.simulation.Shared[i], values)
	}
	secrets = c.secrets.AppendTo(secrets)
	for _, sh := range e.shared {
		secrets = sh.secrets.AppendTo(secrets)
	}
	return append(appendColumns(secrets, s.Pool, c.item), e.envValues...)
}

// secrets returns the secrets of an invocation's client, items and arguments.
func (e *Engine) secrets(v *invocation) []string {
	secrets := e.clientSecrets(v.task.client, v.action.script)
	for i, it := range v.items {
		secrets = appendColumns(secrets, v.action.Take[i], it)
	}
	if len(v.let) == len(v.action.Take)+len(v.action.Let) {
		env := e.invocationEnv(v)
		if v.attempts > 0 {
			env.Draw -= 1 << attemptDrawShift // repeat the random numbers of the last attempt
		}
		secrets = append(secrets, v.action.Args.Secrets(env)...)
	}
	return secrets
}

func appendColumns(secrets []string, spec *program.Pool, it *item) []string {
	if it != nil {
		for _, column := range spec.Sensitive {
			x, _ := it.row.Field(column)
			secrets = append(secrets, program.SecretTexts(x)...)
		}
	}
	return secrets
}

// describeFailure returns a failure as text that is safe to show.
func (e *Engine) describeFailure(v *invocation, f attemptFailure) string {
	if f.message == "" {
		return f.kind
	}
	return f.kind + ": " + e.mask(v, f.message)
}

func (c *client) noteSecrets(secrets []call.Secret) {
	if len(secrets) == 0 {
		return
	}
	if sh := c.population.sharedClient; sh != nil {
		sh.secrets.Add(secrets)
		return
	}
	if c.secrets == nil {
		c.secrets = new(sanitize.ReportedSecrets)
	}
	c.secrets.Add(secrets)
}

// failReason returns the text of a step's `fail` in a form that reports may show, or else the step's name.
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
	// The text quotes replies. Numbers, short words and ids are shown; anything else is replaced by its size.
	var reason strings.Builder
	for _, part := range t.step.FailParts {
		v, err := part.Text.Eval(e.taskEnv(t))
		if err != nil {
			return "", err
		}
		text, _ := v.AsString() // a template gives a string
		switch {
		case part.ReplyContent == program.NoReply: // shown as it is
		case !sanitize.FilterFor(part.ReplyContent)(text):
			text = sanitize.DescribeText(text)
		default:
			text = redact.Text(text, e.clientSecrets(t.client, t.script))
		}
		reason.WriteString(text)
	}
	return reason.String(), nil
}
