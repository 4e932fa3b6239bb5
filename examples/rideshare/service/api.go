package main

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

const maxBodyBytes = 4096

// api is the market over HTTP and JSON.
type api struct {
	mu       sync.Mutex
	market   *market
	partners *partners
}

// call is a request whose body has been read, so that no lock is held while waiting on the network.
type call struct {
	*http.Request
	body []byte
}

// endpoint returns what to encode as the answer.
type endpoint func(call) (any, error)

func newAPI(m *market, p *partners) http.Handler {
	a, mux := &api{market: m, partners: p}, http.NewServeMux()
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

func (a *api) handler(success int, e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var answer []byte
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if err == nil {
			answer, err = a.answer(e, call{r, body})
		}
		// A failed write means that the client has gone, so there is nobody to tell.
		if err != nil {
			w.WriteHeader(statusOf(err))
			_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()})
			return
		}
		w.WriteHeader(success)
		_, _ = w.Write(answer)
	}
}

// answer encodes under the lock, because endpoints return the market's own records.
func (a *api) answer(e endpoint, c call) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	result, err := e(c)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

// unlocked lets other requests on while an endpoint waits for a dependency.
func (a *api) unlocked(wait func()) {
	a.mu.Unlock()
	defer a.mu.Lock()
	wait()
}

// statusOf blames whatever is not a refusal on a request that could not be parsed.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return http.StatusBadRequest
}

func (a *api) asUser(next func(*account, call) (any, error)) endpoint {
	return func(c call) (any, error) {
		user, err := a.market.authenticate(strings.TrimPrefix(c.Header.Get("Authorization"), "Bearer "))
		if err != nil {
			return nil, err
		}
		return next(user, c)
	}
}

func withID[T any](act func(*account, int64) (T, error)) func(*account, call) (any, error) {
	return func(user *account, c call) (any, error) {
		id, err := strconv.ParseInt(c.PathValue("id"), 10, 64)
		if err != nil {
			return nil, err
		}
		return act(user, id)
	}
}

// welcome answers the one request of the configuration that `simload init` writes.
func welcome(call) (any, error) { return map[string]string{"service": "rideshare"}, nil }

func (a *api) login(c call) (any, error) {
	var in struct{ ID, Password string }
	if err := json.Unmarshal(c.body, &in); err != nil {
		return nil, err
	}
	token, err := a.market.login(in.ID, in.Password)
	return map[string]string{"token": token}, err
}

func (a *api) profile(user *account, _ call) (any, error) { return user.profile, nil }

func (a *api) replaceCard(user *account, _ call) (any, error) {
	return a.market.replaceCard(user), nil
}

func (a *api) approve(user *account, c call) (any, error) {
	return a.market.approve(user, c.PathValue("region"))
}

func (a *api) prices(user *account, c call) (any, error) {
	query := c.URL.Query()
	lat, latErr := strconv.ParseFloat(query.Get("lat"), 64)
	lon, lonErr := strconv.ParseFloat(query.Get("lon"), 64)
	from := point{lat, lon}
	if latErr != nil || lonErr != nil || !from.valid() {
		return nil, errBadPlace
	}
	var (
		prices fares
		listed bool
		err    error
	)
	t := randomTrip()
	a.unlocked(func() { prices, listed, err = a.partners.price(c.Request, t) })
	if err != nil {
		return nil, err
	}
	return a.market.offerQuote(user, from, t, prices, listed), nil
}

func (a *api) requestRide(user *account, c call) (any, error) {
	var b booking
	if err := json.Unmarshal(c.body, &b); err != nil {
		return nil, err
	}
	fare, err := fareOf(user, b)
	if err != nil {
		return nil, err
	}
	var h hold
	a.unlocked(func() { h, err = a.partners.reserve(c.Request, charge{user.id, b.Quote, fare}) })
	if err != nil {
		return nil, err
	}
	return a.market.requestRide(user, b, h)
}

func (a *api) switchResilience(c call) (any, error) {
	var in struct {
		On *bool `json:"on"`
	}
	if err := json.Unmarshal(c.body, &in); err != nil {
		return nil, err
	}
	if in.On == nil {
		return nil, errors.New("on must be true or false")
	}
	a.partners.setResilient(*in.On)
	return in, nil
}

func (a *api) currentRide(user *account, _ call) (any, error) {
	return map[string]*ride{"ride": a.market.currentRide(user)}, nil
}

func (a *api) reportLocation(user *account, c call) (any, error) {
	var in struct{ Lat, Lon *float64 }
	if err := json.Unmarshal(c.body, &in); err != nil {
		return nil, err
	}
	if in.Lat == nil || in.Lon == nil {
		return nil, errBadPlace
	}
	at := point{*in.Lat, *in.Lon}
	return at, a.market.reportLocation(user, at)
}

func (a *api) goOffline(user *account, _ call) (any, error) {
	a.market.goOffline(user)
	return struct{}{}, nil
}
