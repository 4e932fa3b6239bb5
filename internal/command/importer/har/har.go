// Package har imports HAR files, in which browsers and proxies record HTTP traffic.
package har

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/secrets"
)

const (
	// MaxBytes is the size limit for a HAR file.
	MaxBytes = 256 << 20
	// minPause is the shortest idle time within a page that counts as think time, and so ends a step.
	minPause = 500 * time.Millisecond
)

// Options select requests that are left out by default, and give access to bodies stored in other files.
type Options struct {
	IncludeStatic bool
	// Hosts are extra hosts to keep: names with or without a port, "*.domain" or "*".
	Hosts []string
	// ReadRelative reads a file relative to the HAR file's folder, where Playwright can save bodies. It may be nil.
	ReadRelative func(name string) ([]byte, error)
}

// Import returns a configuration whose behavior replays the recording.
func Import(data []byte, o Options) (_ importer.Result, err error) {
	defer secrets.RedactError(&err)
	f, err := parseFile(data, o.ReadRelative)
	if err != nil {
		return importer.Result{}, err
	}
	d := &importer.Draft{Behavior: "recorded", Comment: "Imported from a HAR file. Read it before you run it: " +
		"each request is sent again, purchases and deletions too."}
	noteStrippedCredentials(d, f)
	s := selectEntries(d, f.entries, o)
	if len(s.chains) == 0 {
		return importer.Result{}, errors.New(strings.Join(append([]string{"it has no request to replay."}, d.Notes...), " "))
	}
	return convertEntries(d, s, f.titles)
}

func convertEntries(d *importer.Draft, s selection, titles map[string]string) (importer.Result, error) {
	requests := make([]convert.Recorded, len(s.chains))
	renewed := renewedCookies(s.chains)
	for i, c := range s.chains {
		requests[i] = c[0].replayable()
		requests[i].Transport.NoRedirects = !s.followRedirects
		requests[i].LogsIn = c[0].Method != "GET" && logsIn(c, renewed)
	}
	if err := convert.CheckSize(requests); err != nil {
		return importer.Result{}, err
	}
	c := convert.New(d, s.base, requests)
	t := stepBuilder{Converter: c, titles: titles, seenPages: map[string]bool{}}
	var missing []string
	for i, chain := range s.chains {
		r, last := c.Convert(requests[i]), chain[len(chain)-1]
		t.add(r, chain)
		setExpectation(r, last.Response.Status)
		var hops []convert.Recorded
		for _, e := range chain {
			hops = append(hops, e.Recorded)
		}
		c.ScanResponses(r, hops)
		if last.responseBodyMissing && last.redirect.Host == "" && i+1 < len(s.chains) {
			missing = append(missing, r.Name)
		}
	}
	if len(missing) > 0 {
		d.Notef("The file lacks the replies to %s. Ids from those replies stay as recorded, and tokens became variables.",
			importer.Summarize(missing))
	}
	return c.Finish()
}

// browserHeader matches the headers that a browser adds, that validate a cache, or that would extend an old trace.
var browserHeader = regexp.MustCompile(`(?i)^(sec-.*|host|priority|dnt|upgrade-insecure-requests|pragma|` +
	`cache-control|if-none-match|if-modified-since|if-range|traceparent|tracestate|baggage|sentry-trace)$`)

// replayable returns the request without browser headers. Only a GET loses its Referer, since a target may check the
// Referer of other methods to detect forged requests.
func (e *entry) replayable() convert.Recorded {
	r := e.Recorded
	r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h httpmsg.Pair) bool {
		return browserHeader.MatchString(h.Name) || r.Method == "GET" && strings.EqualFold(h.Name, "Referer")
	})
	return r
}

// setExpectation makes the action expect a recorded 4xx status, such as a 401 before logging in.
func setExpectation(r *importer.Request, status int) {
	switch {
	case status >= 500:
		r.Comment = fmt.Sprintf("In the recording, this failed with %d.", status)
	case status >= 400:
		r.Comment = "The recording got this status too."
		r.Expect = ast.Expr(fmt.Sprint("result.status == ", status))
	}
}

func noteStrippedCredentials(d *importer.Draft, f file) {
	hasCredentials := func(e *entry) bool {
		return e.Headers.Has("Cookie") || e.Headers.Has("Authorization") || len(e.Response.Cookies) > 0
	}
	if f.creator == chrome && !slices.ContainsFunc(f.entries, hasCredentials) {
		d.Notef("The file has no cookie and no Authorization header, which Chrome strips by default. " +
			"If the site needs a login, export the HAR with sensitive data.")
	}
}

// stepBuilder groups requests into steps according to their recorded timing.
type stepBuilder struct {
	*convert.Converter
	titles    map[string]string
	seenPages map[string]bool
	// groupFirstEnd is when the earliest response ended in group, which holds the requests that will run concurrently.
	lastResponseEnd, groupFirstEnd time.Time
	group                          map[*importer.Request]bool
}

// add appends a request. It joins the current group if it overlaps all of its requests and depends on none.
func (t *stepBuilder) add(r *importer.Request, chain []*entry) {
	first, last := chain[0], chain[len(chain)-1]
	idle := first.start.Sub(t.lastResponseEnd)
	// Sec-Fetch-Dest marks a new page in a file that does not list pages.
	newPage := first.Headers.Get("Sec-Fetch-Dest") == "document" || last.page != "" && !t.seenPages[last.page]
	newStep := len(t.Steps) == 0 || newPage || idle >= minPause
	if newStep {
		t.beginStep(r, last.page, idle)
	}
	s := &t.Steps[len(t.Steps)-1]
	dependsOnGroup := slices.ContainsFunc(t.DependsOn, func(other *importer.Request) bool { return t.group[other] })
	if newStep || !first.start.Before(t.groupFirstEnd) || dependsOnGroup {
		s.Do = append(s.Do, nil)
		t.group, t.groupFirstEnd = map[*importer.Request]bool{}, last.end
	}
	s.Do[len(s.Do)-1] = append(s.Do[len(s.Do)-1], r)
	t.group[r] = true
	if last.end.Before(t.groupFirstEnd) {
		t.groupFirstEnd = last.end
	}
	if last.end.After(t.lastResponseEnd) {
		t.lastResponseEnd = last.end
	}
}

func (t *stepBuilder) beginStep(r *importer.Request, page string, idle time.Duration) {
	if len(t.Steps) > 0 {
		t.Steps[len(t.Steps)-1].Think = min(idle, maxDuration).Round(10 * time.Millisecond)
	}
	s := importer.Step{Name: t.UniqueName("step", strings.TrimPrefix(r.Name, "get_"))}
	// Chrome's titles are URLs, which may hold tokens.
	title := t.titles[page]
	if !t.seenPages[page] && !strings.Contains(title, "://") && !t.HasCredential(title) {
		s.Comment = strings.Join(strings.Fields(title), " ")
	}
	t.Steps = append(t.Steps, s)
	t.seenPages[page] = true
}

// renewedCookies returns the cookies that the site sets again on a GET. Setting them does not indicate a login.
func renewedCookies(chains [][]*entry) map[string]bool {
	renewed := map[string]bool{}
	for _, chain := range chains {
		if e := chain[0]; e.Method == "GET" {
			sent := e.Headers.Get("Cookie")
			for _, cookie := range e.Response.Cookies {
				renewed[cookie.Name] = renewed[cookie.Name] || strings.Contains(sent, cookie.Name+"=")
			}
		}
	}
	return renewed
}

// logsIn reports whether a response in the chain has a token or session cookie that the request did not have.
func logsIn(chain []*entry, renewed map[string]bool) bool {
	isNew := func(value string) bool {
		hasValue := func(h httpmsg.Pair) bool { return strings.Contains(h.Value, value) }
		return value != "" && !slices.ContainsFunc(chain[0].Headers, hasValue)
	}
	isToken := func(p httpmsg.Pair) bool { return secrets.IsSessionTokenName(p.Name) && isNew(p.Value) }
	isSession := func(p httpmsg.Pair) bool {
		return secrets.IsSessionCookieName(p.Name) && !renewed[p.Name] && isNew(p.Value)
	}
	return slices.ContainsFunc(chain, func(e *entry) bool {
		return slices.ContainsFunc(e.Response.Cookies, isSession) || slices.ContainsFunc(e.Response.Headers, isToken) ||
			hasField(gjson.Parse(e.Response.Body), tokenDepth, isToken)
	})
}

// tokenDepth is deep enough for data.login.session.token in a GraphQL response.
const tokenDepth = 4

// hasField reports whether a field matches in an object or its nested objects. It does not look in lists.
func hasField(v gjson.Result, depth int, matches func(httpmsg.Pair) bool) bool {
	if depth == 0 || !v.IsObject() {
		return false
	}
	for key, item := range v.ForEach {
		if matches(httpmsg.Pair{Name: key.Str, Value: item.Str}) || hasField(item, depth-1, matches) {
			return true
		}
	}
	return false
}
