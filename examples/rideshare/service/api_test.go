package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

var centre = point{41.88, -87.63}

// city is a market on a clock that the test moves.
type city struct {
	*testing.T
	now      time.Time
	market   *market
	partners *dependencies
	api      http.Handler
}

func newCity(t *testing.T) *city {
	c := &city{T: t, now: time.Unix(1e9, 0)}
	c.market = newMarket(func() time.Time { return c.now })
	c.partners = newDependencies()
	c.api = newAPI(c.market, c.partners)
	for _, d := range []*dependency{c.partners.pricing, c.partners.tariffs, c.partners.payments} {
		d.origin, d.transport = "http://backends", transportFunc(c.serve)
	}
	return c
}

func send[T any](c *city, want int, token, route, body string) (answer T) {
	c.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set(runHeader, "run-1")
	r.Header.Set("Authorization", "Bearer "+token)
	c.api.ServeHTTP(w, r)
	if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil || w.Code != want {
		c.Fatalf("%s: got %d %s (%v), want %d", route, w.Code, w.Body, err, want)
	}
	return answer
}

func (c *city) login(id string) string {
	return send[struct{ Token string }](c, 200, "", "POST /v1/login", fmt.Sprintf(`{"id":%q,"password":"demo"}`, id)).Token
}

func (c *city) moveTo(token string, p point) {
	send[point](c, 200, token, "PUT /v1/me/location", fmt.Sprintf(`{"lat":%v,"lon":%v}`, p.Lat, p.Lon))
}

func (c *city) driver(id string, metresAway float64) string {
	token := c.login(id)
	c.moveTo(token, centre.shifted(metresAway, 1))
	return token
}

func (c *city) quote(token string) quote {
	return send[quote](c, 200, token, "GET /v1/prices?lat=41.88&lon=-87.63", "")
}

func (c *city) book(want int, token string, q quote) ride {
	c.Helper()
	return send[ride](c, want, token, "POST /v1/rides",
		fmt.Sprintf(`{"quote":%d,"product":"shared_ride","pickup":{"lat":41.88,"lon":-87.63}}`, q.ID))
}

func (c *city) act(want int, token string, r ride, verb string) ride {
	c.Helper()
	return send[ride](c, want, token, fmt.Sprintf("POST /v1/rides/%d/%s", r.ID, verb), "")
}

// sees checks the status of the user's ride; "" is no ride.
func (c *city) sees(token string, want status) {
	c.Helper()
	if got := send[struct{ Ride ride }](c, 200, token, "GET /v1/me/ride", "").Ride.Status; got != want {
		c.Fatalf("the ride is %q, want %q", got, want)
	}
}

func (c *city) driveToArrival(rider, driver string, q quote) ride {
	r := c.book(201, rider, q)
	c.act(200, driver, r, "accept")
	c.sees(rider, accepted)
	c.moveTo(driver, centre)
	c.sees(rider, pickedUp)
	c.act(409, driver, r, "dropoff")
	c.moveTo(driver, q.Destination)
	c.sees(rider, arrived)
	return r
}

func TestRideIsChargedAtItsQuoteLessOneCoupon(t *testing.T) {
	c := newCity(t)
	rider, driver := c.login("rider"), c.driver("driver", 800)
	q := c.quote(rider)
	for range 2 {
		send[quote](c, 200, rider, fmt.Sprintf("POST /v1/quotes/%d/coupon", q.ID), "")
	}
	r := c.driveToArrival(rider, driver, q)
	c.act(409, rider, r, "dropoff")
	if got, want := c.act(200, driver, r, "dropoff").Fare, roundToCents(q.Prices["shared_ride"]*0.8); got != want {
		t.Errorf("the fare is %v, want %v", got, want)
	}
	c.sees(rider, "")
	c.sees(driver, "")
}

func TestLoserOfARaceToEndARideGetsAConflict(t *testing.T) {
	c := newCity(t)
	rider, driver := c.login("rider"), c.driver("driver", 800)

	r := c.driveToArrival(rider, driver, c.quote(rider))
	c.act(200, rider, r, "cancel")
	c.act(409, driver, r, "dropoff")

	r = c.driveToArrival(rider, driver, c.quote(rider))
	c.act(200, driver, r, "dropoff")
	c.act(409, rider, r, "cancel")

	r = c.book(201, rider, c.quote(rider))
	c.act(200, rider, r, "cancel")
	c.act(409, driver, r, "accept")
}

func TestOfferGoesToTheNearestDriverThenMovesOn(t *testing.T) {
	c := newCity(t)
	far, near, middle := c.driver("far", 3000), c.driver("near", 100), c.driver("middle", 1000)
	rider := c.login("rider")
	r := c.book(201, rider, c.quote(rider))
	c.sees(near, offered)
	c.sees(middle, "")

	c.now = c.now.Add(offerTTL)
	c.act(409, near, r, "accept")
	c.sees(middle, offered)

	send[struct{}](c, 200, near, "DELETE /v1/me/location", "")
	c.act(200, middle, r, "cancel")
	c.sees(far, offered)
}

func TestRideWaitsForALiveDriverWithinReach(t *testing.T) {
	c := newCity(t)
	c.driver("silent", 100)
	c.now = c.now.Add(locationTTL)
	rider, driver := c.login("rider"), c.driver("driver", maxPickupMetres+500)
	c.book(201, rider, c.quote(rider))
	c.sees(rider, requested)
	c.book(409, rider, c.quote(rider))

	c.moveTo(driver, centre)
	c.sees(driver, offered)
}

func TestSilentAccountsAreForgottenWithTheirRides(t *testing.T) {
	c := newCity(t)
	c.driver("driver", 100)
	for i := range 10 {
		rider := c.login(fmt.Sprint("rider-", i))
		c.book(201, rider, c.quote(rider))
	}
	c.now = c.now.Add(accountTTL)
	c.login("newcomer")
	if m := c.market; len(m.byID) != 1 || len(m.byToken) != 1 || len(m.drivers) != 0 || len(m.waiting) != 0 {
		t.Errorf("left: %d ids, %d tokens, %d drivers, %d rides", len(m.byID), len(m.byToken), len(m.drivers), len(m.waiting))
	}
}

func TestBadRequestsAreRefusedWithAReason(t *testing.T) {
	c := newCity(t)
	user := c.login("user")
	for _, bad := range []struct {
		status             int
		token, route, body string
	}{
		{401, "", "POST /v1/login", `{"id":"user","password":"wrong"}`},
		{400, "", "POST /v1/login", `{"id":`},
		{400, "", "POST /v1/login", strings.Repeat(" ", maxBodyBytes) + `{"id":"user","password":"demo"}`},
		{400, "", "PUT /admin/resilience", `{}`},
		{401, "unknown", "GET /v1/me/ride", ""},
		{400, user, "GET /v1/prices?lat=NaN&lon=0", ""},
		{400, user, "PUT /v1/me/location", `{"lat":1}`},
		{404, user, "POST /v1/quotes/7/coupon", ""},
		{404, user, "POST /v1/rides/7/cancel", ""},
		{400, user, "POST /v1/rides/seven/cancel", ""},
	} {
		if send[struct{ Error string }](c, bad.status, bad.token, bad.route, bad.body).Error == "" {
			t.Errorf("%s: no reason given", bad.route)
		}
	}
}
