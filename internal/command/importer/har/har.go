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
	// MaxBytes is the limit on a HAR file.
	MaxBytes = 256 << 20
	// minPause is the idle time within a page that is taken for a person's, and ends a step.
	minPause = 500 * time.Millisecond
)

// Options ask for what is otherwise left out.
type Options struct {
	Static bool
	// Hosts are names, each with or without a port, or patterns: "*.domain" or "*".
	Hosts []string
	// ReadBeside reads a file by its path from the HAR file's folder, where Playwright can save bodies. It may be nil.
	ReadBeside func(name string) ([]byte, error)
}

// Import makes a behavior of a browser's or a proxy's recording.
func Import(data []byte, o Options) (_ importer.Result, err error) {
	defer secrets.RedactError(&err)
	f, err := parseFile(data, o.ReadBeside)
	if err != nil {
		return importer.Result{}, err
	}
	d := &importer.Draft{Comment: "Imported from a HAR file. Read it before you run it: each request is sent again, purchases and deletions too.", Behavior: "recorded"}
	noteSanitised(d, f)
	s := selectEntries(d, f.entries, o)
	if len(s.chains) == 0 {
		return importer.Result{}, errors.New(strings.Join(append([]string{"it has no request to replay."}, d.Notes...), " "))
	}
	return convertEntries(d, s, f.titles)
}

func convertEntries(d *importer.Draft, s selection, titles map[string]string) (importer.Result, error) {
	all := make([]convert.Recorded, len(s.chains))
	renewed := renewedCookies(s.chains)
	for i, c := range s.chains {
		all[i] = c[0].replayable()
		all[i].Transport.NoRedirects = !s.followRedirects
		all[i].StartsSession = c[0].Method != "GET" && startsSession(c, renewed)
	}
	if err := convert.CheckSize(all); err != nil {
		return importer.Result{}, err
	}
	c := convert.New(d, s.base, all)
	t := timeline{Converter: c, titles: titles, seenPages: map[string]bool{}}
	var lost []string
	for i, chain := range s.chains {
		r, last := c.Convert(all[i]), chain[len(chain)-1]
		t.add(r, chain)
		setExpectation(r, last.Response.Status)
		var hops []convert.Recorded
		for _, e := range chain {
			hops = append(hops, e.Recorded)
		}
		c.ScanResponses(r, hops)
		if last.responseBodyMissing && last.redirect.Host == "" && i+1 < len(s.chains) {
			lost = append(lost, r.Name)
		}
	}
	if len(lost) > 0 {
		d.Notef("The file lacks the replies to %s. Ids that those handed out stay as recorded, and tokens became variables.", importer.Summarize(lost))
	}
	return c.Finish()
}

// browserHeader matches what a browser adds by itself, and what would have the target answer from a cache or extend an old trace.
var browserHeader = regexp.MustCompile(`(?i)^(sec-.*|host|priority|dnt|upgrade-insecure-requests|pragma|cache-control|if-none-match|if-modified-since|if-range|traceparent|tracestate|baggage|sentry-trace)$`)

// replayable keeps the Referer only where a target may check it against forgery.
func (e *entry) replayable() convert.Recorded {
	r := e.Recorded
	r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h httpmsg.Pair) bool {
		return browserHeader.MatchString(h.Name) || r.Method == "GET" && strings.EqualFold(h.Name, "Referer")
	})
	return r
}

// setExpectation expects a refusal that the recording got too, such as a 401 before logging in.
func setExpectation(r *importer.Request, status int) {
	switch {
	case status >= 500:
		r.Comment = fmt.Sprintf("In the recording, this failed with %d.", status)
	case status >= 400:
		r.Comment, r.Expect = "The recording got this status too.", ast.Expr(fmt.Sprint("result.status == ", status))
	}
}

func noteSanitised(d *importer.Draft, f file) {
	private := func(e *entry) bool {
		_, cookie := httpmsg.FindHeader(e.Headers, "Cookie")
		_, authorization := httpmsg.FindHeader(e.Headers, "Authorization")
		return cookie || authorization || len(e.Response.Cookies) > 0
	}
	if f.creator == chrome && !slices.ContainsFunc(f.entries, private) {
		d.Notef("The file has no cookie and no Authorization header, which Chrome strips by default. If the site needs a login, export the HAR with sensitive data.")
	}
}

// timeline lays requests out in steps, as they were in time.
type timeline struct {
	*convert.Converter
	titles    map[string]string
	seenPages map[string]bool
	// idleFrom is when the last reply so far ended, and firstEnd when the first of the current group did.
	idleFrom, firstEnd time.Time
	group              map[*importer.Request]bool
}

// add puts a request beside others only if all of them were out at once, and it needs none of their replies.
func (t *timeline) add(r *importer.Request, chain []*entry) {
	first, last := chain[0], chain[len(chain)-1]
	idle := first.start.Sub(t.idleFrom)
	destination, _ := httpmsg.FindHeader(first.Headers, "Sec-Fetch-Dest") // marks a new page where the file has none
	newStep := len(t.Steps) == 0 || destination == "document" || last.page != "" && !t.seenPages[last.page] || idle >= minPause
	if newStep {
		t.beginStep(r, last.page, idle)
	}
	s := &t.Steps[len(t.Steps)-1]
	if newStep || !first.start.Before(t.firstEnd) || slices.ContainsFunc(t.DependsOn, func(need *importer.Request) bool { return t.group[need] }) {
		s.Do, t.group, t.firstEnd = append(s.Do, nil), map[*importer.Request]bool{}, last.end
	}
	s.Do[len(s.Do)-1], t.group[r] = append(s.Do[len(s.Do)-1], r), true
	if last.end.Before(t.firstEnd) {
		t.firstEnd = last.end
	}
	if last.end.After(t.idleFrom) {
		t.idleFrom = last.end
	}
}

func (t *timeline) beginStep(r *importer.Request, page string, idle time.Duration) {
	if len(t.Steps) > 0 {
		t.Steps[len(t.Steps)-1].Think = min(idle, maxDuration).Round(10 * time.Millisecond)
	}
	s := importer.Step{Name: t.UniqueName("step", strings.TrimPrefix(r.Name, "get_"))}
	// Chrome's titles are URLs, which may hold tokens.
	if title := t.titles[page]; !t.seenPages[page] && !strings.Contains(title, "://") && !t.HasCredential(title) {
		s.Comment = strings.Join(strings.Fields(title), " ")
	}
	t.Steps, t.seenPages[page] = append(t.Steps, s), true
}

// renewedCookies are those that a site sets again on a mere GET, so that to set one is no sign of a login.
func renewedCookies(chains [][]*entry) map[string]bool {
	renewed := map[string]bool{}
	for _, chain := range chains {
		if e := chain[0]; e.Method == "GET" {
			sent, _ := httpmsg.FindHeader(e.Headers, "Cookie")
			for _, cookie := range e.Response.Cookies {
				renewed[cookie.Name] = renewed[cookie.Name] || strings.Contains(sent, cookie.Name+"=")
			}
		}
	}
	return renewed
}

// startsSession says whether a reply in the chain hands out a token or a session cookie that the request did not have.
func startsSession(chain []*entry, renewed map[string]bool) bool {
	isNew := func(value string) bool {
		return value != "" && !slices.ContainsFunc(chain[0].Headers, func(h httpmsg.Pair) bool { return strings.Contains(h.Value, value) })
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

// tokenDepth reaches data.login.session.token, as GraphQL nests it.
const tokenDepth = 4

// hasField looks at the texts in an object and in the objects within it, but not in lists.
func hasField(v gjson.Result, depth int, matches func(httpmsg.Pair) bool) bool {
	if depth == 0 || !v.IsObject() {
		return false
	}
	for key, item := range v.ForEach {
		if matches(httpmsg.Pair{key.Str, item.Str}) || hasField(item, depth-1, matches) {
			return true
		}
	}
	return false
}
