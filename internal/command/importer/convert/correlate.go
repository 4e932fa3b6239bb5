package convert

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// responseValue is a value in a reply that a later request may send back.
type responseValue struct {
	from *importer.Request
	// name is its own, such as "order_id", and noun what it is the id of.
	name, noun string
	kind       ast.Kind
	// extract takes it from the result.
	extract ast.Expr
	// stateNumber is its index in the draft's state, plus one, once a request has used it.
	stateNumber int
}

// correlator knows where each value first came from. A long one is recognised anywhere.
// A short one is equal to others by chance, so it must be used as what it was given as.
type correlator struct {
	long   map[string]*responseValue
	finder secrets.Finder
	short  map[httpmsg.Pair]*responseValue
	// sent holds what requests have sent as it was recorded, so that a reply's echo of it is no handout.
	sent map[httpmsg.Pair]bool
}

func newCorrelator() correlator {
	return correlator{long: map[string]*responseValue{}, short: map[httpmsg.Pair]*responseValue{}, sent: map[httpmsg.Pair]bool{}}
}

// anyID is the role of a short id that needs no noun to be recognised.
const anyID = "*"

// minUniqueIDLength is the length from which an id is seldom equal to another by chance.
const minUniqueIDLength = 4

// echoedName matches the names of values that a server gives out in order to get them back.
var echoedName = regexp.MustCompile(`(^|_)(cursor|nonce|etag|version|revision|rev|token|key|state|ticket|handle)$`)

// roles are the ways in which a short value in this spot may have been handed out, best first.
func rolesAt(at secrets.Position, s string, secret bool) []string {
	_, isID := ident.IDNoun(at.Name)
	roles := []string{"of " + at.Noun}
	if !at.InPath {
		roles = append(roles, "named "+at.Name)
	}
	if secret {
		roles = append(roles, "secret")
	}
	// A path names things loosely, but a field named product_id does not hold the id of an order.
	if at.InPath || isID && (at.Noun == "" || len(s) >= minUniqueIDLength) {
		roles = append(roles, anyID)
	}
	return roles
}

// find returns the handout that s is, or nil.
func (l *correlator) find(at secrets.Position, s string, secret bool) *responseValue {
	if h := l.long[s]; h != nil {
		return h
	}
	for _, role := range rolesAt(at, s, secret) {
		if h := l.short[httpmsg.Pair{role, s}]; h != nil {
			return h
		}
	}
	return nil
}

// findOrMarkSent returns the handout that s is, or else remembers that s was sent.
func (l *correlator) findOrMarkSent(at secrets.Position, s string, secret bool) *responseValue {
	if h := l.find(at, s, secret); h != nil {
		return h
	}
	for _, role := range append(rolesAt(at, s, secret), "") {
		l.sent[httpmsg.Pair{role, s}] = true
	}
	return nil
}

func (l *correlator) kindOf(s string) ast.Kind {
	if h := l.long[s]; h != nil {
		return h.kind
	}
	return ast.StringKind
}

// candidate is a value in a reply, which is a handout if it has the look or the name of one.
type candidate struct {
	value string
	// name is the value's own; owner is that of what it stands in, such as "orders".
	name, owner string
	kind        ast.Kind
	// created says that the reply is about something that its request made.
	created bool
	// echoOnly says that the value is there only to be sent back.
	echoOnly bool
	extract  func() ast.Expr
}

// maxValueBytes bounds a value's length. A form's view state can be that long.
const maxValueBytes = 1 << 20

// addCandidate keeps the first source of a value, which is where it was made.
func (c *Converter) addCandidate(from *importer.Request, o candidate) {
	if o.value == "" || len(o.value) > maxValueBytes || !c.mayBeSent(o.value) {
		return
	}
	l, name := &c.correlator, ident.Snake(o.name)
	noun, isID := ident.IDNoun(name)
	if isID && noun == "" {
		noun = ident.Singular(o.owner)
		name = strings.TrimPrefix(noun+"_"+name, "_")
	}
	var made *responseValue
	handOut := func() *responseValue {
		if made == nil {
			made = &responseValue{from: from, name: name, noun: noun, kind: o.kind, extract: o.extract()}
		}
		return made
	}
	if secrets.LooksLikeToken(o.value) || len(o.value) >= secrets.MinTokenLength && secrets.IsCredentialName(o.name) {
		if l.long[o.value] == nil && !l.sent[httpmsg.Pair{"", o.value}] {
			l.long[o.value] = handOut()
			l.finder.Add(o.value, o.value)
			l.finder.Add(url.QueryEscape(o.value), o.value)
		}
		return
	}
	for _, role := range o.roles(name, noun, isID) {
		if key := (httpmsg.Pair{role, o.value}); l.short[key] == nil && !l.sent[key] {
			l.short[key] = handOut()
		}
	}
}

func (o candidate) roles(name, noun string, isID bool) (roles []string) {
	if isID && noun != "" {
		roles = append(roles, "of "+noun)
	}
	if isID || o.echoOnly || echoedName.MatchString(name) {
		roles = append(roles, "named "+name)
	}
	if secrets.IsCredentialName(name) {
		roles = append(roles, "secret")
	}
	if isID && strings.HasSuffix(name, "id") && (o.created || len(o.value) >= minUniqueIDLength) {
		roles = append(roles, anyID)
	}
	return roles
}

// mayBeSent spares the ledger the bulk of the replies, which no request has a word of.
func (c *Converter) mayBeSent(s string) bool {
	found := false
	for word := range strings.FieldsFuncSeq(s, ident.IsSeparator) {
		if found = c.words[word]; !found {
			break
		}
	}
	return found
}

// stateFor has the handout's action keep it, and returns the state that holds it.
func (c *Converter) stateFor(h *responseValue, secret bool) ast.Expr {
	if h.stateNumber == 0 {
		name := c.UniqueName("state", cmp.Or(strings.TrimPrefix(h.name, "x_"), "value"))
		c.State = append(c.State, importer.StateField{name, secrets.IsCredentialName(h.name)})
		h.stateNumber, h.from.Set = len(c.State), append(h.from.Set, ast.Field{name, h.extract})
	}
	s := &c.State[h.stateNumber-1]
	s.Sensitive, c.DependsOn = s.Sensitive || secret, append(c.DependsOn, h.from)
	return ast.Expr("state." + s.Name)
}

func (c *Converter) stateSpans(s string) (spans []span) {
	for m := range c.correlator.finder.All(s) {
		spans = append(spans, span{m.From, m.To, func() ast.Value {
			state := c.stateFor(c.correlator.long[m.Key], false)
			if s[m.From:m.To] != m.Key {
				return ast.URLEncode(state)
			}
			return state
		}})
	}
	return spans
}
