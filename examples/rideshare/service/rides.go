package main

import (
	"slices"
	"time"
)

type status string

// A ride goes through these in order, unless it is cancelled or its offer lapses.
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
	passedBy      string // id of the last driver who let the offer go
}

type booking struct {
	Quote   int64
	Product string
	Pickup  *point
}

// fareOf says what a booking would cost, or why it cannot be made.
func fareOf(rider *account, b booking) (float64, error) {
	q := rider.quote
	switch {
	case b.Pickup == nil || !b.Pickup.valid():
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

// requestRide checks the booking again, since the account may have changed while payments answered.
func (m *market) requestRide(rider *account, b booking, h hold) (*ride, error) {
	fare, err := fareOf(rider, b)
	if err != nil {
		return nil, err
	}
	m.lastRide++
	rider.CardRidesLeft--
	rider.ride = &ride{ID: m.lastRide, Product: b.Product, NextStop: *b.Pickup, Fare: fare, Hold: h.ID, destination: rider.quote.Destination, rider: rider}
	rider.quote = nil
	m.findDriver(rider.ride)
	return rider.ride, nil
}

// currentRide is nil for a user who has none. Offers lapse here, when either
// side looks, which spares the market a timer.
func (m *market) currentRide(user *account) *ride {
	if r := user.ride; r != nil && r.Status == offered && m.now().Sub(r.offeredAt) >= offerLife {
		m.withdrawOffer(r)
	}
	return user.ride
}

// ownRide tells a ride that is over from one that never was by its number
// alone, so that finished rides need not be kept.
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

// accept may be repeated.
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

// leave ends the ride for both sides, unless it is a driver turning down an offer.
func (m *market) leave(user *account, r *ride) {
	if r.driver == user && r.Status == offered {
		m.withdrawOffer(r)
		return
	}
	m.end(r, cancelled)
}

func (m *market) end(r *ride, how status) {
	r.Status = how
	r.rider.ride = nil
	if r.driver != nil {
		r.driver.ride = nil
		return
	}
	m.waiting = slices.DeleteFunc(m.waiting, func(w *ride) bool { return w == r })
}
