package config

import (
	"context"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/plugin/host"
)

// blockKey identifies the arguments of a provider or an action, of which each simulation has its own copy.
type blockKey struct {
	at        hcl.Range
	constants string
}

func keyOf(args *program.Arguments) blockKey {
	return blockKey{args.Locations[program.PathKey(nil)].Range, string(args.Block.Constants)}
}

// blockHosts are the hosts that a provider's settings, or an action's arguments, name.
type blockHosts struct {
	// constant are known from the files, and all also from this process's environment.
	constant, all []string
	readsEnv      bool
	// constantEndpoints and allEndpoints are the same places, for the planner.
	constantEndpoints, allEndpoints []planner.Endpoint
}

// findHosts returns the hosts of a block, given the targets that its provider found in its constant arguments. If the
// block is settings that read env(), it asks the provider again with their values.
func findHosts(ctx context.Context, process *host.Process, v program.Validation, targets []string) (blockHosts, error) {
	found := blockHosts{constant: hostsIn(targets, v), constantEndpoints: endpointsIn(targets, targets, v)}
	found.all, found.allEndpoints = found.constant, found.constantEndpoints
	found.readsEnv = v.Args == v.Provider.Settings && len(v.Provider.EnvReads(os.LookupEnv)) > 0
	if !found.readsEnv {
		return found, nil
	}
	env := &expr.Env{Getenv: os.LookupEnv}
	encoded, unset := v.Args.EncodeAll(env)
	if unset != nil {
		return found, nil //nolint:nilerr // a command that needs the variable reports it
	}
	block := v.Block
	block.Constants, block.Varying = encoded, nil
	process.SetSecrets(v.Args.Secrets(env))
	resolved, err := process.Validate(ctx, block)
	found.all = slices.Concat(found.constant, hostsIn(resolved.Targets, v))
	found.allEndpoints = endpointsIn(resolved.Targets, targets, v)
	return found, err
}

// sensitiveText returns, in lower case, the values of a block's arguments that are made from sensitive variables.
func sensitiveText(v program.Validation) (text string) {
	for _, part := range v.Args.Exprs {
		if !part.Expr.Sensitive() {
			continue
		}
		x, known := part.Expr.Constant()
		if !known && v.Args == v.Provider.Settings {
			x, _ = part.Expr.Eval(&expr.Env{Getenv: os.LookupEnv}) // null if it reads a variable that is not set
		}
		plain, err := x.AsString()
		if err != nil {
			plain = x.String()
		}
		text += strings.ToLower(plain) + "\n"
	}
	return text
}

// maskTargets masks each target that a sensitive variable spells out. One that a provider has taken from a longer
// value, as it does from a dsn, stays.
func maskTargets(targets []string, v program.Validation) []string {
	masked, sensitive := slices.Clone(targets), sensitiveText(v)
	for i, target := range targets {
		if strings.Contains(sensitive, strings.ToLower(target)) {
			masked[i] = redact.Masked
		}
	}
	return masked
}

// hostsIn returns the host of each target. It masks one that comes from a sensitive variable.
func hostsIn(targets []string, v program.Validation) (hosts []string) {
	sensitive := sensitiveText(v)
	for _, target := range targets {
		address := url.URL{Host: hostOf(target)}
		if strings.Contains(sensitive, strings.ToLower(address.Hostname())) {
			address.Host = redact.Masked
		}
		hosts = append(hosts, address.Host)
	}
	return hosts
}

// hostOf returns a target's host and port, without any credential, path or query. A socket's path is kept whole.
func hostOf(target string) string {
	if address, err := url.Parse(target); err == nil && address.Host != "" {
		return address.Host
	}
	target = target[strings.LastIndex(target, "@")+1:]
	if _, rest, hasScheme := strings.Cut(target, "://"); hasScheme {
		target = rest
	}
	target, _, _ = strings.Cut(target, "?")
	if end := strings.Index(target, "/"); end > 0 {
		return target[:end]
	}
	return target
}

// Hosts returns the hosts that a simulation sends to on any route, sorted and without secrets. The agents of a cluster
// have their own environments, so with a shared store a host that comes from env() is only described.
func (l *Loaded) Hosts(sim *program.Simulation, sharedStore bool) (hosts []string) {
	for _, p := range sim.UsedProviders() {
		found := l.hosts[keyOf(p.Settings)]
		hostFromEnv := found.readsEnv && (len(found.all) == 0 || slices.ContainsFunc(found.all, func(h string) bool {
			return !slices.Contains(found.constant, h)
		}))
		if sharedStore && hostFromEnv {
			hosts = append(append(hosts, found.constant...), "(provider."+p.Name+", from each agent's environment)")
		} else {
			hosts = append(hosts, found.all...)
		}
	}
	for _, a := range sim.Actions {
		if a.Args != nil {
			hosts = append(hosts, l.hosts[keyOf(a.Args)].all...)
		}
	}
	mask := l.addresses.forSecrets(sim.Secrets)
	for i, name := range hosts {
		hosts[i] = mask(name)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// addressMasker masks secrets in addresses. It remembers its results, since many actions share a few addresses, and
// most simulations have the same secrets.
type addressMasker struct {
	secrets []string
	mask    func(string) string
}

func (m *addressMasker) forSecrets(secrets []string) (mask func(string) string) {
	if m.mask != nil && slices.Equal(m.secrets, secrets) {
		return m.mask
	}
	masker, masked := redact.NewMasker(redact.DropShort(secrets)), map[string]string{}
	m.secrets, m.mask = secrets, func(address string) string {
		if _, known := masked[address]; !known {
			masked[address] = masker.Mask(address)
		}
		return masked[address]
	}
	return m.mask
}
