package program

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/environ"
	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/expr"
)

// Getenv looks up an environment variable, as os.LookupEnv does.
type Getenv = func(name string) (string, bool)

// EnvReads lists environment variables that env() may read.
type EnvReads []expr.EnvRead

// EnvReads returns what all simulations and all pools' checks may read in an environment.
func (p *Program) EnvReads(getenv Getenv) (reads EnvReads) {
	for _, s := range p.Simulations {
		reads = append(reads, s.EnvReads(getenv)...)
	}
	for _, pool := range p.Pools {
		reads = append(reads, pool.Restoration.EnvReads(getenv)...)
	}
	return reads
}

// EnvReads returns what the simulation's providers, actions and notify blocks may read in an environment.
// The checks of its pools are simulations of their own.
func (s *Simulation) EnvReads(getenv Getenv) (reads EnvReads) {
	for _, p := range s.UsedProviders() {
		reads = append(reads, p.EnvReads(getenv)...)
	}
	for _, a := range s.Actions {
		reads = append(reads, a.envReads(getenv, s.Params)...)
		for _, r := range s.Routes {
			reads = append(reads, a.envReads(getenv, r.Params)...)
		}
	}
	for _, n := range s.Notify {
		reads = append(reads, n.URL.EnvReads(getenv, nil)...)
	}
	return reads
}

// UsedProviders returns the providers that a run of the simulation configures, sorted by address.
func (s *Simulation) UsedProviders() (providers []*Provider) {
	for _, a := range s.Actions {
		if a.Provider == nil {
			continue
		}
		providers = append(providers, a.Provider)
		for _, r := range s.Routes {
			providers = append(providers, cmp.Or(r.Providers[a.Provider.Address], a.Provider))
		}
	}
	slices.SortFunc(providers, func(x, y *Provider) int { return cmp.Compare(x.Address, y.Address) })
	return slices.Compact(providers)
}

// EnvReads returns what the provider's settings may read in an environment.
func (p *Provider) EnvReads(getenv Getenv) (reads EnvReads) {
	for _, part := range p.Settings.Exprs {
		reads = append(reads, part.Expr.EnvReads(getenv, nil)...)
	}
	return reads
}

func (a *Action) envReads(getenv Getenv, params []value.Value) (reads EnvReads) {
	if runs, known := a.When.Resolve(getenv, params); known && runs == value.Bool(false) {
		return a.When.EnvReads(getenv, params)
	}
	live := *a
	live.Mock = Mock{}
	for _, x := range append(live.Expressions(), a.Condition) {
		reads = append(reads, x.EnvReads(getenv, params)...)
	}
	// An action that asks can(env(NAME)) is taken to cope with the answer wherever it reads NAME.
	for i, read := range reads {
		if slices.ContainsFunc(reads, func(r expr.EnvRead) bool { return r.Tested && r.Name == read.Name }) {
			reads[i].Missing = false
		}
	}
	return reads
}

// Selection returns the variables that are read.
func (reads EnvReads) Selection() (s environ.Selection) {
	for _, read := range reads {
		if read.Computed {
			s.Prefixes = append(s.Prefixes, read.Name)
		} else {
			s.Names = append(s.Names, read.Name)
		}
	}
	slices.Sort(s.Names)
	slices.Sort(s.Prefixes)
	return environ.Selection{Names: slices.Compact(s.Names), Prefixes: slices.Compact(s.Prefixes)}
}

// Label returns a variable's name as it may be shown.
func (reads EnvReads) Label(name string) string {
	if slices.ContainsFunc(reads, func(r expr.EnvRead) bool { return r.Sensitive && r.Name == name }) {
		return redact.Masked
	}
	return name
}

// Mask hides the values of the variables in a message.
func (reads EnvReads) Mask(message string, getenv Getenv) string {
	var values []string
	for _, name := range reads.Selection().Names {
		text, _ := getenv(name)
		values = append(values, text)
	}
	return redact.Values(message, Maskable(values))
}

// Missing returns an error for each call that needs a variable that is not set.
func (reads EnvReads) Missing() (diags hcl.Diagnostics) {
	for _, read := range reads {
		if !read.Missing {
			continue
		}
		detail := fmt.Sprintf("env() reads %s, which is not set. "+
			"Set it, or give a fallback, as in try(env(%[1]q), null).", reads.Label(read.Name))
		diags = diags.Append(&hcl.Diagnostic{
			Severity: hcl.DiagError, Summary: "Environment variable is not set", Detail: detail, Subject: &read.Range,
		})
	}
	return diagnostics.Sorted(diags)
}
