package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

type status string

// A ride goes through these statuses in order, unless it is cancelled or its offer expires.
const (
	requested status = "requested"
	offered   status = "offered"
	accepted  status = "accepted"
	pickedUp  status = "picked_up"
	arrived   status = "arrived"
	completed status = "completed"
	cancelled status = "cancelled"
)

type ride struct {
	ID      int64  `json:"id"`
	Status  status `json:"status"`
	Product string `json:"product"`
	// NextStop is the pickup until the rider is on board, then the destination.
	NextStop point   `json:"next_stop"`
	Fare     float64 `json:"fare"`
	Hold     string  `json:"hold"`

	destination   point
	rider, driver *account
	offeredAt     time.Time
	declinedBy    string // id of the last driver who declined the offer or let it expire
}

type booking struct {
	Quote   int64
	Product string
	Pickup  *point
}

// fareOf returns what a booking would cost, or why it cannot be made.
func fareOf(rider *account, b booking) (float64, error) {
	q := rider.quote
	switch {
	case b.Pickup == nil || !b.Pickup.isValid():
		return 0, errBadPlace
	case rider.ride != nil:
		return 0, errBusy
	case rider.CardRidesLeft == 0:
		return 0, errCard
	case q == nil || q.ID != b.Quote:
		return 0, errNoQuote
	}
	fare, ok := q.Prices[b.Product]
	if !ok {
		return 0, errNoProduct
	}
	return fare, nil
}

// requestRide validates the booking again, since the account may have changed during the call to payments.
func (m *market) requestRide(rider *account, b booking, h hold) (*ride, error) {
	fare, err := fareOf(rider, b)
	if err != nil {
		return nil, err
	}
	m.lastRide++
	rider.CardRidesLeft--
	rider.ride = &ride{
		ID: m.lastRide, Product: b.Product, NextStop: *b.Pickup, Fare: fare, Hold: h.ID, destination: rider.quote.Destination,
		rider: rider,
	}
	rider.quote = nil
	m.findDriver(rider.ride)
	return rider.ride, nil
}

// currentRide returns the user's ride, or nil. Offers expire here, when either side asks, so no timer is needed.
func (m *market) currentRide(user *account) *ride {
	if r := user.ride; r != nil && r.Status == offered && m.now().Sub(r.offeredAt) >= offerTTL {
		m.withdrawOffer(r)
	}
	return user.ride
}

// ownRide returns the user's current ride if it has this id. Ids are sequential, so a finished ride can be
// distinguished from an unknown one without being stored.
func (m *market) ownRide(user *account, id int64) (*ride, error) {
	if id < 1 || id > m.lastRide {
		return nil, errNoRide
	}
	if r := m.currentRide(user); r != nil && r.ID == id {
		return r, nil
	}
	return nil, errNotYours
}

func (m *market) drivenRide(driver *account, id int64) (*ride, error) {
	r, err := m.ownRide(driver, id)
	if err == nil && r.driver != driver {
		return nil, errNotYours
	}
	return r, err
}

// accept takes an offered ride. It is idempotent.
func (m *market) accept(driver *account, id int64) (*ride, error) {
	r, err := m.drivenRide(driver, id)
	if err == nil && r.Status == offered {
		r.Status = accepted
	}
	return r, err
}

func (m *market) dropOff(driver *account, id int64) (*ride, error) {
	r, err := m.drivenRide(driver, id)
	if err != nil {
		return nil, err
	}
	if r.Status != arrived {
		return nil, errNotThere
	}
	m.end(r, completed)
	return r, nil
}

func (m *market) cancel(user *account, id int64) (*ride, error) {
	r, err := m.ownRide(user, id)
	if err == nil {
		m.leave(user, r)
	}
	return r, err
}

// leave cancels the ride, unless a driver is only declining an offer.
func (m *market) leave(user *account, r *ride) {
	if r.driver == user && r.Status == offered {
		m.withdrawOffer(r)
		return
	}
	m.end(r, cancelled)
}

func (m *market) end(r *ride, final status) {
	r.Status = final
	r.rider.ride = nil
	if r.driver != nil {
		r.driver.ride = nil
		return
	}
	m.waiting = slices.DeleteFunc(m.waiting, func(w *ride) bool { return w == r })
}

const couponDiscount = 0.2

// quote prices one trip. The market picks the destination, so that clients need no map.
type quote struct {
	ID          int64 `json:"id"`
	Destination point `json:"destination"`
	Prices      fares `json:"prices"`
	ListPrice   bool  `json:"list_price"`
	Coupon      bool  `json:"coupon"`
}

func randomTrip() trip { return trip{Km: 1 + rand.Float64()} }

func (m *market) offerQuote(user *account, from point, t trip, prices fares, listed bool) *quote {
	m.lastQuote++
	user.quote = &quote{
		ID:          m.lastQuote,
		Destination: from.shifted(t.Km*1000, 2*math.Pi*rand.Float64()),
		Prices:      prices,
		ListPrice:   listed,
	}
	return user.quote
}

// addCoupon discounts a quote. It is idempotent.
func (m *market) addCoupon(user *account, id int64) (*quote, error) {
	q := user.quote
	if q == nil || q.ID != id {
		return nil, errNoQuote
	}
	if !q.Coupon {
		q.Coupon = true
		for product, price := range q.Prices {
			q.Prices[product] = roundToCents(price * (1 - couponDiscount))
		}
	}
	return q, nil
}

func roundToCents(dollars float64) float64 { return math.Round(dollars*100) / 100 }
