package main

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
)

// The services that the marketplace depends on share its process and its port,
// so that the example is one command. It reaches them over HTTP all the same.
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

// trip is what a price is asked for.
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
		prices[product] = wholeCents(tariff.base + tariff.perKm*km)
	}
	return prices
}
