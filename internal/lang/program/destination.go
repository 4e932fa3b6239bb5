package program

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"

	"github.com/simload/simload/internal/lang/expr"
)

// addressForms finds the host in a setting that is no URL: a MySQL DSN, a PostgreSQL one, or a host and a port.
var addressPatterns = regexp.MustCompile(`@tcp\(([^)]+)\)/|(?:^|\s)(host=\S+)|^([\w.-]+:\d{1,5})$`)

// Destinations returns, by provider, a digest of the hosts that its settings name in an environment. It covers the
// providers that read env(), whose values are never stored. Nothing but hosts and ports goes into a digest.
func (p *Program) Destinations(getenv Getenv) map[string]string {
	digests := map[string]string{}
	for _, provider := range p.Providers {
		if len(provider.EnvReads(getenv)) == 0 {
			continue
		}
		if hosts := provider.hosts(getenv); len(hosts) > 0 {
			digests[provider.Address] = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, hosts)))
		}
	}
	return digests
}

// hosts is empty for settings that cannot be evaluated, which are refused where they are used.
func (p *Provider) hosts(getenv Getenv) (hosts []string) {
	var settings map[string]json.RawMessage
	encoded, err := p.Settings.All(&expr.Env{Getenv: getenv})
	if err != nil || json.Unmarshal(encoded, &settings) != nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		var text string
		if json.Unmarshal(settings[name], &text) != nil {
			continue
		}
		if host := hostIn(text); host != "" {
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

// ChangedDestination returns the address of a provider that has other hosts now than before, or "". Both are from Destinations.
func ChangedDestination(providers []*Provider, before, now map[string]string) string {
	for _, p := range providers {
		was, is := before[p.Address], now[p.Address]
		if was != "" && is != "" && was != is {
			return p.Address
		}
	}
	return ""
}
