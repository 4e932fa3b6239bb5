package main

import (
	"math"
	"slices"
	"time"
)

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
