package main

import "testing"

func newDamagedCity(t *testing.T) *city {
	c := newCity(t)
	c.market.seedAccounts()
	return c
}

func TestCardExpiresWithUseUntilReplaced(t *testing.T) {
	c := newDamagedCity(t)
	rider := c.login("rider-0")
	for range cardRides {
		c.act(200, rider, c.book(201, rider, c.quote(rider)), "cancel")
	}
	for _, expired := range []string{rider, c.login("rider-3")} {
		if left := send[profile](c, 200, expired, "GET /v1/me", "").CardRidesLeft; left != 0 {
			t.Errorf("the card has %d rides left, want 0", left)
		}
		c.book(402, expired, c.quote(expired))
		send[profile](c, 200, expired, "POST /v1/me/card", "")
		c.book(201, expired, c.quote(expired))
	}
}

func TestDriverStaysOfflineUntilApproved(t *testing.T) {
	c := newDamagedCity(t)
	driver := c.login("driver-1")
	send[struct{}](c, 403, driver, "PUT /v1/me/location", `{"lat":41.88,"lon":-87.63}`)
	send[struct{}](c, 404, driver, "PUT /v1/me/regions/atlantis", "")
	send[profile](c, 200, driver, "PUT /v1/me/regions/chicago", "")
	c.moveTo(driver, centre)
}

func TestOrphanedRideBlocksItsAccountUntilCancelled(t *testing.T) {
	c := newDamagedCity(t)
	rider, driver := c.login("rider-7"), c.driver("driver-7", 100)
	cancelOrphan := func(token string) {
		c.sees(token, accepted)
		c.act(200, token, send[struct{ Ride ride }](c, 200, token, "GET /v1/me/ride", "").Ride, "cancel")
	}
	c.book(409, rider, c.quote(rider))
	cancelOrphan(rider)
	c.book(201, rider, c.quote(rider))
	c.sees(rider, requested)
	cancelOrphan(driver)
	c.moveTo(driver, centre)
	c.sees(rider, offered)
}

func TestBanOutlastsSilence(t *testing.T) {
	c := newDamagedCity(t)
	c.now = c.now.Add(2 * accountTTL)
	c.login("newcomer")
	send[struct{}](c, 403, "", "POST /v1/login", `{"id":"rider-66","password":"demo"}`)
}
