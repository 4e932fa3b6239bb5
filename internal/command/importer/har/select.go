package har

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

var staticResourceTypes = []string{"image", "stylesheet", "script", "font", "media", "manifest", "texttrack"}

// isStatic reports whether the request fetches a static file. The extension does not count if the response is JSON, as
// for an API path such as /packages/vue.js.
func (e *entry) isStatic() bool {
	if e.Method != "GET" && e.Method != "HEAD" {
		return false
	}
	mayBeStatic := e.Response.ContentType != httpmsg.JSONType || strings.HasSuffix(e.URL.Path, ".map")
	return slices.Contains(staticResourceTypes, e.resourceType) ||
		httpmsg.StaticType.MatchString(e.Response.ContentType) ||
		httpmsg.StaticPath.MatchString(e.URL.Path) && mayBeStatic
}

// skipReason says why an entry cannot be replayed, or returns "" if it can.
func (e *entry) skipReason() string {
	preflight := e.Headers.Has("Access-Control-Request-Method")
	upgraded := e.URL
	upgraded.Scheme = "https"
	switch {
	case e.URL.Host == "" || !httpmsg.IsSendableMethod(e.Method):
		return "not HTTP requests (data:, ws:, extensions, tunnels)"
	case e.Response.Status == 101 || e.Response.ContentType == "text/event-stream":
		return "WebSockets or event streams"
	case e.Method == "OPTIONS" && (preflight || e.resourceType == "preflight"):
		return "CORS preflights"
	case e.cached:
		return "answered from the browser's cache or by a service worker"
	case e.failed:
		return "blocked, cancelled or never answered"
	case e.URL.Scheme == "http" && e.redirect.String() == upgraded.String():
		return "redirected from HTTP to HTTPS"
	}
	return ""
}

// counts holds a count for each name.
type counts map[string]int

// ranked returns the names, the most frequent first.
func (t counts) ranked() []string {
	return slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(t[b]-t[a], strings.Compare(a, b)) })
}

// mainSite returns the host with the most pages or, if there are no pages, with the most non-static requests.
func mainSite(entries []*entry) httpmsg.URL {
	pages, requests, urls := counts{}, counts{}, map[string]httpmsg.URL{}
	countedPages := map[string]bool{}
	for i, e := range entries {
		// Each request or page scores len(entries), and starting at -i breaks ties in favour of the first host.
		if _, known := urls[e.URL.Host]; !known {
			urls[e.URL.Host], pages[e.URL.Host], requests[e.URL.Host] = e.URL, -i, -i
		}
		if e.isStatic() {
			continue
		}
		requests[e.URL.Host] += len(entries)
		if e.Response.ContentType == "text/html" && e.Response.Status < 300 && e.page != "" && !countedPages[e.page] {
			countedPages[e.page] = true
			pages[e.URL.Host] += len(entries)
		}
	}
	if len(countedPages) > 0 {
		return urls[pages.ranked()[0]]
	}
	return urls[requests.ranked()[0]]
}

// includes reports whether a host matches one of o.Hosts.
func (o Options) includes(host string) bool {
	return slices.ContainsFunc(o.Hosts, func(pattern string) bool { return hostMatches(pattern, host) })
}

var portSuffix = regexp.MustCompile(`:\d+$`)

func hostMatches(pattern, host string) bool {
	if address, err := httpmsg.ParseURL(pattern); err == nil {
		pattern = address.Host
	}
	pattern = strings.ToLower(pattern)
	suffix, wild := strings.CutPrefix(pattern, "*")
	name := portSuffix.ReplaceAllString(host, "")
	return pattern == host || pattern == name || wild && strings.HasSuffix(name, suffix)
}

// selection is the part of a file that is replayed.
type selection struct {
	base httpmsg.URL
	// chains each hold a request, and then the redirects that the provider will follow from it.
	chains [][]*entry
	// followRedirects is false if a redirect leads to a host that is left out. Each hop is then its own chain.
	followRedirects bool
}

func selectEntries(d *importer.Draft, entries []*entry, o Options) selection {
	reasons := counts{}
	entries = slices.DeleteFunc(entries, func(e *entry) bool {
		reasons[e.skipReason()]++
		return e.skipReason() != ""
	})
	delete(reasons, "")
	for _, reason := range reasons.ranked() {
		d.Notef("Left out %s: %s.", countRequests(reasons[reason]), reason)
	}
	if len(entries) == 0 {
		return selection{}
	}
	s := selection{base: mainSite(entries)}
	wanted := func(host string) bool { return host == s.base.Host || o.includes(host) }
	entries = dropHosts(d, entries, wanted, o)
	s.followRedirects = !slices.ContainsFunc(entries, func(e *entry) bool {
		return e.redirect.Host != "" && !wanted(e.redirect.Host) && (o.IncludeStatic || !e.isStatic())
	})
	if !s.followRedirects {
		d.Notef("A redirect leads to a host that is left out, so none is followed: each hop is an action of its own.")
	}
	all := chainRedirects(entries, s.followRedirects)
	s.chains = slices.DeleteFunc(all, func(c []*entry) bool { return !o.IncludeStatic && c[0].isStatic() })
	if n := len(all) - len(s.chains); n > 0 {
		d.Notef("Left out %s for static files. To keep them, add -include-static.", countRequests(n))
	}
	return s
}

func dropHosts(d *importer.Draft, entries []*entry, wanted func(string) bool, o Options) []*entry {
	hosts, dropped := counts{}, 0
	for _, e := range entries {
		hosts[e.URL.Host]++
	}
	var names []string
	for _, host := range hosts.ranked() {
		if !wanted(host) {
			names = append(names, fmt.Sprintf("%s (%d)", host, hosts[host]))
			dropped += hosts[host]
		}
	}
	if dropped > 0 {
		d.Notef("Left out %s to other hosts: %s. To keep one, add -include-host HOST.", countRequests(dropped),
			importer.Summarize(names))
	}
	for _, pattern := range o.Hosts {
		if !slices.ContainsFunc(hosts.ranked(), func(host string) bool { return hostMatches(pattern, host) }) {
			d.Notef("No request went to %s.", pattern)
		}
	}
	return slices.DeleteFunc(entries, func(e *entry) bool { return !wanted(e.URL.Host) })
}

func countRequests(n int) string {
	if n == 1 {
		return "1 request"
	}
	return fmt.Sprintf("%d requests", n)
}

// redirectWindow is how soon after a redirect a request for its target counts as following it.
const redirectWindow = 5 * time.Second

// chainRedirects groups each entry with the entries that follow its redirects.
func chainRedirects(entries []*entry, follows bool) (chains [][]*entry) {
	waiting := map[string][]int{} // indexes of chains, by the request that continues them
	key := func(method string, address httpmsg.URL) string {
		return method + " " + httpmsg.PercentDecode(address.String())
	}
	for _, e := range entries {
		i, requestKey := len(chains), key(e.Method, e.URL)
		for len(waiting[requestKey]) > 0 && i == len(chains) {
			if c := chains[waiting[requestKey][0]]; e.start.Sub(c[len(c)-1].end) < redirectWindow {
				i = waiting[requestKey][0]
			}
			waiting[requestKey] = waiting[requestKey][1:]
		}
		if i == len(chains) {
			chains = append(chains, nil)
		}
		chains[i] = append(chains[i], e)
		if follows && e.redirect.Host != "" {
			next := key(e.redirectMethod(), e.redirect)
			waiting[next] = append(waiting[next], i)
		}
	}
	return chains
}

func (e *entry) redirectMethod() string {
	if e.Response.Status == 303 && e.Method != "HEAD" || e.Response.Status < 303 && e.Method == "POST" {
		return "GET"
	}
	return e.Method
}
