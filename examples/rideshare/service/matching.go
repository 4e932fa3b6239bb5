package main

import (
	"slices"
	"time"
)

const (
	reachMetres = 5000 // the farthest that a driver is sent to a pickup
	stopMetres  = 50   // this near a stop counts as being there
	offerLife   = 3 * time.Second
	// A driver whose last report is older than this gets no offers.
	locationLife = 5 * time.Second
)

// reportLocation puts a driver online, and moves their ride on when they reach its next stop.
func (m *market) reportLocation(driver *account, at point) error {
	if !at.valid() {
		return errBadPlace
	}
	if !slices.Contains(driver.Regions, homeRegion) {
		return errNotApproved
	}
	driver.position, driver.located = at, m.now()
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
	least, now := float64(reachMetres), m.now()
	for driver := range m.drivers {
		if driver.ride != nil || driver.id == r.passedBy || now.Sub(driver.located) >= locationLife {
			continue
		}
		if metres := driver.position.metresTo(r.NextStop); metres <= least {
			nearest, least = driver, metres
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
		return r.passedBy != driver.id && driver.position.metresTo(r.NextStop) <= reachMetres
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
	r.passedBy = r.driver.id
	r.driver.ride = nil
	r.driver = nil
	m.findDriver(r)
}
