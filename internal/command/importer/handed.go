package importer

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
)

// handout is a value in a reply that a later request may send back.
type handout struct {
	from *request
	// name is its own, such as "order_id", and noun what it is the id of.
	name, noun string
	kind       jsonKind
	// read takes it from the result.
	read expr
	// state is its index in the draft's state, plus one, once a request has used it.
	state int
}

// ledger knows where each value first came from. A long one is recognised anywhere.
// A short one is equal to others by chance, so it must be used as what it was given as.
type ledger struct {
	long   map[string]*handout
	inside finder
	short  map[pair]*handout
	// sent holds what requests have sent as it was recorded, so that a reply's echo of it is no handout.
	sent map[pair]bool
}

func newLedger() ledger {
	return ledger{long: map[string]*handout{}, short: map[pair]*handout{}, sent: map[pair]bool{}}
}

// anyID is the role of a short id that needs no noun to be recognised.
const anyID = "*"

// minLoneID is the length from which an id is seldom equal to another by chance.
const minLoneID = 4

var (
	idName    = regexp.MustCompile(`^(?:(.*)_)?(?:ids?|uuid|guid|number|no|ref|code|slug|sku)$`)
	cargoName = regexp.MustCompile(`(^|_)(cursor|nonce|etag|version|revision|rev|token|key|state|ticket|handle)$`)
)

// idNoun returns "order" for "order_id", and whether the name is an id's.
func idNoun(name string) (string, bool) {
	if m := idName.FindStringSubmatch(name); m != nil {
		return singular(m[1]), true
	}
	return singular(name), false
}

// singular is the last word of a name, spelled so that a singular and its plural agree.
func singular(name string) string {
	name = snake(name)
	name = name[strings.LastIndexByte(name, '_')+1:]
	if stem, ok := strings.CutSuffix(name, "ies"); ok {
		return stem + "y"
	} else if strings.HasSuffix(name, "sses") || strings.HasSuffix(name, "xes") || strings.HasSuffix(name, "ches") {
		return name[:len(name)-2]
	} else if strings.HasSuffix(name, "ss") {
		return name
	}
	return strings.TrimSuffix(name, "s")
}

// tokenLike says whether s looks made by a machine: it has a digit, or capitals strewn among small letters.
func tokenLike(s string) bool {
	return len(s) >= minToken && !strings.ContainsAny(s, " \t\r\n") &&
		(strings.ContainsAny(s, "0123456789") || len(s) >= 16 && len(snake(s)) >= len(s)+3)
}

// roles are the ways in which a short value in this spot may have been handed out, best first.
func rolesAt(at spot, s string, secret bool) []string {
	_, isID := idNoun(at.name)
	roles := []string{"of " + at.noun}
	if !at.inPath {
		roles = append(roles, "named "+at.name)
	}
	if secret {
		roles = append(roles, "secret")
	}
	// A path names things loosely, but a field named product_id does not hold the id of an order.
	if at.inPath || isID && (at.noun == "" || len(s) >= minLoneID) {
		roles = append(roles, anyID)
	}
	return roles
}

// find returns the handout that s is, or nil.
func (l *ledger) find(at spot, s string, secret bool) *handout {
	if h := l.long[s]; h != nil {
		return h
	}
	for _, role := range rolesAt(at, s, secret) {
		if h := l.short[pair{role, s}]; h != nil {
			return h
		}
	}
	return nil
}

// lookUp returns the handout that s is, or else remembers that s was sent.
func (l *ledger) lookUp(at spot, s string, secret bool) *handout {
	if h := l.find(at, s, secret); h != nil {
		return h
	}
	for _, role := range append(rolesAt(at, s, secret), "") {
		l.sent[pair{role, s}] = true
	}
	return nil
}

func (l *ledger) kindOf(s string) jsonKind {
	if h := l.long[s]; h != nil {
		return h.kind
	}
	return jsonString
}

// offer is a value in a reply, which is a handout if it has the look or the name of one.
type offer struct {
	value string
	// name is the value's own; owner is that of what it stands in, such as "orders".
	name, owner string
	kind        jsonKind
	// fresh says that the reply is about something that its request made.
	fresh bool
	// hidden says that the value is there only to be sent back.
	hidden bool
	read   func() expr
}

// maxHandout bounds a value's length. A form's view state can be that long.
const maxHandout = 1 << 20

// offer keeps the first source of a value, which is where it was made.
func (c *converter) offer(from *request, o offer) {
	if o.value == "" || len(o.value) > maxHandout || !c.mayBeSent(o.value) {
		return
	}
	l, name := &c.handed, snake(o.name)
	noun, isID := idNoun(name)
	if isID && noun == "" {
		noun = singular(o.owner)
		name = strings.TrimPrefix(noun+"_"+name, "_")
	}
	var made *handout
	handOut := func() *handout {
		if made == nil {
			made = &handout{from: from, name: name, noun: noun, kind: o.kind, read: o.read()}
		}
		return made
	}
	if tokenLike(o.value) || len(o.value) >= minToken && isCredential(o.name) {
		if l.long[o.value] == nil && !l.sent[pair{"", o.value}] {
			l.long[o.value] = handOut()
			l.inside.add(o.value, o.value)
			l.inside.add(url.QueryEscape(o.value), o.value)
		}
		return
	}
	for _, role := range o.roles(name, noun, isID) {
		if key := (pair{role, o.value}); l.short[key] == nil && !l.sent[key] {
			l.short[key] = handOut()
		}
	}
}

func (o offer) roles(name, noun string, isID bool) (roles []string) {
	if isID && noun != "" {
		roles = append(roles, "of "+noun)
	}
	if isID || o.hidden || cargoName.MatchString(name) {
		roles = append(roles, "named "+name)
	}
	if isCredential(name) {
		roles = append(roles, "secret")
	}
	if isID && strings.HasSuffix(name, "id") && (o.fresh || len(o.value) >= minLoneID) {
		roles = append(roles, anyID)
	}
	return roles
}

// mayBeSent spares the ledger the bulk of the replies, which no request has a word of.
func (c *converter) mayBeSent(s string) bool {
	found := false
	for word := range strings.FieldsFuncSeq(s, notInWord) {
		if found = c.words[word]; !found {
			break
		}
	}
	return found
}

// stateOf has the handout's action keep it, and returns the state that holds it.
func (c *converter) stateOf(h *handout, secret bool) expr {
	if h.state == 0 {
		name := c.name("state", cmp.Or(strings.TrimPrefix(h.name, "x_"), "value"))
		c.state = append(c.state, stateName{name, isCredential(h.name)})
		h.state, h.from.set = len(c.state), append(h.from.set, field{name, h.read})
	}
	s := &c.state[h.state-1]
	s.sensitive, c.needs = s.sensitive || secret, append(c.needs, h.from)
	return expr("state." + s.name)
}

func (c *converter) handedSpans(s string) (spans []span) {
	for m := range c.handed.inside.all(s) {
		spans = append(spans, span{m.from, m.to, func() value {
			state := c.stateOf(c.handed.long[m.key], false)
			if s[m.from:m.to] != m.key {
				return urlEncoded(state)
			}
			return state
		}})
	}
	return spans
}
