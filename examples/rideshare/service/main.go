// Command service is a small ride marketplace to put load on. It keeps everything in memory and listens on loopback
// only.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/simload/simload/examples/internal/loopback"
)

func main() {
	m := newMarket(time.Now)
	m.seedAccounts()
	d := newDependencies()
	flag.Var(d.pricing, "pricing", "`URL` through which to reach pricing (default: directly)")
	flag.Var(d.tariffs, "tariffs", "`URL` through which to reach the list prices, pricing's fallback (default: directly)")
	flag.Var(d.payments, "payments", "`URL` through which to reach payments (default: directly)")
	flag.BoolVar(&d.bug, "bug", false, "mishandle one kind of failure of one call, for a fault test to find")
	loopback.Main("rideshare", newAPI(m, d))
}

const maxBodyBytes = 4096

// api serves the market over HTTP and JSON.
type api struct {
	mu           sync.Mutex
	market       *market
	dependencies *dependencies
}

// apiRequest is a request whose body has already been read, so that no lock is held while waiting on the network.
type apiRequest struct {
	*http.Request
	body []byte
}

// endpoint handles a request, and returns the value to encode as the response.
type endpoint func(apiRequest) (any, error)

func newAPI(m *market, d *dependencies) http.Handler {
	a, mux := &api{market: m, dependencies: d}, http.NewServeMux()
	serveBackends(mux)
	mux.Handle("GET /{$}", a.handler(http.StatusOK, welcome))
	mux.Handle("PUT /admin/resilience", a.handler(http.StatusOK, a.switchResilience))
	mux.Handle("POST /v1/login", a.handler(http.StatusOK, a.login))
	mux.Handle("GET /v1/prices", a.handler(http.StatusOK, a.asUser(a.prices)))
	mux.Handle("POST /v1/quotes/{id}/coupon", a.handler(http.StatusOK, a.asUser(withID(m.addCoupon))))
	mux.Handle("POST /v1/rides", a.handler(http.StatusCreated, a.asUser(a.requestRide)))
	mux.Handle("POST /v1/rides/{id}/accept", a.handler(http.StatusOK, a.asUser(withID(m.accept))))
	mux.Handle("POST /v1/rides/{id}/cancel", a.handler(http.StatusOK, a.asUser(withID(m.cancel))))
	mux.Handle("POST /v1/rides/{id}/dropoff", a.handler(http.StatusOK, a.asUser(withID(m.dropOff))))
	mux.Handle("GET /v1/me", a.handler(http.StatusOK, a.asUser(a.profile)))
	mux.Handle("POST /v1/me/card", a.handler(http.StatusOK, a.asUser(a.replaceCard)))
	mux.Handle("PUT /v1/me/regions/{region}", a.handler(http.StatusOK, a.asUser(a.approve)))
	mux.Handle("GET /v1/me/ride", a.handler(http.StatusOK, a.asUser(a.currentRide)))
	mux.Handle("PUT /v1/me/location", a.handler(http.StatusOK, a.asUser(a.reportLocation)))
	mux.Handle("DELETE /v1/me/location", a.handler(http.StatusOK, a.asUser(a.goOffline)))
	return mux
}

func (a *api) handler(successStatus int, e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var answer []byte
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if err == nil {
			answer, err = a.invoke(e, apiRequest{r, body})
		}
		// A failed write means that the client has gone, so there is nobody to tell.
		if err != nil {
			w.WriteHeader(statusOf(err))
			_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()})
			return
		}
		w.WriteHeader(successStatus)
		_, _ = w.Write(answer)
	}
}

// invoke runs an endpoint and encodes its result under the lock, because endpoints return the market's own records.
func (a *api) invoke(e endpoint, req apiRequest) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	result, err := e(req)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

// unlocked releases the lock while an endpoint waits for a dependency, so that other requests can proceed.
func (a *api) unlocked(wait func()) {
	a.mu.Unlock()
	defer a.mu.Lock()
	wait()
}

// statusOf returns the HTTP status for an error. Anything but an apiError comes from parsing the request.
func statusOf(err error) int {
	if r, ok := errors.AsType[*apiError](err); ok {
		return r.status
	}
	return http.StatusBadRequest
}

func (a *api) asUser(next func(*account, apiRequest) (any, error)) endpoint {
	return func(req apiRequest) (any, error) {
		user, err := a.market.authenticate(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "))
		if err != nil {
			return nil, err
		}
		return next(user, req)
	}
}

func withID[T any](act func(*account, int64) (T, error)) func(*account, apiRequest) (any, error) {
	return func(user *account, req apiRequest) (any, error) {
		id, err := strconv.ParseInt(req.PathValue("id"), 10, 64)
		if err != nil {
			return nil, err
		}
		return act(user, id)
	}
}

// welcome answers the one request of the configuration that `simload init` writes.
func welcome(apiRequest) (any, error) { return map[string]string{"service": "rideshare"}, nil }

func (a *api) login(req apiRequest) (any, error) {
	var in struct{ ID, Password string }
	if err := json.Unmarshal(req.body, &in); err != nil {
		return nil, err
	}
	token, err := a.market.login(in.ID, in.Password)
	return map[string]string{"token": token}, err
}

func (a *api) profile(user *account, _ apiRequest) (any, error) { return user.profile, nil }

func (a *api) replaceCard(user *account, _ apiRequest) (any, error) {
	return a.market.replaceCard(user), nil
}

func (a *api) approve(user *account, req apiRequest) (any, error) {
	return a.market.approve(user, req.PathValue("region"))
}

func (a *api) prices(user *account, req apiRequest) (any, error) {
	query := req.URL.Query()
	lat, latErr := strconv.ParseFloat(query.Get("lat"), 64)
	lon, lonErr := strconv.ParseFloat(query.Get("lon"), 64)
	from := point{lat, lon}
	if latErr != nil || lonErr != nil || !from.isValid() {
		return nil, errBadPlace
	}
	var prices fares
	var isListPrice bool
	var err error
	t := randomTrip()
	a.unlocked(func() { prices, isListPrice, err = a.dependencies.price(req.Request, t) })
	if err != nil {
		return nil, err
	}
	return a.market.offerQuote(user, from, t, prices, isListPrice), nil
}

func (a *api) requestRide(user *account, req apiRequest) (any, error) {
	var b booking
	if err := json.Unmarshal(req.body, &b); err != nil {
		return nil, err
	}
	fare, err := fareOf(user, b)
	if err != nil {
		return nil, err
	}
	var h hold
	a.unlocked(func() { h, err = a.dependencies.reserve(req.Request, charge{user.id, b.Quote, fare}) })
	if err != nil {
		return nil, err
	}
	return a.market.requestRide(user, b, h)
}

func (a *api) switchResilience(req apiRequest) (any, error) {
	var in struct {
		On *bool `json:"on"`
	}
	if err := json.Unmarshal(req.body, &in); err != nil {
		return nil, err
	}
	if in.On == nil {
		return nil, errors.New("on must be true or false")
	}
	a.dependencies.setResilient(*in.On)
	return in, nil
}

func (a *api) currentRide(user *account, _ apiRequest) (any, error) {
	return map[string]*ride{"ride": a.market.currentRide(user)}, nil
}

func (a *api) reportLocation(user *account, req apiRequest) (any, error) {
	var in struct{ Lat, Lon *float64 }
	if err := json.Unmarshal(req.body, &in); err != nil {
		return nil, err
	}
	if in.Lat == nil || in.Lon == nil {
		return nil, errBadPlace
	}
	at := point{*in.Lat, *in.Lon}
	return at, a.market.reportLocation(user, at)
}

func (a *api) goOffline(user *account, _ apiRequest) (any, error) {
	a.market.goOffline(user)
	return struct{}{}, nil
}
