package importer

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	staticType = regexp.MustCompile(`^(image|font|audio|video)/|css$|(java|ecma)script|font|wasm|manifest`)
	staticPath = regexp.MustCompile(`(?i)\.(css|m?js|map|png|jpe?g|gif|webp|avif|svg|ico|bmp|woff2?|[ot]tf|eot|mp[34]|webm|ogg|wasm|webmanifest)$`)
	staticKind = []string{"image", "stylesheet", "script", "font", "media", "manifest", "texttrack"}
)

// static believes a path's ending unless the reply is JSON, as that of /packages/vue.js may be.
func (e *entry) static() bool {
	if e.method != "GET" && e.method != "HEAD" {
		return false
	}
	return slices.Contains(staticKind, e.kind) || staticType.MatchString(e.reply.contentType) ||
		staticPath.MatchString(e.url.path) && (e.reply.contentType != jsonType || strings.HasSuffix(e.url.path, ".map"))
}

// unfit says why an entry cannot be replayed, or "" if it can.
func (e *entry) unfit() string {
	_, preflight := header(e.headers, "Access-Control-Request-Method")
	upgraded := e.url
	upgraded.scheme = "https"
	switch {
	case e.url.host == "" || !sendable(e.method):
		return "not HTTP requests (data:, ws:, extensions, tunnels)"
	case e.reply.status == 101 || e.reply.contentType == "text/event-stream":
		return "WebSockets or event streams"
	case e.method == "OPTIONS" && (preflight || e.kind == "preflight"):
		return "CORS preflights"
	case e.cached:
		return "answered from the browser's cache or by a service worker"
	case e.failed:
		return "blocked, cancelled or never answered"
	case e.url.scheme == "http" && e.redirect.String() == upgraded.String():
		return "redirected from HTTP to HTTPS"
	}
	return ""
}

// tally counts by name.
type tally map[string]int

// ranked returns the names, the most frequent first.
func (t tally) ranked() []string {
	return slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(t[b]-t[a], strings.Compare(a, b)) })
}

// site is the host of the most pages, or with no pages that of the most requests but for static files.
func site(entries []*entry) location {
	pages, requests, all, places := tally{}, tally{}, tally{}, map[string]location{}
	shown := map[string]bool{}
	for i, e := range entries {
		// Of hosts that tie, the one that came first wins.
		if all[e.url.host]++; all[e.url.host] == 1 {
			places[e.url.host], pages[e.url.host], requests[e.url.host] = e.url, -i, -i
		}
		if e.static() {
			continue
		}
		requests[e.url.host] += len(entries)
		if e.reply.contentType == "text/html" && e.reply.status < 300 && e.page != "" && !shown[e.page] {
			shown[e.page] = true
			pages[e.url.host] += len(entries)
		}
	}
	if len(shown) > 0 {
		return places[pages.ranked()[0]]
	}
	return places[requests.ranked()[0]]
}

// includes says whether a host was asked for, by its name alone, with its port, as *.domain or as *.
func (o HAROptions) includes(host string) bool {
	return slices.ContainsFunc(o.Hosts, func(pattern string) bool { return hostMatches(pattern, host) })
}

var port = regexp.MustCompile(`:\d+$`)

func hostMatches(pattern, host string) bool {
	if l, err := locate(pattern); err == nil {
		pattern = l.host
	}
	pattern = strings.ToLower(pattern)
	suffix, wild := strings.CutPrefix(pattern, "*")
	name := port.ReplaceAllString(host, "")
	return pattern == host || pattern == name || wild && strings.HasSuffix(name, suffix)
}

// selection is what is replayed of a file.
type selection struct {
	base location
	// chains each hold a request, and then the redirects that the provider will follow from it.
	chains [][]*entry
	// follows is false if a redirect leads to a host that is left out. Each hop is then a chain.
	follows bool
}

func selectEntries(d *draft, entries []*entry, o HAROptions) selection {
	reasons := tally{}
	entries = slices.DeleteFunc(entries, func(e *entry) bool {
		reasons[e.unfit()]++
		return e.unfit() != ""
	})
	for _, reason := range reasons.ranked() {
		if reason != "" {
			d.note("Left out %s: %s.", requests(reasons[reason]), reason)
		}
	}
	if len(entries) == 0 {
		return selection{}
	}
	s := selection{base: site(entries)}
	wanted := func(host string) bool { return host == s.base.host || o.includes(host) }
	entries = dropHosts(d, entries, wanted, o)
	s.follows = !slices.ContainsFunc(entries, func(e *entry) bool {
		return e.redirect.host != "" && !wanted(e.redirect.host) && (o.Static || !e.static())
	})
	if !s.follows {
		d.note("A redirect leads to a host that is left out, so none is followed: each hop is an action of its own.")
	}
	all := chain(entries, s.follows)
	s.chains = slices.DeleteFunc(all, func(c []*entry) bool { return !o.Static && c[0].static() })
	if n := len(all) - len(s.chains); n > 0 {
		d.note("Left out %s for static files. To keep them, add -include-static.", requests(n))
	}
	return s
}

func dropHosts(d *draft, entries []*entry, wanted func(string) bool, o HAROptions) []*entry {
	hosts, left := tally{}, 0
	for _, e := range entries {
		hosts[e.url.host]++
	}
	var names []string
	for _, host := range hosts.ranked() {
		if !wanted(host) {
			names, left = append(names, fmt.Sprintf("%s (%d)", host, hosts[host])), left+hosts[host]
		}
	}
	if left > 0 {
		d.note("Left out %s to other hosts: %s. To keep one, add -include-host HOST.", requests(left), listed(names))
	}
	for _, pattern := range o.Hosts {
		if !slices.ContainsFunc(hosts.ranked(), func(host string) bool { return hostMatches(pattern, host) }) {
			d.note("No request went to %s.", pattern)
		}
	}
	return slices.DeleteFunc(entries, func(e *entry) bool { return !wanted(e.url.host) })
}

func requests(n int) string {
	if n == 1 {
		return "1 request"
	}
	return fmt.Sprintf("%d requests", n)
}

// redirectWindow is how soon after a redirect a request for its target is taken to follow it.
const redirectWindow = 5 * time.Second

func chain(entries []*entry, follows bool) (chains [][]*entry) {
	waiting := map[string][]int{} // indexes of chains, by the request that continues them
	key := func(method string, l location) string { return method + " " + percentDecoded(l.String()) }
	for _, e := range entries {
		i, own := len(chains), key(e.method, e.url)
		for len(waiting[own]) > 0 && i == len(chains) {
			if c := chains[waiting[own][0]]; e.start.Sub(c[len(c)-1].end) < redirectWindow {
				i = waiting[own][0]
			}
			waiting[own] = waiting[own][1:]
		}
		if i == len(chains) {
			chains = append(chains, nil)
		}
		if chains[i] = append(chains[i], e); follows && e.redirect.host != "" {
			next := key(e.redirectMethod(), e.redirect)
			waiting[next] = append(waiting[next], i)
		}
	}
	return chains
}

func (e *entry) redirectMethod() string {
	if e.reply.status == 303 && e.method != "HEAD" || e.reply.status < 303 && e.method == "POST" {
		return "GET"
	}
	return e.method
}
