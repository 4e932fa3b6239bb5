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
	ID       int64   `json:"id"`
	Status   status  `json:"status"`
	Product  string  `json:"product"`
	NextStop point   `json:"next_stop"` // the pickup until the rider is on board, then the destination
	Fare     float64 `json:"fare"`
	Hold     string  `json:"hold"` // the id of the amount reserved on the rider's card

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

func (m *market) offerQuote(user *account, from point, t trip, prices fares, isListPrice bool) *quote {
	m.lastQuote++
	user.quote = &quote{
		ID:          m.lastQuote,
		Destination: from.shifted(t.Km*1000, 2*math.Pi*rand.Float64()),
		Prices:      prices,
		ListPrice:   isListPrice,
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

const (
	maxPickupMetres = 5000 // the farthest that a driver is sent to a pickup
	stopMetres      = 50   // a driver within this distance has reached the stop
	offerTTL        = 3 * time.Second
	// A driver whose last report is older than this gets no offers.
	locationTTL = 5 * time.Second
)

// reportLocation puts a driver online, and advances their ride when they reach its next stop.
func (m *market) reportLocation(driver *account, at point) error {
	if !at.isValid() {
		return errBadPlace
	}
	if !slices.Contains(driver.Regions, homeRegion) {
		return errNotApproved
	}
	driver.position, driver.locatedAt = at, m.now()
	m.drivers[driver] = struct{}{}
	r := m.currentRide(driver)
	switch {
	case r == nil:
		m.findRide(driver)
	case r.driver != driver || at.metresTo(r.NextStop) > stopMetres:
	case r.Status == accepted:
		r.Status, r.NextStop = pickedUp, r.destination
	case r.Status == pickedUp:
		r.Status = arrived
	}
	return nil
}

func (m *market) goOffline(driver *account) {
	delete(m.drivers, driver)
	if r := driver.ride; r != nil && r.driver == driver {
		m.leave(driver, r)
	}
}

// findDriver offers the ride to the nearest free driver, or queues it.
func (m *market) findDriver(r *ride) {
	var nearest *account
	shortest, now := float64(maxPickupMetres), m.now()
	for driver := range m.drivers {
		if driver.ride != nil || driver.id == r.declinedBy || now.Sub(driver.locatedAt) >= locationTTL {
			continue
		}
		if metres := driver.position.metresTo(r.NextStop); metres <= shortest {
			nearest, shortest = driver, metres
		}
	}
	if nearest == nil {
		r.Status = requested
		m.waiting = append(m.waiting, r)
		return
	}
	m.offer(r, nearest)
}

// findRide offers a free driver the ride within reach that has waited longest.
func (m *market) findRide(driver *account) {
	i := slices.IndexFunc(m.waiting, func(r *ride) bool {
		return r.declinedBy != driver.id && driver.position.metresTo(r.NextStop) <= maxPickupMetres
	})
	if i >= 0 {
		m.offer(m.waiting[i], driver)
		m.waiting = slices.Delete(m.waiting, i, i+1)
	}
}

func (m *market) offer(r *ride, driver *account) {
	r.Status, r.driver, r.offeredAt = offered, driver, m.now()
	driver.ride = r
}

func (m *market) withdrawOffer(r *ride) {
	r.declinedBy = r.driver.id
	r.driver.ride = nil
	r.driver = nil
	m.findDriver(r)
}

const metresPerDegree = 111_195

// point is a place on Earth, in degrees.
type point struct {
	Lat float64 `json:"lat"`
	Lon float64 `json:"lon"`
}

func (p point) isValid() bool { return math.Abs(p.Lat) <= 90 && math.Abs(p.Lon) <= 180 }

// metresTo treats the ground as flat, which is close enough within a city.
func (p point) metresTo(q point) float64 {
	east := math.Remainder(q.Lon-p.Lon, 360) * math.Cos(p.Lat*math.Pi/180)
	return math.Hypot(q.Lat-p.Lat, east) * metresPerDegree
}

// shifted returns the point that many metres away, on a bearing in radians.
func (p point) shifted(metres, bearing float64) point {
	degrees := metres / metresPerDegree
	return point{
		Lat: max(-90, min(90, p.Lat+degrees*math.Cos(bearing))),
		Lon: math.Remainder(p.Lon+degrees*math.Sin(bearing)/math.Cos(p.Lat*math.Pi/180), 360),
	}
}
