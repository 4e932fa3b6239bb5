package convert

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/PuerkitoBio/goquery"
	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// responseScanner offers the values in the reply to one request.
type responseScanner struct {
	*Converter
	from *importer.Request
	// owner is what the request was about, such as "orders".
	owner   string
	created bool
}

// ScanResponses takes in the replies to a request: those of its redirects, then the last.
// The order of the sources is one of preference.
func (c *Converter) ScanResponses(r *importer.Request, chain []Recorded) {
	first, last := chain[0], chain[len(chain)-1]
	in := responseScanner{Converter: c, from: r, created: first.Method != "GET"}
	for segment := range strings.SplitSeq(first.URL.Path, "/") {
		if plainWord.MatchString(segment) {
			in.owner = segment
		}
	}
	in.scanBody(last.Response)
	in.scanHeaders(last.Response.Headers)
	if len(chain) > 1 {
		in.scanLink(last.URL.String(), func() ast.Expr { return "result.url" })
	}
	for _, hop := range chain {
		for _, cookie := range hop.Response.Cookies {
			c.cookieSetters[cookie.Name] = r
			in.addEscaped(candidate{name: cookie.Name, value: cookie.Value, extract: func() ast.Expr { return ast.Attribute("result.cookies", cookie.Name) }})
		}
	}
}

func (in responseScanner) scanBody(r Response) {
	switch body := strings.TrimPrefix(r.Body, "\uFEFF"); {
	case ast.IsJSON(body):
		in.scanJSON(gjson.Parse(body), []gjson.Result{}, "", in.owner)
	case strings.Contains(r.ContentType, "html"):
		in.scanHTML(body)
	case secrets.LooksLikeToken(strings.TrimSpace(body)):
		in.addCandidate(in.from, candidate{name: in.owner, value: strings.TrimSpace(body), extract: func() ast.Expr { return "trimspace(result.body)" }})
	}
}

// scanJSON offers an object's own values before those of what it holds.
func (in responseScanner) scanJSON(v gjson.Result, path []gjson.Result, name, owner string) {
	if v.Type != gjson.JSON {
		in.scanJSONScalar(v, path, name, owner)
		return
	}
	if name != "" && !slices.Contains([]string{"data", "result", "results", "items", "content", "value"}, name) {
		owner = name
	}
	for _, nested := range []bool{false, true} {
		for key, item := range v.ForEach {
			if (item.Type == gjson.JSON) != nested || len(path) == ast.MaxDepth {
				continue
			}
			if key.Type == gjson.String {
				name = key.Str
			}
			in.scanJSON(item, append(path, key), name, owner)
		}
	}
}

func (in responseScanner) scanJSONScalar(v gjson.Result, path []gjson.Result, name, owner string) {
	read := func() ast.Expr {
		e := ast.Expr("result.json")
		for _, key := range path {
			if key.Type == gjson.String {
				e = ast.Attribute(e, key.Str)
			} else {
				e += ast.Expr(fmt.Sprintf("[%d]", key.Int()))
			}
		}
		return e
	}
	o := candidate{name: name, owner: owner, created: in.created && len(path) <= 2, extract: read}
	if o.value, o.kind = v.Str, ast.StringKind; v.Type == gjson.Number {
		o.value, o.kind = v.Raw, ast.NumberKind
	}
	if in.addCandidate(in.from, o); name == "next" || name == "href" || name == "location" || strings.HasSuffix(ident.Snake(name), "url") {
		in.scanLink(v.Str, read)
	}
}

// metadataHeaders describe the reply, and hand nothing over.
var metadataHeaders = regexp.MustCompile(`^(:|content-(type|length|encoding|language|security)|access-control-|(date|expires|last-modified|server|set-cookie|cache-control|vary|via|age|alt-svc)$)`)

func (in responseScanner) scanHeaders(headers []httpmsg.Pair) {
	for _, h := range headers {
		name := strings.ToLower(h.Name)
		read := func() ast.Expr { return ast.Attribute("result.headers", name) }
		switch token, isBearer := strings.CutPrefix(h.Value, "Bearer "); {
		case metadataHeaders.MatchString(name):
		case strings.HasSuffix(name, "location"):
			in.scanLink(h.Value, read)
		case isBearer:
			in.addCandidate(in.from, candidate{name: "token", value: token, extract: func() ast.Expr { return "trimprefix(" + read() + `, "Bearer ")` }})
		case name == "etag":
			in.addCandidate(in.from, candidate{name: "if_match", value: h.Value, echoOnly: true, extract: read})
		default:
			in.addCandidate(in.from, candidate{name: name, owner: in.owner, value: h.Value, created: in.created, extract: read})
		}
	}
}

// scanLink offers the ids in a URL's path, and the values in its query.
func (in responseScanner) scanLink(link string, read func() ast.Expr) {
	u, err := url.Parse(link)
	if err != nil {
		return
	}
	capture := func(pattern string) func() ast.Expr {
		return func() ast.Expr { return "regex(" + ast.Expr(ast.Text(pattern).HCL()) + ", " + read() + ")[0]" }
	}
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments[:min(len(segments), ast.MaxDepth)] {
		if !strings.ContainsAny(segment, "0123456789") && !secrets.LooksLikeToken(segment) || apiVersion.MatchString(segment) {
			continue
		}
		// Counted from the end, since the target may have another prefix.
		o := candidate{name: "id", owner: in.owner, value: segment, created: in.created}
		o.extract = capture(`([^/?#]+)` + strings.Repeat(`/[^/?#]*`, len(segments)-1-i) + `(?:[?#]|$)`)
		if i > 0 && plainWord.MatchString(segments[i-1]) {
			o.owner = segments[i-1]
		}
		in.addEscaped(o)
	}
	for parameter := range strings.SplitSeq(u.RawQuery, "&") {
		if name, value, _ := strings.Cut(parameter, "="); ast.IsNormalized(name) {
			in.addEscaped(candidate{name: name, owner: in.owner, value: value, extract: capture(`[?&]` + regexp.QuoteMeta(name) + `=([^&#]*)`)})
		}
	}
}

var (
	apiVersion    = regexp.MustCompile(`^v\d$`)
	base64Escapes = []httpmsg.Pair{{"%2B", "+"}, {"%2F", "/"}, {"%3D", "="}}
)

// addEscaped offers a value from a URL or a cookie as it stands, and also with base64's three signs unescaped.
func (in responseScanner) addEscaped(o candidate) {
	in.addCandidate(in.from, o)
	if !strings.Contains(o.value, "%") {
		return
	}
	for _, e := range base64Escapes {
		read := o.extract
		o.value = strings.ReplaceAll(o.value, e.Name, e.Value)
		o.extract = func() ast.Expr { return ast.Expr(fmt.Sprintf("replace(%s, %q, %q)", read(), e.Name, e.Value)) }
	}
	in.addCandidate(in.from, o)
}

var selectorSafeName = regexp.MustCompile(`^[\w.:$\[\]-]+$`)

func (in responseScanner) scanHTML(body string) {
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
		if selectorSafeName.MatchString(name) && (tag == "meta" || strings.EqualFold(element.AttrOr("type", ""), "hidden")) {
			value := element.AttrOr(attribute, "")
			in.addCandidate(in.from, candidate{
				name: name, owner: in.owner, value: value, extract: cssExtractor(selector, attribute, seen[selector]-1),
				echoOnly: tag == "input" && strings.ContainsAny(value, "0123456789"),
			})
		}
	}
	for i, form := range page.Find("form[action]").EachIter() {
		in.scanLink(form.AttrOr("action", ""), cssExtractor("form[action]", "action", i))
	}
}

func cssExtractor(selector, attribute string, index int) func() ast.Expr {
	return func() ast.Expr {
		arguments := fmt.Sprintf("(result.body, %s, %q)", ast.Text(selector).HCL(), attribute)
		if index == 0 {
			return ast.Expr("css" + arguments)
		}
		return ast.Expr(fmt.Sprintf("css_all%s[%d]", arguments, index))
	}
}
