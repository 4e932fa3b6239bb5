package importer

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/PuerkitoBio/goquery"
	"github.com/tidwall/gjson"
)

// reply is a recorded response.
type reply struct {
	status      int
	headers     []pair
	cookies     []pair
	contentType string
	body        string
}

// reading offers the values in the reply to one request.
type reading struct {
	*converter
	from *request
	// owner is what the request was about, such as "orders".
	owner string
	fresh bool
}

// read takes in the replies to a request: those of its redirects, then the last.
// The order of the sources is one of preference.
func (c *converter) read(r *request, chain []recorded) {
	first, last := chain[0], chain[len(chain)-1]
	in := reading{converter: c, from: r, fresh: first.method != "GET"}
	for segment := range strings.SplitSeq(first.url.path, "/") {
		if plainWord.MatchString(segment) {
			in.owner = segment
		}
	}
	in.body(last.reply)
	in.headers(last.reply.headers)
	if len(chain) > 1 {
		in.link(last.url.String(), func() expr { return "result.url" })
	}
	for _, hop := range chain {
		for _, cookie := range hop.reply.cookies {
			c.jar[cookie.name] = r
			in.escaped(offer{name: cookie.name, value: cookie.value, read: func() expr { return member("result.cookies", cookie.name) }})
		}
	}
}

func member(of expr, name string) expr {
	if isIdentifier(name) && !strings.Contains(name, "-") {
		return of + "." + expr(name)
	}
	return of + "[" + expr(text(name).source()) + "]"
}

func (in reading) body(r reply) {
	switch body := strings.TrimPrefix(r.body, "\uFEFF"); {
	case isJSON(body):
		in.json(gjson.Parse(body), []gjson.Result{}, "", in.owner)
	case strings.Contains(r.contentType, "html"):
		in.html(body)
	case tokenLike(strings.TrimSpace(body)):
		in.offer(in.from, offer{name: in.owner, value: strings.TrimSpace(body), read: func() expr { return "trimspace(result.body)" }})
	}
}

// json offers an object's own values before those of what it holds.
func (in reading) json(v gjson.Result, path []gjson.Result, name, owner string) {
	if v.Type != gjson.JSON {
		in.leaf(v, path, name, owner)
		return
	}
	if name != "" && !slices.Contains([]string{"data", "result", "results", "items", "content", "value"}, name) {
		owner = name
	}
	for _, nested := range []bool{false, true} {
		for key, item := range v.ForEach {
			if (item.Type == gjson.JSON) != nested || len(path) == maxDepth {
				continue
			}
			if key.Type == gjson.String {
				name = key.Str
			}
			in.json(item, append(path, key), name, owner)
		}
	}
}

func (in reading) leaf(v gjson.Result, path []gjson.Result, name, owner string) {
	read := func() expr {
		e := expr("result.json")
		for _, key := range path {
			if key.Type == gjson.String {
				e = member(e, key.Str)
			} else {
				e += expr(fmt.Sprintf("[%d]", key.Int()))
			}
		}
		return e
	}
	o := offer{name: name, owner: owner, fresh: in.fresh && len(path) <= 2, read: read}
	if o.value, o.kind = v.Str, jsonString; v.Type == gjson.Number {
		o.value, o.kind = v.Raw, jsonNumber
	}
	if in.offer(in.from, o); name == "next" || name == "href" || name == "location" || strings.HasSuffix(snake(name), "url") {
		in.link(v.Str, read)
	}
}

// plainHeaders describe the reply, and hand nothing over.
var plainHeaders = regexp.MustCompile(`^(:|content-(type|length|encoding|language|security)|access-control-|(date|expires|last-modified|server|set-cookie|cache-control|vary|via|age|alt-svc)$)`)

func (in reading) headers(headers []pair) {
	for _, h := range headers {
		name := strings.ToLower(h.name)
		read := func() expr { return member("result.headers", name) }
		switch token, isBearer := strings.CutPrefix(h.value, "Bearer "); {
		case plainHeaders.MatchString(name):
		case strings.HasSuffix(name, "location"):
			in.link(h.value, read)
		case isBearer:
			in.offer(in.from, offer{name: "token", value: token, read: func() expr { return "trimprefix(" + read() + `, "Bearer ")` }})
		case name == "etag":
			in.offer(in.from, offer{name: "if_match", value: h.value, hidden: true, read: read})
		default:
			in.offer(in.from, offer{name: name, owner: in.owner, value: h.value, fresh: in.fresh, read: read})
		}
	}
}

// link offers the ids in a URL's path, and the values in its query.
func (in reading) link(link string, read func() expr) {
	u, err := url.Parse(link)
	if err != nil {
		return
	}
	capture := func(pattern string) func() expr {
		return func() expr { return "regex(" + expr(text(pattern).source()) + ", " + read() + ")[0]" }
	}
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments[:min(len(segments), maxDepth)] {
		if !strings.ContainsAny(segment, "0123456789") && !tokenLike(segment) || apiVersion.MatchString(segment) {
			continue
		}
		// Counted from the end, since the target may have another prefix.
		o := offer{name: "id", owner: in.owner, value: segment, fresh: in.fresh}
		o.read = capture(`([^/?#]+)` + strings.Repeat(`/[^/?#]*`, len(segments)-1-i) + `(?:[?#]|$)`)
		if i > 0 && plainWord.MatchString(segments[i-1]) {
			o.owner = segments[i-1]
		}
		in.escaped(o)
	}
	for parameter := range strings.SplitSeq(u.RawQuery, "&") {
		if name, value, _ := strings.Cut(parameter, "="); stable(name) {
			in.escaped(offer{name: name, owner: in.owner, value: value, read: capture(`[?&]` + regexp.QuoteMeta(name) + `=([^&#]*)`)})
		}
	}
}

var (
	apiVersion    = regexp.MustCompile(`^v\d$`)
	base64Escapes = []pair{{"%2B", "+"}, {"%2F", "/"}, {"%3D", "="}}
)

// escaped offers a value from a URL or a cookie as it stands, and also with base64's three signs unescaped.
func (in reading) escaped(o offer) {
	in.offer(in.from, o)
	if !strings.Contains(o.value, "%") {
		return
	}
	for _, e := range base64Escapes {
		read := o.read
		o.value = strings.ReplaceAll(o.value, e.name, e.value)
		o.read = func() expr { return expr(fmt.Sprintf("replace(%s, %q, %q)", read(), e.name, e.value)) }
	}
	in.offer(in.from, o)
}

var selectable = regexp.MustCompile(`^[\w.:$\[\]-]+$`)

func (in reading) html(body string) {
	page, err := goquery.NewDocumentFromReader(strings.NewReader(body))
	if err != nil {
		return // nested too deeply for css() as well
	}
	seen := map[string]int{}
	for _, element := range page.Find("input[name], meta[name]").EachIter() {
		tag, name, attribute := goquery.NodeName(element), element.AttrOr("name", ""), "content"
		selector := fmt.Sprintf("%s[name='%s']", tag, name)
		seen[selector]++
		if tag == "input" {
			attribute = "value"
		}
		if selectable.MatchString(name) && (tag == "meta" || strings.EqualFold(element.AttrOr("type", ""), "hidden")) {
			value := element.AttrOr(attribute, "")
			in.offer(in.from, offer{
				name: name, owner: in.owner, value: value, read: css(selector, attribute, seen[selector]-1),
				hidden: tag == "input" && strings.ContainsAny(value, "0123456789"),
			})
		}
	}
	for i, form := range page.Find("form[action]").EachIter() {
		in.link(form.AttrOr("action", ""), css("form[action]", "action", i))
	}
}

func css(selector, attribute string, index int) func() expr {
	return func() expr {
		arguments := fmt.Sprintf("(result.body, %s, %q)", text(selector).source(), attribute)
		if index == 0 {
			return expr("css" + arguments)
		}
		return expr(fmt.Sprintf("css_all%s[%d]", arguments, index))
	}
}
