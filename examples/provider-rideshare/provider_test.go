package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// fakeMarket imitates the marketplace for one rider, and logs its requests.
type fakeMarket struct {
	mu        sync.Mutex
	log       []string
	cardRides int
	refuse    int // a status to answer everything with
}

func (s *fakeMarket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = append(s.log, strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, r.URL, body)))
	w.Header().Set("X-Request-Id", r.Header.Get("Baggage"))
	switch {
	case s.refuse != 0:
		http.Error(w, "not now", s.refuse)
	case r.URL.Path == "/v1/login":
		fmt.Fprint(w, `{"token": "t"}`)
	case r.Header.Get("Authorization") != "Bearer t":
		http.Error(w, "log in", http.StatusUnauthorized)
	case r.URL.Path == "/v1/me/card":
		s.cardRides = 5
		fallthrough
	case r.URL.Path == "/v1/me":
		fmt.Fprintf(w, `{"card_rides_left": %d}`, s.cardRides)
	case r.URL.Path == "/v1/rides":
		fmt.Fprint(w, `{"id": 7, "status": "offered", "fare": 6.5}`)
	default:
		fmt.Fprint(w, `{"id": 9007199254740993, "prices": {"standard_ride": 6.5}}`)
	}
}

func (s *fakeMarket) start(t *testing.T) *sdktest.Provider {
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return sdktest.Start(t, provider(), fmt.Sprintf(`{"url": %q}`, server.URL))
}

func (s *fakeMarket) wantLog(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.log, want) {
		t.Errorf("the marketplace got %q, want %q", s.log, want)
	}
}

func wantOK(t *testing.T, reply *proto.Reply, result string) {
	t.Helper()
	if reply.GetStatus() != proto.Status_OK || !strings.Contains(string(reply.GetResult()), result) {
		t.Errorf("got %v, want OK with %s", reply, result)
	}
}

const (
	aBooking = `{"token": "t", "quote": 9007199254740993, "pickup": {"lat": 41.5, "lon": -87}}`
	aRider   = `{"id": "ann", "password": "pw", "rides": 3}`
)

func TestBooking(t *testing.T) {
	s := &fakeMarket{}
	p := s.start(t)
	const quoted = `{"id":9007199254740993,"prices":{"standard_ride":6.5}}`
	wantOK(t, p.Do(sdktest.Call{Action: "check_prices", Varying: `{"token": "t", "from": {"lat": 41.5, "lon": -87}}`}),
		quoted)
	wantOK(t, p.Do(sdktest.Call{Action: "add_coupon", Varying: `{"token": "t", "quote": 9007199254740993}`}), quoted)
	wantOK(t, p.Do(sdktest.Call{Action: "request_ride", Varying: aBooking}), `{"id":7,"status":"offered","fare":6.5}`)
	s.wantLog(t,
		"GET /v1/prices?lat=41.500000&lon=-87.000000",
		"POST /v1/quotes/9007199254740993/coupon",
		`POST /v1/rides {"quote":9007199254740993,"product":"standard_ride","pickup":{"lat":41.5,"lon":-87}}`)
}

func TestARefusalHasItsStatusAndReason(t *testing.T) {
	reply := (&fakeMarket{refuse: http.StatusPaymentRequired}).start(t).Do(sdktest.Call{
		Action: "request_ride", Varying: aBooking,
	})
	if reply.GetStatus() != proto.Status_REJECTED || reply.GetErrorKind() != "status_402" ||
		!strings.Contains(reply.GetError(), "not now") {
		t.Errorf("got %v", reply)
	}
}

func TestThePlanFindsBadConstants(t *testing.T) {
	p := (&fakeMarket{}).start(t)
	for argument, call := range map[string]sdktest.Call{
		"url":  {Constants: `{"url": "localhost:8080"}`},
		"from": {Action: "check_prices", Constants: `{"token": "t", "from": {"lat": 91, "lon": 0}}`},
	} {
		if found := p.Validate(call).GetDiagnostics(); len(found) != 1 ||
			!slices.Equal(found[0].GetAt().GetKeys(), []string{argument}) {
			t.Errorf("got %v, want one error at %s", found, argument)
		}
	}
}

func TestAWornCardIsReplacedWithOneLogin(t *testing.T) {
	s := &fakeMarket{cardRides: 2}
	p := s.start(t)
	check := sdktest.Call{Check: "valid_card", Varying: aRider, Client: 1}
	wantOK(t, p.Do(check), `{"healthy":false,"reason":"the card pays for 2 of 3 rides"}`)
	wantOK(t, p.Do(sdktest.Call{Fix: "valid_card", Varying: aRider, Client: 1}), "")
	wantOK(t, p.Do(check), `"healthy":true`)
	s.wantLog(t, `POST /v1/login {"id":"ann","password":"pw"}`, "GET /v1/me", "POST /v1/me/card", "GET /v1/me")
}

func TestABanIsAVerdictAndAnOutageIsNone(t *testing.T) {
	check := sdktest.Call{Check: "valid_card", Varying: aRider}
	wantOK(t, (&fakeMarket{refuse: http.StatusForbidden}).start(t).Do(check),
		`{"healthy":false,"reason":"the rider cannot log in`)
	reply := (&fakeMarket{refuse: http.StatusServiceUnavailable}).start(t).Do(check)
	if reply.GetStatus() == proto.Status_OK {
		t.Errorf("got %v, want no verdict", reply)
	}
}

func TestAMarketplaceThatIsDownIsAFailureToConnect(t *testing.T) {
	server := httptest.NewServer(&fakeMarket{})
	server.Close()
	p := sdktest.Start(t, provider(), fmt.Sprintf(`{"url": %q}`, server.URL))
	if reply := p.Do(sdktest.Call{Fix: "valid_card", Varying: aRider}); reply.GetErrorKind() != "connection_refused" {
		t.Errorf("got %v", reply)
	}
}

func TestAttemptsAreDescribedTracedAndCounted(t *testing.T) {
	p := new(fakeMarket).start(t)
	span := &proto.SpanContext{TraceId: []byte("0123456789abcdef"), SpanId: []byte("01234567")}
	booked := p.Do(sdktest.Call{
		Action: "request_ride", Varying: `{"token": "t", "quote": 1, "pickup": {"lat": 1, "lon": 2}}`, Span: span,
	})
	if !slices.Equal(booked.GetCounters(), []int64{1}) {
		t.Errorf("the counters are %v", booked.GetCounters())
	}
	checked := p.Do(sdktest.Call{Check: "valid_card", Varying: `{"id": "a", "password": "b"}`, Span: span})
	for path, reply := range map[string]*proto.Reply{"/v1/rides": booked, "/v1/me": checked} {
		d := reply.GetDetails()
		if !strings.HasSuffix(string(d.GetUrl()), path) || d.GetStatus() != http.StatusOK ||
			string(d.GetRequestId()) != "simload.run=test-run" {
			t.Errorf("%s is described as %v", path, d)
		}
	}
}
