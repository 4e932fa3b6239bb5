package compile

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

func (c *compiler) gatherConstants() (found program.SecretSet) {
	for _, root := range []string{"var", "local"} {
		for _, v := range c.global.Variables[root].Elements() {
			found.AddMarked(v)
		}
	}
	return found.Sorted()
}

// listSecrets gives a simulation the secrets that are known before it runs.
func (c *compiler) listSecrets(sim *program.Simulation) {
	found := slices.Concat(sim.Secrets, c.markedTexts(), c.credentials().texts)
	// With an environment, what a provider's settings read from it is known too.
	known := &expr.Env{Getenv: c.getenv}
	for _, a := range sim.Actions {
		if found = append(found, a.Args.Secrets(nil)...); a.Provider != nil {
			found = append(found, a.Provider.Settings.Secrets(known)...)
		}
	}
	for slot, name := range sim.ParamNames {
		if c.credentials().params[name] {
			found = append(found, program.Path{}.Secrets(sim.Params[slot])...)
		}
	}
	for _, r := range sim.Routes {
		for _, p := range r.Providers {
			found = append(found, p.Settings.Secrets(known)...)
		}
	}
	sim.Secrets = found.Sorted()
}

// holdsSecrets reports whether the files or the variables of a program have anything that it treats as a secret.
func (c *compiler) holdsSecrets(p *program.Program) bool {
	return c.credentials().configured || c.cfg.SetsSensitive() || len(c.markedTexts()) > 0 || slices.ContainsFunc(p.Pools, (*program.Pool).HoldsSecrets)
}

// maskDefinitions hides, in what a plan shows, the secrets that stand in other places than their own.
func maskDefinitions(definitions []program.Definition, secrets []string) {
	secrets = redact.DropShort(secrets)
	for _, d := range definitions {
		for i, s := range d.Settings {
			shown := redact.CredentialValues(s.Text)
			for _, secret := range secrets {
				if strings.Contains(s.Text, secret) {
					shown = append(shown, secret)
				}
			}
			if len(shown) > 0 {
				d.Settings[i].Text = redact.Values(s.Text, shown)
			}
		}
	}
}
