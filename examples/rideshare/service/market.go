package main

import (
	"crypto/rand"
	"net/http"
	"time"
)

const (
	password    = "demo"
	maxIDBytes  = 128
	maxAccounts = 200_000
	// An account that has been silent this long is forgotten, with its ride.
	accountLife = 10 * time.Minute
)

// refusal is a request that the market turns down, with the HTTP status that says why.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

var (
	errBadLogin    = &refusal{http.StatusUnauthorized, "wrong id or password"}
	errBadToken    = &refusal{http.StatusUnauthorized, "log in first"}
	errFull        = &refusal{http.StatusServiceUnavailable, "too many accounts"}
	errBadPlace    = &refusal{http.StatusBadRequest, "lat and lon must be degrees"}
	errNoQuote     = &refusal{http.StatusNotFound, "that is not your latest quote"}
	errNoProduct   = &refusal{http.StatusBadRequest, "no such product"}
	errNoRide      = &refusal{http.StatusNotFound, "no such ride"}
	errBusy        = &refusal{http.StatusConflict, "you already have a ride"}
	errNotYours    = &refusal{http.StatusConflict, "that ride is over, or is not yours"}
	errNotThere    = &refusal{http.StatusConflict, "the ride has not arrived"}
	errBanned      = &refusal{http.StatusForbidden, "this account is banned"}
	errCard        = &refusal{http.StatusPaymentRequired, "your card has expired"}
	errNotApproved = &refusal{http.StatusForbidden, "you are not approved to drive in " + homeRegion}
	errNoRegion    = &refusal{http.StatusNotFound, "no such region"}
)

// account is one user. It is a driver for as long as it reports a location.
type account struct {
	profile
	// A standing account is never forgotten.
	standing, banned bool

	id, token string
	seen      time.Time
	quote     *quote
	ride      *ride

	position point
	located  time.Time
}

// market holds all state. Quotes and rides hang from accounts, so the limit on
// accounts bounds its memory. It is not safe for concurrent use.
type market struct {
	now func() time.Time

	byID, byToken map[string]*account
	drivers       map[*account]struct{}
	waiting       []*ride // without a driver, oldest first

	lastQuote, lastRide int64
	swept               time.Time
}

func newMarket(now func() time.Time) *market {
	return &market{
		now:     now,
		byID:    map[string]*account{},
		byToken: map[string]*account{},
		drivers: map[*account]struct{}{},
	}
}

// login opens an account for any id that it has not seen.
func (m *market) login(id, secret string) (token string, err error) {
	if id == "" || len(id) > maxIDBytes || secret != password {
		return "", errBadLogin
	}
	m.sweep()
	user := m.byID[id]
	if user == nil {
		if len(m.byID) >= maxAccounts {
			return "", errFull
		}
		user = m.open(id)
	}
	if user.banned {
		return "", errBanned
	}
	user.seen = m.now()
	return user.token, nil
}

// open adds an account in good order.
func (m *market) open(id string) *account {
	user := &account{id: id, token: rand.Text(), profile: profile{CardRidesLeft: cardRides, Regions: []string{homeRegion}}}
	m.byID[id], m.byToken[user.token] = user, user
	return user
}

func (m *market) authenticate(token string) (*account, error) {
	user := m.byToken[token]
	if user == nil {
		return nil, errBadToken
	}
	user.seen = m.now()
	return user, nil
}

// sweep forgets silent accounts, at most once a minute.
func (m *market) sweep() {
	now := m.now()
	if now.Sub(m.swept) < time.Minute {
		return
	}
	m.swept = now
	for _, user := range m.byID {
		if user.standing || now.Sub(user.seen) < accountLife {
			continue
		}
		m.goOffline(user)
		if user.ride != nil {
			m.end(user.ride, cancelled)
		}
		delete(m.byID, user.id)
		delete(m.byToken, user.token)
	}
}
