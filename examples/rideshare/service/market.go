package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"time"
)

const (
	password    = "demo"
	maxIDBytes  = 128
	maxAccounts = 200_000
	// accountTTL is how long an account may be inactive before it is deleted, along with its ride.
	accountTTL = 10 * time.Minute
)

// apiError is a rejected request's HTTP status and message.
type apiError struct {
	status  int
	message string
}

func (r *apiError) Error() string { return r.message }

var (
	errBadLogin    = &apiError{http.StatusUnauthorized, "wrong id or password"}
	errBadToken    = &apiError{http.StatusUnauthorized, "log in first"}
	errFull        = &apiError{http.StatusServiceUnavailable, "too many accounts"}
	errBadPlace    = &apiError{http.StatusBadRequest, "lat and lon must be degrees"}
	errNoQuote     = &apiError{http.StatusNotFound, "that is not your latest quote"}
	errNoProduct   = &apiError{http.StatusBadRequest, "no such product"}
	errNoRide      = &apiError{http.StatusNotFound, "no such ride"}
	errBusy        = &apiError{http.StatusConflict, "you already have a ride"}
	errNotYours    = &apiError{http.StatusConflict, "that ride is over, or is not yours"}
	errNotThere    = &apiError{http.StatusConflict, "the ride has not arrived"}
	errBanned      = &apiError{http.StatusForbidden, "this account is banned"}
	errCard        = &apiError{http.StatusPaymentRequired, "your card has expired"}
	errNotApproved = &apiError{http.StatusForbidden, "you are not approved to drive in " + homeRegion}
	errNoRegion    = &apiError{http.StatusNotFound, "no such region"}
)

// account is one user. It is a driver for as long as it reports a location.
type account struct {
	profile
	seeded, banned bool // a seeded account comes from seedAccounts, and is never deleted

	id, token string
	lastSeen  time.Time
	quote     *quote
	ride      *ride

	position  point
	locatedAt time.Time
}

// market holds all state. Quotes and rides belong to accounts, so maxAccounts bounds its memory. It is not safe for
// concurrent use.
type market struct {
	now func() time.Time

	byID, byToken map[string]*account
	drivers       map[*account]struct{}
	waiting       []*ride // without a driver, oldest first

	lastQuote, lastRide int64
	lastSweep           time.Time
}

func newMarket(now func() time.Time) *market {
	return &market{
		now:     now,
		byID:    map[string]*account{},
		byToken: map[string]*account{},
		drivers: map[*account]struct{}{},
	}
}

// login returns the account's token. It creates the account if the id is new.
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
		user = m.createAccount(id)
	}
	if user.banned {
		return "", errBanned
	}
	user.lastSeen = m.now()
	return user.token, nil
}

// createAccount adds an account with a valid card and approval for the home region.
func (m *market) createAccount(id string) *account {
	user := &account{id: id, token: rand.Text(), profile: profile{CardRidesLeft: cardRides, Regions: []string{homeRegion}}}
	m.byID[id], m.byToken[user.token] = user, user
	return user
}

func (m *market) authenticate(token string) (*account, error) {
	user := m.byToken[token]
	if user == nil {
		return nil, errBadToken
	}
	user.lastSeen = m.now()
	return user, nil
}

// sweep deletes inactive accounts, at most once a minute.
func (m *market) sweep() {
	now := m.now()
	if now.Sub(m.lastSweep) < time.Minute {
		return
	}
	m.lastSweep = now
	for _, user := range m.byID {
		if user.seeded || now.Sub(user.lastSeen) < accountTTL {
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

const (
	// homeRegion is the only region that this market serves.
	homeRegion = "chicago"
	// cardRides is how many bookings a new card pays for before it expires.
	cardRides = 5

	seededRiders  = 200
	seededDrivers = 100
	bannedRider   = "rider-66"
)

// profile holds what an account needs in order to book or to drive.
type profile struct {
	CardRidesLeft int      `json:"card_rides_left"`
	Regions       []string `json:"regions"`
}

func (m *market) replaceCard(user *account) profile {
	user.CardRidesLeft = cardRides
	return user.profile
}

// approve lets a driver work in a region. It is idempotent.
func (m *market) approve(driver *account, region string) (profile, error) {
	if region != homeRegion {
		return profile{}, errNoRegion
	}
	if !slices.Contains(driver.Regions, region) {
		driver.Regions = append(driver.Regions, region)
	}
	return driver.profile, nil
}

// seedAccounts adds the test users. Some are broken, as if earlier tests had left them that way.
func (m *market) seedAccounts() {
	for n := range seededRiders {
		rider := m.createAccount(fmt.Sprint("rider-", n))
		rider.seeded = true
		rider.banned = rider.id == bannedRider
		if n%10 == 3 {
			rider.CardRidesLeft = 0
		}
		if n%25 == 7 {
			m.addStuckRide(rider, new(account))
		}
	}
	for n := range seededDrivers {
		driver := m.createAccount(fmt.Sprint("driver-", n))
		driver.seeded = true
		if n%5 == 1 {
			driver.Regions = []string{"milwaukee"}
		}
		if n%25 == 7 {
			m.addStuckRide(new(account), driver)
		}
	}
}

// addStuckRide gives two accounts a ride that never progresses, since its pickup is out of any driver's reach.
func (m *market) addStuckRide(rider, driver *account) {
	m.lastRide++
	r := &ride{ID: m.lastRide, Status: accepted, Product: "standard_ride", rider: rider, driver: driver}
	rider.ride, driver.ride = r, r
}
