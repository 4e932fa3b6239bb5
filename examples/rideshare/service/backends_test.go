package main

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// serve answers a call to a backend without a network.
func (c *city) serve(r *http.Request) (*http.Response, error) {
	if run := r.Header.Get(runHeader); run != "run-1" {
		c.Errorf("%s got the run marker %q", r.URL.Path, run)
	}
	w := httptest.NewRecorder()
	c.api.ServeHTTP(w, r)
	return w.Result(), nil
}

var failures = map[string]transportFunc{
	"error": func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusInternalServerError, Body: http.NoBody}, nil
	},
	"reset": func(*http.Request) (*http.Response, error) { return nil, syscall.ECONNRESET },
	"timeout": func(r *http.Request) (*http.Response, error) {
		<-r.Context().Done()
		return nil, r.Context().Err()
	},
}

// fail breaks a dependency, and notes the milliseconds at which it is called.
func fail(d *dependency, kind string) *[]int64 {
	var calls []int64
	start := time.Now()
	d.transport = transportFunc(func(r *http.Request) (*http.Response, error) {
		calls = append(calls, time.Since(start).Milliseconds())
		return failures[kind](r)
	})
	return &calls
}

func (c *city) wantCalls(got *[]int64, want ...int64) {
	c.Helper()
	if !slices.Equal(*got, want) {
		c.Errorf("called at %v ms, want %v", *got, want)
	}
}

func TestQuoteFallsBackUnlessTheBugMeetsAReset(t *testing.T) {
	for kind := range failures {
		for _, bug := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				c := newCity(t)
				c.partners.bug = bug
				fail(c.partners.pricing, kind)
				if bug && kind == "reset" {
					send[quote](c, 503, c.login("rider"), "GET /v1/prices?lat=0&lon=0", "")
				} else if q := c.quote(c.login("rider")); !q.ListPrice || !maps.Equal(q.Prices, faresFor(listKm)) {
					t.Errorf("%s: got %+v, want list prices", kind, q)
				}
			})
		}
	}
}

func TestNothingIsBookedWhilePaymentsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCity(t)
		rider := c.login("rider")
		q, calls := c.quote(rider), fail(c.partners.payments, "timeout")
		c.book(503, rider, q)
		c.wantCalls(calls, 0, 550, 1150)
		c.sees(rider, "")

		c.partners.payments.transport = transportFunc(c.serve)
		if c.book(201, rider, q).Hold == "" {
			t.Error("the ride has no hold")
		}
	})
}

func TestBreakerOpensAfterSixFailuresAndClosesAfterItsRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCity(t)
		rider, calls := c.login("rider"), fail(c.partners.pricing, "error")
		for range 4 {
			c.quote(rider)
		}
		c.wantCalls(calls, 0, 50, 150, 150, 200, 300)

		c.partners.pricing.transport = transportFunc(c.serve)
		time.Sleep(breakerCooldown - time.Millisecond)
		before := c.quote(rider).ListPrice
		time.Sleep(2 * time.Millisecond)
		if after := c.quote(rider).ListPrice; !before || after {
			t.Errorf("list prices just before the rest ends: %v; just after: %v", before, after)
		}
	})
}

func TestWithResilienceOffEachRequestMakesOneAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCity(t)
		send[struct{}](c, 200, "", "PUT /admin/resilience", `{"on":false}`)
		rider, calls := c.login("rider"), fail(c.partners.pricing, "error")
		for range 2 * breakerThreshold {
			c.quote(rider)
		}
		c.wantCalls(calls, make([]int64, 2*breakerThreshold)...)
	})
}
