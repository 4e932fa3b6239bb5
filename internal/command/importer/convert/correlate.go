package convert

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/PuerkitoBio/goquery"
	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// responseValue is a value in a response that a later request may send back, such as an id or a token.
type responseValue struct {
	from *importer.Request
	// name is a name for its state, such as "order_id", and noun is what it identifies, such as "order".
	name, noun  string
	kind        ast.Kind
	extract     ast.Expr // reads the value from the action's result
	stateNumber int      // its index in Draft.State plus one, or 0 until a request uses it
}

// correlator matches the values in requests to the responses that they first came from. A long value matches anywhere.
// A short value may be equal by chance, so it only matches in the role (see roleValue) that it had in the response.
type correlator struct {
	longValues  map[string]*responseValue
	finder      secrets.Finder
	shortValues map[roleValue]*responseValue
	// sentConstants are values that requests sent as constants. A response that echoes such a value is not its source.
	sentConstants map[roleValue]bool
}

// roleValue is a short value with the role in which it was seen, such as "of order" or "named cursor".
type roleValue struct{ role, value string }

func newCorrelator() correlator {
	return correlator{
		longValues: map[string]*responseValue{}, shortValues: map[roleValue]*responseValue{},
		sentConstants: map[roleValue]bool{},
	}
}

// anyID is the role of a short id that matches regardless of its noun.
const anyID = "*"

// minUniqueIDLength is the length from which two ids are seldom equal by chance.
const minUniqueIDLength = 4

// echoedName matches the names of values that a server gives out in order to get them back.
var echoedName = regexp.MustCompile(`(^|_)(cursor|nonce|etag|version|revision|rev|token|key|state|ticket|handle)$`)

// rolesAt returns the roles in which a short value at this position may match, best first.
func rolesAt(at secrets.Position, s string, secret bool) []string {
	_, isID := ident.IDNoun(at.SnakeName)
	roles := []string{"of " + at.IDNoun}
	if !at.InPath {
		roles = append(roles, "named "+at.SnakeName)
	}
	if secret {
		roles = append(roles, "secret")
	}
	// A path segment may be an id of any kind, but a field named product_id does not hold the id of an order.
	if at.InPath || isID && (at.IDNoun == "" || len(s) >= minUniqueIDLength) {
		roles = append(roles, anyID)
	}
	return roles
}

// find returns the response value that s matches, or nil.
func (c *correlator) find(at secrets.Position, s string, secret bool) *responseValue {
	if source := c.longValues[s]; source != nil {
		return source
	}
	for _, role := range rolesAt(at, s, secret) {
		if source := c.shortValues[roleValue{role, s}]; source != nil {
			return source
		}
	}
	return nil
}

// findOrMarkSent is find, but records that s was sent as a constant if nothing matches.
func (c *correlator) findOrMarkSent(at secrets.Position, s string, secret bool) *responseValue {
	if source := c.find(at, s, secret); source != nil {
		return source
	}
	for _, role := range append(rolesAt(at, s, secret), "") {
		c.sentConstants[roleValue{role, s}] = true
	}
	return nil
}

func (c *correlator) kindOf(s string) ast.Kind {
	if source := c.longValues[s]; source != nil {
		return source.kind
	}
	return ast.StringKind
}

// candidate is any value in a response. It becomes a responseValue if it looks or is named like an id or a token.
type candidate struct {
	value string
	// name is the value's field name, and resource is the name of what contains it, such as "orders".
	name, resource string
	kind           ast.Kind
	created        bool // the response describes something that its request created
	echoOnly       bool // the value exists only to be sent back, like a hidden form field
	extract        func() ast.Expr
}

// maxValueBytes limits the length of a response value. The hidden view state of an ASP.NET form can be this long.
const maxValueBytes = 1 << 20

func (cand candidate) roles(name, noun string, isID bool) (roles []string) {
	if isID && noun != "" {
		roles = append(roles, "of "+noun)
	}
	if isID || cand.echoOnly || echoedName.MatchString(name) {
		roles = append(roles, "named "+name)
	}
	if secrets.IsCredentialName(name) {
		roles = append(roles, "secret")
	}
	if isID && strings.HasSuffix(name, "id") && (cand.created || len(cand.value) >= minUniqueIDLength) {
		roles = append(roles, anyID)
	}
	return roles
}

// mayOccurInRequest reports whether every word of s occurs in some request. This filters out most response values.
func (c *Converter) mayOccurInRequest(s string) (hasWords bool) {
	for word := range strings.FieldsFuncSeq(s, ident.IsSeparator) {
		if !c.sentWords[word] {
			return false
		}
		hasWords = true
	}
	return hasWords
}

// stateFor returns the client state for a response value. On first use, it makes the responding action set that state.
func (c *Converter) stateFor(source *responseValue, secret bool) ast.Expr {
	if source.stateNumber == 0 {
		name := c.UniqueName("state", cmp.Or(strings.TrimPrefix(source.name, "x_"), "value"))
		c.State = append(c.State, importer.StateField{Name: name, Sensitive: secrets.IsCredentialName(source.name)})
		source.stateNumber = len(c.State)
		source.from.Set.Add(name, source.extract)
	}
	s := &c.State[source.stateNumber-1]
	s.Sensitive = s.Sensitive || secret
	c.DependsOn = append(c.DependsOn, source.from)
	return ast.Expr("state." + s.Name)
}

// stateSpans finds the long response values inside s.
func (c *Converter) stateSpans(s string) []span {
	return matchSpans(&c.correlator.finder, s, func(key string) ast.Value {
		return c.stateFor(c.correlator.longValues[key], false)
	})
}

// responseScanner collects the candidates in the response to one request.
type responseScanner struct {
	*Converter
	from     *importer.Request
	resource string // what the request was about, such as "orders"
	created  bool
}

// ScanResponses records the values that later requests may take from r's responses. chain holds the request and the
// redirects that followed it. The body is preferred as a source, then headers, the URL and cookies.
func (c *Converter) ScanResponses(r *importer.Request, chain []Recorded) {
	first, last := chain[0], chain[len(chain)-1]
	scanner := responseScanner{Converter: c, from: r, created: first.Method != "GET"}
	for segment := range strings.SplitSeq(first.URL.Path, "/") {
		if plainWord.MatchString(segment) {
			scanner.resource = segment
		}
	}
	scanner.scanBody(last.Response)
	scanner.scanHeaders(last.Response.Headers)
	if len(chain) > 1 {
		scanner.scanLink(last.URL.String(), func() ast.Expr { return "result.url" })
	}
	for _, hop := range chain {
		for _, cookie := range hop.Response.Cookies {
			c.cookieSetters[cookie.Name] = r
			extract := func() ast.Expr { return ast.Attribute("result.cookies", cookie.Name) }
			scanner.addEscaped(candidate{name: cookie.Name, value: cookie.Value, extract: extract})
		}
	}
}

// add records a value from the response, unless an earlier response had it.
func (s responseScanner) add(cand candidate) {
	if cand.value == "" || len(cand.value) > maxValueBytes || !s.mayOccurInRequest(cand.value) {
		return
	}
	known, name := &s.correlator, ident.Snake(cand.name)
	noun, isID := ident.IDNoun(name)
	if isID && noun == "" {
		noun = ident.Singular(cand.resource)
		name = strings.TrimPrefix(noun+"_"+name, "_")
	}
	create := sync.OnceValue(func() *responseValue {
		return &responseValue{from: s.from, name: name, noun: noun, kind: cand.kind, extract: cand.extract()}
	})
	isLongCredential := len(cand.value) >= secrets.MinTokenLength && secrets.IsCredentialName(cand.name)
	if secrets.LooksLikeToken(cand.value) || isLongCredential {
		if known.longValues[cand.value] == nil && !known.sentConstants[roleValue{"", cand.value}] {
			known.longValues[cand.value] = create()
			known.finder.Add(cand.value, cand.value)
			known.finder.Add(url.QueryEscape(cand.value), cand.value)
		}
		return
	}
	for _, role := range cand.roles(name, noun, isID) {
		if key := (roleValue{role, cand.value}); known.shortValues[key] == nil && !known.sentConstants[key] {
			known.shortValues[key] = create()
		}
	}
}

func (s responseScanner) scanBody(r Response) {
	switch body := strings.TrimPrefix(r.Body, "\uFEFF"); {
	case ast.IsJSON(body):
		s.scanJSON(gjson.Parse(body), []gjson.Result{}, "", s.resource)
	case strings.Contains(r.ContentType, "html"):
		s.scanHTML(body)
	case secrets.LooksLikeToken(strings.TrimSpace(body)):
		extract := func() ast.Expr { return "trimspace(result.body)" }
		s.add(candidate{name: s.resource, value: strings.TrimSpace(body), extract: extract})
	}
}

// scanJSON visits an object's own scalars before those of nested values.
func (s responseScanner) scanJSON(v gjson.Result, path []gjson.Result, name, owner string) {
	if v.Type != gjson.JSON {
		s.scanJSONScalar(v, path, name, owner)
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
			s.scanJSON(item, append(path, key), name, owner)
		}
	}
}

func (s responseScanner) scanJSONScalar(v gjson.Result, path []gjson.Result, name, owner string) {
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
	cand := candidate{name: name, resource: owner, created: s.created && len(path) <= 2, extract: read}
	cand.value, cand.kind = v.Str, ast.StringKind
	if v.Type == gjson.Number {
		cand.value, cand.kind = v.Raw, ast.NumberKind
	}
	s.add(cand)
	if name == "next" || name == "href" || name == "location" || strings.HasSuffix(ident.Snake(name), "url") {
		s.scanLink(v.Str, read)
	}
}

// metadataHeaders matches the headers that only describe the response, and are never sent back.
var metadataHeaders = regexp.MustCompile(`^(:|content-(type|length|encoding|language|security)|access-control-|` +
	`(date|expires|last-modified|server|set-cookie|cache-control|vary|via|age|alt-svc)$)`)

func (s responseScanner) scanHeaders(headers []httpmsg.Pair) {
	for _, h := range headers {
		name := strings.ToLower(h.Name)
		read := func() ast.Expr { return ast.Attribute("result.headers", name) }
		switch token, isBearer := strings.CutPrefix(h.Value, "Bearer "); {
		case metadataHeaders.MatchString(name):
		case strings.HasSuffix(name, "location"):
			s.scanLink(h.Value, read)
		case isBearer:
			extract := func() ast.Expr { return "trimprefix(" + read() + `, "Bearer ")` }
			s.add(candidate{name: "token", value: token, extract: extract})
		case name == "etag":
			s.add(candidate{name: "if_match", value: h.Value, echoOnly: true, extract: read})
		default:
			s.add(candidate{name: name, resource: s.resource, value: h.Value, created: s.created, extract: read})
		}
	}
}

// scanLink adds the ids in a URL's path, and the values in its query.
func (s responseScanner) scanLink(link string, read func() ast.Expr) {
	u, err := url.Parse(link)
	if err != nil {
		return
	}
	capture := func(pattern string) func() ast.Expr {
		return func() ast.Expr { return "regex(" + ast.Expr(ast.Text(pattern).HCL()) + ", " + read() + ")[0]" }
	}
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments[:min(len(segments), ast.MaxDepth)] {
		mayBeID := strings.ContainsAny(segment, "0123456789") || secrets.LooksLikeToken(segment)
		if !mayBeID || apiVersion.MatchString(segment) {
			continue
		}
		// The pattern counts segments from the end, since the target may have a different path prefix.
		cand := candidate{name: "id", resource: s.resource, value: segment, created: s.created}
		cand.extract = capture(`([^/?#]+)` + strings.Repeat(`/[^/?#]*`, len(segments)-1-i) + `(?:[?#]|$)`)
		if i > 0 && plainWord.MatchString(segments[i-1]) {
			cand.resource = segments[i-1]
		}
		s.addEscaped(cand)
	}
	for parameter := range strings.SplitSeq(u.RawQuery, "&") {
		if name, value, _ := strings.Cut(parameter, "="); ast.IsNormalized(name) {
			extract := capture(`[?&]` + regexp.QuoteMeta(name) + `=([^&#]*)`)
			s.addEscaped(candidate{name: name, resource: s.resource, value: value, extract: extract})
		}
	}
}

var (
	apiVersion    = regexp.MustCompile(`^v\d$`)
	base64Escapes = []struct{ escape, char string }{{"%2B", "+"}, {"%2F", "/"}, {"%3D", "="}}
)

// addEscaped adds a value from a URL or a cookie as it is, and also with "+", "/" and "=" unescaped.
func (s responseScanner) addEscaped(cand candidate) {
	s.add(cand)
	if !strings.Contains(cand.value, "%") {
		return
	}
	for _, e := range base64Escapes {
		read := cand.extract
		cand.value = strings.ReplaceAll(cand.value, e.escape, e.char)
		cand.extract = func() ast.Expr { return ast.Expr(fmt.Sprintf("replace(%s, %q, %q)", read(), e.escape, e.char)) }
	}
	s.add(cand)
}

var selectorSafeName = regexp.MustCompile(`^[\w.:$\[\]-]+$`)

func (s responseScanner) scanHTML(body string) {
	page, err := goquery.NewDocumentFromReader(strings.NewReader(body))
	if err != nil {
		return // the page is nested too deeply, so css() could not read it either
	}
	seen := map[string]int{}
	for _, element := range page.Find("input[name], meta[name]").EachIter() {
		tag, name, attribute := goquery.NodeName(element), element.AttrOr("name", ""), "content"
		selector := fmt.Sprintf("%s[name='%s']", tag, name)
		seen[selector]++
		if tag == "input" {
			attribute = "value"
		}
		isHidden := tag == "meta" || strings.EqualFold(element.AttrOr("type", ""), "hidden")
		if selectorSafeName.MatchString(name) && isHidden {
			value := element.AttrOr(attribute, "")
			s.add(candidate{
				name: name, resource: s.resource, value: value, extract: cssExtractor(selector, attribute, seen[selector]-1),
				echoOnly: tag == "input" && strings.ContainsAny(value, "0123456789"),
			})
		}
	}
	for i, form := range page.Find("form[action]").EachIter() {
		s.scanLink(form.AttrOr("action", ""), cssExtractor("form[action]", "action", i))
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
