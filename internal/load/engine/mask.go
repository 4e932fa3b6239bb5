package engine

import (
	"slices"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/plugin/call"
)

// mask hides secrets in a text from a provider or a target. It looks for every secret that the invocation could know,
// in each encoding that a protocol may give it.
func (w *Worker) mask(v *invocation, text string) string {
	if text == "" {
		return ""
	}
	return redact.Text(text, w.secrets(v))
}

func (w *Worker) clientSecrets(c *client, s *boundScript) []string {
	if s.secrets == nil {
		s.secrets = s.Simulation.SecretsWithEnv(w.env.Getenv)
	}
	secrets := slices.Concat(s.secrets, w.engine.formerSecrets)
	secrets = c.replaced.AppendTo(sanitize.AppendSensitive(secrets, s.Client, c.state), s.Client)
	for i, values := range s.Shared {
		secrets = sanitize.AppendSensitive(secrets, s.Simulation.Shared[i], values)
	}
	secrets = c.secrets.AppendTo(secrets)
	for _, sh := range w.engine.shared {
		secrets = sh.replaced.AppendTo(sh.secrets.AppendTo(secrets), sh.population.script.Client)
	}
	return append(sanitize.AppendColumns(secrets, s.Pool, c.item), w.engine.envValues...)
}

// secrets returns the secrets of an invocation's client, items, values and arguments.
func (w *Worker) secrets(v *invocation) []string {
	secrets := w.clientSecrets(v.client, v.action.script)
	for i, it := range v.items {
		secrets = sanitize.AppendColumns(secrets, v.action.Take[i], it)
	}
	if len(v.let) == v.action.FirstLetSlot()+len(v.action.Let) {
		for i, q := range v.action.TakeValues {
			secrets = q.AppendSecrets(secrets, v.let[len(v.action.Take)+i])
		}
		env := w.invocationEnv(v)
		if v.attempts > 0 {
			env.Draw -= 1 << attemptDrawShift // repeat the random numbers of the last attempt
		}
		secrets = append(secrets, v.action.Args.Secrets(env)...)
	}
	return secrets
}

// describeFailure returns a failure as text that is safe to show.
func (w *Worker) describeFailure(v *invocation, f attempt.Failure) string {
	if f.Message == "" {
		return f.Kind
	}
	return f.Kind + ": " + w.mask(v, f.Message)
}

func (w *Worker) noteSecrets(c *client, secrets []call.Secret) {
	if len(secrets) == 0 {
		return
	}
	if sh := c.population.sharedClient; sh != nil {
		w.engine.lockWorkers() // they mask these too
		sh.secrets.Add(secrets)
		return
	}
	if c.secrets == nil {
		c.secrets = new(sanitize.ReportedSecrets)
	}
	c.secrets.Add(secrets)
}
