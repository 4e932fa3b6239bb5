package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/sony/gobreaker/v2"
)

const maxIdleConnections = 256

var (
	errNoPrices  = &apiError{http.StatusServiceUnavailable, "prices are unavailable"}
	errNoPayment = &apiError{http.StatusServiceUnavailable, "payments are unavailable; nothing was booked"}
)

// dependencies holds the clients of the other services, and decides what the marketplace does when one fails.
type dependencies struct {
	pricing, tariffs, payments *dependency
	// bug is the flag -bug: pricing then falls back only after known failures, and a broken connection is not one.
	bug bool
}

func newDependencies() *dependencies {
	transport := &http.Transport{MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute}
	deps := &dependencies{
		pricing:  &dependency{path: pricingPath, transport: transport},
		tariffs:  &dependency{path: tariffsPath, transport: transport},
		payments: &dependency{path: paymentsPath, transport: transport},
	}
	deps.setResilient(true)
	return deps
}

func (deps *dependencies) setResilient(on bool) {
	for _, d := range []*dependency{deps.pricing, deps.tariffs, deps.payments} {
		d.setResilient(on)
	}
}

// price falls back to list prices when pricing fails.
func (deps *dependencies) price(incoming *http.Request, t trip) (prices fares, isListPrice bool, err error) {
	prices, err = callJSON[fares](deps.pricing, incoming, t)
	isListPrice = err != nil && (!deps.bug || isKnownFailure(err))
	if isListPrice {
		prices, err = callJSON[fares](deps.tariffs, incoming, t)
	}
	if err != nil {
		return nil, false, errNoPrices
	}
	return prices, isListPrice, nil
}

func isKnownFailure(err error) bool {
	_, answered := errors.AsType[badStatus](err)
	return answered || isBreakerRejection(err) || errors.Is(err, context.DeadlineExceeded)
}

// reserve has no fallback: nobody rides without paying.
func (deps *dependencies) reserve(incoming *http.Request, c charge) (hold, error) {
	h, err := callJSON[hold](deps.payments, incoming, c)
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

var tariffs = map[string]struct{ base, perKm float64 }{ // in dollars
	"standard_ride": {base: 4, perKm: 2},
	"shared_ride":   {base: 2.5, perKm: 1.25},
}

// listKm is the distance that a list price pays for, whatever the trip.
const listKm = 1.5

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

// hold is an amount that is reserved on a card.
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

const (
	maxAttempts    = 3
	firstBackoff   = 50 * time.Millisecond // it doubles
	attemptTimeout = 500 * time.Millisecond
	// breakerThreshold failed attempts in a row open the breaker. It allows a trial attempt after breakerCooldown.
	breakerThreshold = 6
	breakerCooldown  = 2 * time.Second

	// runHeader marks test traffic. Forwarding it lets an injected fault affect only that traffic.
	runHeader = "X-Simload-Run"
)

// badStatus is a response status other than 200.
type badStatus int

func (s badStatus) Error() string { return fmt.Sprint("status ", int(s)) }

// dependency is a client of one other service. It is also a flag.Value that takes the service's URL.
type dependency struct {
	path      string
	transport http.RoundTripper
	origin    string                                           // empty for the backend in this process
	breaker   atomic.Pointer[gobreaker.CircuitBreaker[[]byte]] // nil while resilience is off
}

func (d *dependency) String() string { return d.origin }

func (d *dependency) Set(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" || u.Host == "" {
		return errors.New("it must be a URL such as http://127.0.0.1:19001")
	}
	d.origin = "http://" + u.Host
	return nil
}

// setResilient switches retries, the timeout and the breaker together. The breaker starts closed.
func (d *dependency) setResilient(on bool) {
	if !on {
		d.breaker.Store(nil)
		return
	}
	d.breaker.Store(gobreaker.NewCircuitBreaker[[]byte](gobreaker.Settings{
		Timeout:     breakerCooldown,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= breakerThreshold },
		// A client that disconnects is not a failure of the dependency.
		IsExcluded: func(err error) bool { return errors.Is(err, context.Canceled) },
	}))
}

// callJSON calls the dependency on behalf of an incoming request.
func callJSON[Out, In any](d *dependency, incoming *http.Request, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	attempt := func(ctx context.Context) ([]byte, error) { return d.post(ctx, incoming, body) }
	answer, err := d.withResilience(incoming.Context(), attempt)
	if err == nil {
		err = json.Unmarshal(answer, &out)
	}
	return out, err
}

func (d *dependency) withResilience(ctx context.Context,
	attempt func(context.Context) ([]byte, error)) ([]byte, error) {
	breaker := d.breaker.Load()
	if breaker == nil {
		return attempt(ctx)
	}
	delays := &backoff.ExponentialBackOff{InitialInterval: firstBackoff, Multiplier: 2, MaxInterval: time.Second}
	return backoff.Retry(ctx, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		answer, err := breaker.Execute(func() ([]byte, error) { return attempt(ctx) })
		if isBreakerRejection(err) {
			err = backoff.Permanent(err)
		}
		return answer, err
	}, backoff.WithBackOff(delays), backoff.WithMaxTries(maxAttempts))
}

// isBreakerRejection reports whether the breaker refused the call without attempting it.
func isBreakerRejection(err error) bool {
	return errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests)
}

// post makes exactly one attempt. It uses POST because net/http always retries a GET after a connection reset.
func (d *dependency) post(ctx context.Context, incoming *http.Request, body []byte) ([]byte, error) {
	origin := d.origin
	if origin == "" {
		origin = fmt.Sprint("http://", incoming.Context().Value(http.LocalAddrContextKey))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, origin+d.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header[runHeader] = incoming.Header[runHeader]
	response, err := d.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
	if response.StatusCode != http.StatusOK {
		return nil, badStatus(response.StatusCode)
	}
	return answer, err
}
