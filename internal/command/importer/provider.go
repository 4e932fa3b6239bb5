package importer

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
)

// transport holds the options that only a provider block can set.
// Requests that differ in them go through different blocks.
type transport struct{ insecure, noRedirects bool }

// transports lists those in use. The first is for the block with no alias, and checks certificates if any does.
func (d *draft) transports() []transport {
	var verified, insecure []transport
	for _, r := range d.requests {
		switch t := r.transport; {
		case t.insecure && !slices.Contains(insecure, t):
			insecure = append(insecure, t)
		case !t.insecure && !slices.Contains(verified, t):
			verified = append(verified, t)
		}
	}
	return append(verified, insecure...)
}

// alias names t by how it differs from the first transport. It is empty for that one.
func (t transport) alias(first transport) string {
	var words []string
	if t.insecure != first.insecure {
		words = append(words, "insecure")
	}
	switch {
	case t.noRedirects && !first.noRedirects:
		words = append(words, "no_redirects")
	case !t.noRedirects && first.noRedirects:
		words = append(words, "redirects")
	}
	return strings.Join(words, "_")
}

// reachable lists the variables of the hosts that t's block may send to, with "" for base_url.
// An insecure block has only its own, so that no redirect takes it to a host that must be verified.
func (d *draft) reachable(t transport) []expr {
	hosts := append([]expr{""}, d.hosts...)
	if !t.insecure {
		return hosts
	}
	insecure := map[expr]bool{}
	for _, r := range d.requests {
		insecure[r.host] = insecure[r.host] || r.transport.insecure
	}
	return slices.DeleteFunc(hosts, func(host expr) bool { return !insecure[host] })
}

func (d *draft) writeProvider(file *hclwrite.Body, t transport, alias string) {
	b := block(file, "", "provider", "http")
	if alias != "" {
		set(b, "alias", text(alias))
	}
	hosts := d.reachable(t)
	var urls list
	for _, host := range hosts {
		if host == "" {
			host = "var.base_url"
			set(b, "base_url", host)
		}
		urls = append(urls, host)
	}
	if !slices.Equal(hosts, []expr{""}) {
		set(b, "allowed_hosts", expr(`[for url in `+urls.source()+` : split("/", url)[2]]`))
	}
	if t.noRedirects {
		set(b, "follow_redirects", literal("false"))
	}
	if headers := d.sendableHeaders(d.headers); len(headers) > 0 {
		set(b, "headers", headers)
	}
	if t.insecure {
		set(block(b, "", "tls"), "insecure", literal("true"))
	}
}
