package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

const maxIdleConnections = 256

var (
	errNoPrices  = &apiError{http.StatusServiceUnavailable, "prices are unavailable"}
	errNoPayment = &apiError{http.StatusServiceUnavailable, "payments are unavailable; nothing was booked"}
)

// dependencies holds the clients of the other services, and decides what the marketplace does when one fails.
type dependencies struct {
	pricing, tariffs, payments *dependency
	// bug limits the fallback to a list of known failures, which omits a broken connection.
	bug bool
}

func newDependencies() *dependencies {
	transport := &http.Transport{MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute}
	p := &dependencies{
		pricing:  &dependency{path: pricingPath, transport: transport},
		tariffs:  &dependency{path: tariffsPath, transport: transport},
		payments: &dependency{path: paymentsPath, transport: transport},
	}
	p.setResilient(true)
	return p
}

func (p *dependencies) setResilient(on bool) {
	for _, d := range []*dependency{p.pricing, p.tariffs, p.payments} {
		d.setResilient(on)
	}
}

// price falls back to list prices when pricing fails.
func (p *dependencies) price(incoming *http.Request, t trip) (prices fares, listed bool, err error) {
	prices, err = callJSON[fares](p.pricing, incoming, t)
	listed = err != nil && (!p.bug || isKnownFailure(err))
	if listed {
		prices, err = callJSON[fares](p.tariffs, incoming, t)
	}
	if err != nil {
		return nil, false, errNoPrices
	}
	return prices, listed, nil
}

func isKnownFailure(err error) bool {
	_, answered := errors.AsType[badStatus](err)
	return answered || isBreakerRejection(err) || errors.Is(err, context.DeadlineExceeded)
}

// reserve has no fallback: nobody rides without paying.
func (p *dependencies) reserve(incoming *http.Request, c charge) (hold, error) {
	h, err := callJSON[hold](p.payments, incoming, c)
	if err != nil {
		return hold{}, errNoPayment
	}
	return h, nil
}

// The services that the marketplace depends on share its process and port, so that the example is one command. It still
// calls them over HTTP.
const (
	pricingPath  = "/pricing/fares"
	tariffsPath  = "/tariffs/fares"
	paymentsPath = "/payments/holds"
)

// tariffs are in dollars.
var tariffs = map[string]struct{ base, perKm float64 }{
	"standard_ride": {base: 4, perKm: 2},
	"shared_ride":   {base: 2.5, perKm: 1.25},
}

// listKm is the distance that a list price pays for, whatever the trip.
const listKm = 1.5

// trip is the input of a price request.
type trip struct {
	Km float64 `json:"km"`
}

// fares are in dollars, by product.
type fares map[string]float64

// charge asks for a fare to be reserved on a rider's card.
type charge struct {
	Rider   string  `json:"rider"`
	Quote   int64   `json:"quote"`
	Dollars float64 `json:"dollars"`
}

type hold struct {
	ID string `json:"id"`
}

func serveBackends(mux *http.ServeMux) {
	mux.Handle("POST "+pricingPath, backend(func(t trip) fares { return faresFor(t.Km) }))
	mux.Handle("POST "+tariffsPath, backend(func(trip) fares { return faresFor(listKm) }))
	mux.Handle("POST "+paymentsPath, backend(func(charge) hold { return hold{rand.Text()} }))
}

func backend[In, Out any](answer func(In) Out) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer(in))
	}
}

func faresFor(km float64) fares {
	prices := fares{}
	for product, tariff := range tariffs {
		prices[product] = roundToCents(tariff.base + tariff.perKm*km)
	}
	return prices
}
