package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"sync"
	"time"
)

// replacedLinkGrace is how long a link's token can still read figures after it was replaced. A destroy replaces it as
// soon as the runs have ended, and an open page has yet to learn how they ended.
const replacedLinkGrace = 5 * time.Second

// permission is what a token allows. Each level includes the lower ones.
type permission uint8

const (
	allowNone permission = iota
	allowFigures
	allowWatchAndHalt
	allowAll
)

// Tokens are the tokens that a server accepts. The zero value accepts none. It is safe for concurrent use.
type Tokens struct {
	mu                       sync.Mutex
	full, link, replacedLink string
	replacedAt               time.Time
}

// Set replaces the token that allows everything, and that of the dashboard's link. Either may be empty.
func (t *Tokens) Set(full, link string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if link != t.link {
		t.replacedLink, t.replacedAt = t.link, time.Now()
	}
	t.full, t.link = full, link
}

// Link returns the token of the dashboard's link, which can only watch and halt.
func (t *Tokens) Link() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.link
}

func (t *Tokens) permission(token string) permission {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case secretMatches(token, t.full):
		return allowAll
	case secretMatches(token, t.link):
		return allowWatchAndHalt
	case secretMatches(token, t.replacedLink) && time.Since(t.replacedAt) < replacedLinkGrace:
		return allowFigures
	}
	return allowNone
}

// secretMatches compares digests in constant time, so that timing does not reveal the secret's length either.
func secretMatches(given, secret string) bool {
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && secret != ""
}
