package program

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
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

// EnvReads returns what all simulations, all pools' checks and the export may read in an environment.
func (p *Program) EnvReads(getenv Getenv) (reads EnvReads) {
	for _, s := range p.Simulations {
		reads = append(reads, s.EnvReads(getenv)...)
	}
	for _, pool := range p.Pools {
		reads = append(reads, pool.CheckSimulation.EnvReads(getenv)...)
	}
	if p.OTLP != nil {
		reads = append(reads, p.OTLP.EnvReads(getenv)...)
	}
	return reads
}

// EnvReads returns what the simulation's providers, actions and notify blocks may read in an environment. It does not
// cover the checks of its pools: for those, call it on each Pool.CheckSimulation.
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

// UsedProviders returns the providers that a run of the simulation configures, sorted by name.
func (s *Simulation) UsedProviders() (providers []*Provider) {
	for _, a := range s.Actions {
		if a.Provider == nil {
			continue
		}
		providers = append(providers, a.Provider)
		for _, r := range s.Routes {
			providers = append(providers, cmp.Or(r.Providers[a.Provider.Name], a.Provider))
		}
	}
	slices.SortFunc(providers, func(x, y *Provider) int { return cmp.Compare(x.Name, y.Name) })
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
	if when, known := a.When.Resolve(getenv, params); known && when == value.Bool(false) {
		return a.When.EnvReads(getenv, params)
	}
	unmocked := *a
	unmocked.Mock = Mock{}
	for _, x := range append(unmocked.Expressions(), a.Condition) {
		reads = append(reads, x.EnvReads(getenv, params)...)
	}
	// If an action tests can(env(NAME)), assume that this guards all of its reads of NAME.
	for i, read := range reads {
		if slices.ContainsFunc(reads, func(r expr.EnvRead) bool { return r.InsideCan && r.Name == read.Name }) {
			reads[i].Missing = false
		}
	}
	return reads
}

// Selection returns the names of the variables that are read, and the prefixes of the names that are computed.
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

// Label returns a variable's name for display, masked if the name itself is sensitive.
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

// MissingErrors returns an error for each call that needs a variable that is not set.
func (reads EnvReads) MissingErrors() (diags hcl.Diagnostics) {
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

// addressPatterns finds the host in a setting that is not a URL: a MySQL DSN, a PostgreSQL DSN, or HOST:PORT.
var addressPatterns = regexp.MustCompile(`@tcp\(([^)]+)\)/|(?:^|\s)(host=\S+)|^([\w.-]+:\d{1,5})$`)

// Destinations returns, by provider name, a digest of the hosts and ports that the provider's settings name. It covers
// only the providers that read env(), whose values are never stored, so that a change of host can still be noticed.
func (p *Program) Destinations(getenv Getenv) map[string]string {
	digests := map[string]string{}
	for _, provider := range p.Providers {
		if len(provider.EnvReads(getenv)) == 0 {
			continue
		}
		if hosts := provider.hosts(getenv); len(hosts) > 0 {
			digests[provider.Name] = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, hosts)))
		}
	}
	return digests
}

// hosts returns nil if the settings cannot be evaluated. That error is reported when the provider is configured.
func (p *Provider) hosts(getenv Getenv) (hosts []string) {
	encoded, err := p.Settings.EncodeAll(&expr.Env{Getenv: getenv})
	if err != nil {
		return nil
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &settings); err != nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		var text string
		err := json.Unmarshal(settings[name], &text)
		if host := hostIn(text); err == nil && host != "" {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// hostIn returns the host that a setting names, or "".
func hostIn(setting string) string {
	if address, err := url.Parse(setting); err == nil && address.Host != "" {
		return address.Host
	}
	if found := addressPatterns.FindStringSubmatch(setting); found != nil {
		return found[1] + found[2] + found[3]
	}
	return ""
}

// ChangedDestination returns the name of a provider whose hosts differ between two results of Destinations, or "".
func ChangedDestination(providers []*Provider, before, now map[string]string) string {
	for _, p := range providers {
		old, current := before[p.Name], now[p.Name]
		if old != "" && current != "" && old != current {
			return p.Name
		}
	}
	return ""
}
