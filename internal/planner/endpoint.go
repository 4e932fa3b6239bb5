package planner

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// Endpoint is a place that load is sent to.
type Endpoint struct {
	// Text is shown, so it must hold no secret.
	Text string `json:"text"`
	// Digest is compared.
	Digest string `json:"digest"`
}

// Endpoints holds where each sender sends. A sender is an action, an action on a route, or a fault's dependency. They
// are nil if unknown, as in what the first release stored, and are then not compared.
type Endpoints map[string][]Endpoint

// webPorts are the default ports of the web's schemes.
var webPorts = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}

// IsWebURL reports whether a URL is of HTTP or WebSocket.
func IsWebURL(u *url.URL) bool { return webPorts[u.Scheme] != "" && u.Host != "" }

// NewEndpoint returns the endpoint of a URL, a host or a host:port. Neither credentials nor a query make a difference.
// A path does, since one gateway may serve /staging and /prod. A URL never equals a bare host, since a provider may
// list as allowed the host of its URL.
func NewEndpoint(address, text string) Endpoint {
	key := strings.ToLower(address[strings.LastIndex(address, "@")+1:])
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Host == "":
	case IsWebURL(u):
		key = "//" + strings.ToLower(u.Hostname()) + " " + cmp.Or(u.Port(), webPorts[u.Scheme]) +
			strings.TrimRight(u.Path, "/")
	default:
		key = u.Scheme + "://" + strings.ToLower(u.Host) + u.Path
	}
	sum := sha256.Sum256([]byte(key))
	return Endpoint{Text: text, Digest: fmt.Sprintf("%x", sum[:12])}
}

func (e Endpoints) all() []Endpoint {
	return slices.Concat(slices.Collect(maps.Values(e))...)
}

// endpointChange is how the endpoints of some load differ.
type endpointChange struct{ lost, gained []Endpoint }

// moves reports whether load that went to one place goes to another. Otherwise it only starts or stops going somewhere.
func (c endpointChange) moves() bool { return len(c.lost) > 0 && len(c.gained) > 0 }

func (c *endpointChange) addIfMoves(other endpointChange) {
	if other.moves() {
		c.lost, c.gained = append(c.lost, other.lost...), append(c.gained, other.gained...)
	}
}

// MovesLoad reports whether exchanging one list of addresses for another sends load from one place to another.
func MovesLoad(old, next []string) bool {
	var lists [2][]Endpoint
	for i, addresses := range [][]string{old, next} {
		for _, address := range addresses {
			lists[i] = append(lists[i], NewEndpoint(address, ""))
		}
	}
	return compareLists(lists[0], lists[1]).moves()
}

func compareLists(old, next []Endpoint) endpointChange {
	return endpointChange{lost: withoutEndpoints(old, next), gained: withoutEndpoints(next, old)}
}

func withoutEndpoints(list, removed []Endpoint) []Endpoint {
	isRemoved := map[string]bool{}
	for _, e := range removed {
		isRemoved[e.Digest] = true
	}
	return slices.DeleteFunc(slices.Clone(list), func(e Endpoint) bool { return isRemoved[e.Digest] })
}

// compareEndpoints compares each sender, which finds one that moves to where another sends already. It also compares
// all senders together, which finds one that moves under a new name.
func compareEndpoints(old, next Endpoints) (c endpointChange) {
	if old == nil || next == nil {
		return c
	}
	for sender, endpoints := range next {
		c.addIfMoves(compareLists(old[sender], endpoints))
	}
	together := compareLists(old.all(), next.all())
	if !c.moves() {
		return together
	}
	return endpointChange{append(c.lost, together.lost...), append(c.gained, together.gained...)}
}

// endpointTexts returns the sorted texts of some endpoints. It leaves out a bare host that is also there as a URL.
func endpointTexts(endpoints []Endpoint) []string {
	texts, hasURL := []string{}, map[string]bool{}
	for _, e := range endpoints {
		texts = append(texts, e.Text)
		if _, host, isURL := strings.Cut(e.Text, "://"); isURL {
			hasURL[host] = true
		}
	}
	slices.Sort(texts)
	return slices.DeleteFunc(slices.Compact(texts), func(text string) bool { return hasURL[text] })
}

// lines returns the line of a plan for a change that moves load, and nothing for any other.
func (c endpointChange) lines(name, note string) []line {
	if !c.moves() {
		return nil
	}
	from, to := strings.Join(endpointTexts(c.lost), ", "), strings.Join(endpointTexts(c.gained), ", ")
	return []line{{action: Update, name: name, oldValue: from, value: to, note: note}}
}
