package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// MaxHARBytes is the limit on a HAR file.
	MaxHARBytes = 256 << 20
	// minPause is the idle time within a page that is taken for a person's, and ends a step.
	minPause = 500 * time.Millisecond
)

// HAROptions ask for what is otherwise left out.
type HAROptions struct {
	Static bool
	// Hosts are names, each with or without a port, or patterns: "*.domain" or "*".
	Hosts []string
	// ReadBeside reads a file by its path from the HAR file's folder, where Playwright can save bodies. It may be nil.
	ReadBeside func(name string) ([]byte, error)
}

// ImportHAR makes a behavior of a browser's or a proxy's recording.
func ImportHAR(data []byte, o HAROptions) (_ Result, err error) {
	defer redactError(&err)
	f, err := parseFile(data, o.ReadBeside)
	if err != nil {
		return Result{}, err
	}
	d := &Draft{comment: "Imported from a HAR file. Read it before you run it: each request is sent again, purchases and deletions too.", behavior: "recorded"}
	noteSanitised(d, f)
	s := selectEntries(d, f.entries, o)
	if len(s.chains) == 0 {
		return Result{}, errors.New(strings.Join(append([]string{"it has no request to replay."}, d.notes...), " "))
	}
	return convertEntries(d, s, f.titles)
}

func convertEntries(d *Draft, s selection, titles map[string]string) (Result, error) {
	all := make([]Recorded, len(s.chains))
	renewed := renewedCookies(s.chains)
	for i, c := range s.chains {
		all[i] = c[0].replayable()
		all[i].transport.noRedirects = !s.followRedirects
		all[i].startsSession = c[0].method != "GET" && startsSession(c, renewed)
	}
	if err := checkSize(all); err != nil {
		return Result{}, err
	}
	c := New(d, s.base, all)
	t := timeline{Converter: c, titles: titles, seenPages: map[string]bool{}}
	var lost []string
	for i, chain := range s.chains {
		r, last := c.convert(all[i]), chain[len(chain)-1]
		t.add(r, chain)
		setExpectation(r, last.Response.status)
		var hops []Recorded
		for _, e := range chain {
			hops = append(hops, e.Recorded)
		}
		c.ScanResponses(r, hops)
		if last.responseBodyMissing && last.redirect.host == "" && i+1 < len(s.chains) {
			lost = append(lost, r.name)
		}
	}
	if len(lost) > 0 {
		d.Notef("The file lacks the replies to %s. Ids that those handed out stay as recorded, and tokens became variables.", Summarize(lost))
	}
	return c.finish()
}

// browserHeader matches what a browser adds by itself, and what would have the target answer from a cache or extend an old trace.
var browserHeader = regexp.MustCompile(`(?i)^(sec-.*|host|priority|dnt|upgrade-insecure-requests|pragma|cache-control|if-none-match|if-modified-since|if-range|traceparent|tracestate|baggage|sentry-trace)$`)

// replayable keeps the Referer only where a target may check it against forgery.
func (e *entry) replayable() Recorded {
	r := e.Recorded
	r.headers = slices.DeleteFunc(slices.Clone(r.headers), func(h Pair) bool {
		return browserHeader.MatchString(h.name) || r.method == "GET" && strings.EqualFold(h.name, "Referer")
	})
	return r
}

// setExpectation expects a refusal that the recording got too, such as a 401 before logging in.
func setExpectation(r *request, status int) {
	switch {
	case status >= 500:
		r.comment = fmt.Sprintf("In the recording, this failed with %d.", status)
	case status >= 400:
		r.comment, r.expect = "The recording got this status too.", Expr(fmt.Sprint("result.status == ", status))
	}
}

func noteSanitised(d *Draft, f harFile) {
	private := func(e *entry) bool {
		_, cookie := FindHeader(e.headers, "Cookie")
		_, authorization := FindHeader(e.headers, "Authorization")
		return cookie || authorization || len(e.Response.cookies) > 0
	}
	if f.creator == chrome && !slices.ContainsFunc(f.entries, private) {
		d.Notef("The file has no cookie and no Authorization header, which Chrome strips by default. If the site needs a login, export the HAR with sensitive data.")
	}
}

// timeline lays requests out in steps, as they were in time.
type timeline struct {
	*Converter
	titles    map[string]string
	seenPages map[string]bool
	// idleFrom is when the last reply so far ended, and firstEnd when the first of the current group did.
	idleFrom, firstEnd time.Time
	group              map[*request]bool
}

// add puts a request beside others only if all of them were out at once, and it needs none of their replies.
func (t *timeline) add(r *request, chain []*entry) {
	first, last := chain[0], chain[len(chain)-1]
	idle := first.start.Sub(t.idleFrom)
	destination, _ := FindHeader(first.headers, "Sec-Fetch-Dest") // marks a new page where the file has none
	newStep := len(t.steps) == 0 || destination == "document" || last.page != "" && !t.seenPages[last.page] || idle >= minPause
	if newStep {
		t.beginStep(r, last.page, idle)
	}
	s := &t.steps[len(t.steps)-1]
	if newStep || !first.start.Before(t.firstEnd) || slices.ContainsFunc(t.DependsOn, func(need *request) bool { return t.group[need] }) {
		s.do, t.group, t.firstEnd = append(s.do, nil), map[*request]bool{}, last.end
	}
	s.do[len(s.do)-1], t.group[r] = append(s.do[len(s.do)-1], r), true
	if last.end.Before(t.firstEnd) {
		t.firstEnd = last.end
	}
	if last.end.After(t.idleFrom) {
		t.idleFrom = last.end
	}
}

func (t *timeline) beginStep(r *request, page string, idle time.Duration) {
	if len(t.steps) > 0 {
		t.steps[len(t.steps)-1].think = min(idle, maxDuration).Round(10 * time.Millisecond)
	}
	s := step{name: t.UniqueName("step", strings.TrimPrefix(r.name, "get_"))}
	// Chrome's titles are URLs, which may hold tokens.
	if title := t.titles[page]; !t.seenPages[page] && !strings.Contains(title, "://") && !t.hasCredential(title) {
		s.comment = strings.Join(strings.Fields(title), " ")
	}
	t.steps, t.seenPages[page] = append(t.steps, s), true
}

// renewedCookies are those that a site sets again on a mere GET, so that to set one is no sign of a login.
func renewedCookies(chains [][]*entry) map[string]bool {
	renewed := map[string]bool{}
	for _, chain := range chains {
		if e := chain[0]; e.method == "GET" {
			sent, _ := FindHeader(e.headers, "Cookie")
			for _, cookie := range e.Response.cookies {
				renewed[cookie.name] = renewed[cookie.name] || strings.Contains(sent, cookie.name+"=")
			}
		}
	}
	return renewed
}

// startsSession says whether a reply in the chain hands out a token or a session cookie that the request did not have.
func startsSession(chain []*entry, renewed map[string]bool) bool {
	isNew := func(value string) bool {
		return value != "" && !slices.ContainsFunc(chain[0].headers, func(h Pair) bool { return strings.Contains(h.value, value) })
	}
	isToken := func(p Pair) bool { return isSessionTokenName(p.name) && isNew(p.value) }
	isSession := func(p Pair) bool { return isSessionCookieName(p.name) && !renewed[p.name] && isNew(p.value) }
	return slices.ContainsFunc(chain, func(e *entry) bool {
		return slices.ContainsFunc(e.Response.cookies, isSession) || slices.ContainsFunc(e.Response.headers, isToken) ||
			hasField(gjson.Parse(e.Response.body), tokenDepth, isToken)
	})
}

// tokenDepth reaches data.login.session.token, as GraphQL nests it.
const tokenDepth = 4

// hasField looks at the texts in an object and in the objects within it, but not in lists.
func hasField(v gjson.Result, depth int, matches func(Pair) bool) bool {
	if depth == 0 || !v.IsObject() {
		return false
	}
	for key, item := range v.ForEach {
		if matches(Pair{key.Str, item.Str}) || hasField(item, depth-1, matches) {
			return true
		}
	}
	return false
}
