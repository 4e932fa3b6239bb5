// Command provider-rideshare is the provider that the team behind the rideshare marketplace would ship: its booking API
// as typed actions, and a check that keeps test riders able to pay.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/simload/simload/plugins/sdk"
)

func main() { sdk.Serve(provider()) }

func provider() *sdk.Provider[*market] {
	p := sdk.New("rideshare", "1.0.0", configure)
	sdk.Action(p, "check_prices", (*market).checkPrices)
	sdk.Action(p, "add_coupon", (*market).addCoupon)
	sdk.Action(p, "request_ride", (*market).requestRide)
	sdk.Check(p, "valid_card", (*market).hasValidCard, (*market).replaceCard)
	return p
}

const (
	maxIdleConnections = 1024
	maxResponseBytes   = 1 << 20
)

type settings struct {
	URL baseURL `sim:"url,required,target" doc:"Where the marketplace listens."`
}

type baseURL string

func (b baseURL) Validate() error {
	if u, err := url.Parse(string(b)); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("it must be a URL such as http://127.0.0.1:8080")
	}
	return nil
}

// market is a client of the marketplace's API.
type market struct {
	url       string
	transport *http.Transport
}

func configure(_ context.Context, s settings) (*market, error) {
	return &market{strings.TrimSuffix(string(s.URL), "/"), &http.Transport{MaxIdleConnsPerHost: maxIdleConnections}}, nil
}

// The SDK closes a market on a halt, or when the settings have changed.
var _ io.Closer = (*market)(nil)

func (m *market) Close() error {
	m.transport.CloseIdleConnections()
	return nil
}

// call sends in as JSON, unless it is nil, and decodes the response into out. An error status is an sdk.Reject.
func (m *market) call(ctx context.Context, token, method, path string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, m.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+token)
	status, reply, err := m.exchange(ctx, request)
	if err != nil {
		return err
	}
	if sdk.Tracing(ctx) {
		sdk.Trace(ctx, fmt.Sprintf("> %s %s\n< %d %s", method, path, status, http.StatusText(status)))
	}
	if status >= http.StatusMultipleChoices {
		return fmt.Errorf("%w: %s", sdk.Reject(fmt.Sprint("status_", status)), bytes.TrimSpace(reply))
	}
	return sdk.Kind(json.Unmarshal(reply, out), "bad_answer")
}

// exchange sends a request within the session's trace, reads the response, and describes both for `simload samples`.
func (m *market) exchange(ctx context.Context, request *http.Request) (status int, reply []byte, err error) {
	if traceparent, baggage := sdk.TraceContext(ctx); !traceparent.IsZero() {
		request.Header.Set("Traceparent", traceparent.String())
		request.Header.Set("Baggage", baggage)
	}
	address := *request.URL
	address.User = nil
	attempt := sdk.Attempt{Method: request.Method, URL: address.String()}
	sdk.Describe(ctx, attempt)
	response, err := m.transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err // the SDK classifies connection errors, including those that are simload's own fault
	}
	defer func() { _ = response.Body.Close() }()
	reply, err = io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	attempt.Status, attempt.HasStatus, attempt.RequestID = response.StatusCode, true, response.Header.Get("X-Request-Id")
	attempt.Reply = string(reply)
	sdk.Describe(ctx, attempt)
	return response.StatusCode, reply, sdk.Kind(err, "bad_answer")
}

type place struct {
	Lat float64 `sim:"lat,required" json:"lat"`
	Lon float64 `sim:"lon,required" json:"lon"`
}

func (p place) Validate() error {
	if math.Abs(p.Lat) > 90 || math.Abs(p.Lon) > 180 {
		return errors.New("lat must be within ±90, and lon within ±180")
	}
	return nil
}

type priceCheck struct {
	Token string `sim:"token,required,sensitive" doc:"The rider's token."`
	From  place  `sim:"from,required" doc:"Where the trip would start."`
}

type quote struct {
	ID     int64              `sim:"id" json:"id"`
	Prices map[string]float64 `sim:"prices" json:"prices" doc:"In dollars, by product."`
}

func (m *market) checkPrices(ctx context.Context, a priceCheck) (q quote, err error) {
	err = m.call(ctx, a.Token, http.MethodGet, fmt.Sprintf("/v1/prices?lat=%f&lon=%f", a.From.Lat, a.From.Lon), nil, &q)
	return q, err
}

type coupon struct {
	Token string `sim:"token,required,sensitive" doc:"The rider's token."`
	Quote int64  `sim:"quote,required" doc:"The id of the quote to discount."`
}

func (m *market) addCoupon(ctx context.Context, a coupon) (q quote, err error) {
	err = m.call(ctx, a.Token, http.MethodPost, fmt.Sprintf("/v1/quotes/%d/coupon", a.Quote), nil, &q)
	return q, err
}

type booking struct {
	Token   string `sim:"token,required,sensitive" json:"-" doc:"The rider's token."`
	Quote   int64  `sim:"quote,required" json:"quote" doc:"The id of the rider's latest quote."`
	Product string `sim:"product" json:"product" default:"standard_ride" doc:"One of the quote's products."`
	Pickup  place  `sim:"pickup,required" json:"pickup" doc:"Where the rider waits."`
}

type ride struct {
	ID     int64   `sim:"id" json:"id"`
	Status string  `sim:"status" json:"status" doc:"It is offered if a driver is near, and otherwise requested."`
	Fare   float64 `sim:"fare" json:"fare" doc:"In dollars."`
	// Offers is metrics.counter.rides_offered.
	Offers int64 `sim:"rides_offered,counter" json:"-"`
}

func (m *market) requestRide(ctx context.Context, a booking) (r ride, err error) {
	err = m.call(ctx, a.Token, http.MethodPost, "/v1/rides", a, &r)
	if r.Status == "offered" {
		r.Offers = 1
	}
	return r, err
}

type cardholder struct {
	ID       string `sim:"id,item" json:"id" doc:"The rider."`
	Password string `sim:"password,item,sensitive" json:"password" doc:"The rider's password."`
	Rides    int    `sim:"rides" json:"-" default:"1" doc:"How many bookings the card must still pay for."`
}

type login struct{ Token string }

type profile struct {
	CardRidesLeft int `json:"card_rides_left"`
}

func (m *market) hasValidCard(ctx context.Context, c cardholder) (sdk.Verdict, error) {
	p, err := m.asCardholder(ctx, c, http.MethodGet, "/v1/me")
	if errors.Is(err, sdk.Reject("status_401")) || errors.Is(err, sdk.Reject("status_403")) {
		// Return an unhealthy verdict. After an error, the check would be retried for ever.
		return sdk.Verdict{Reason: "the rider cannot log in: " + err.Error()}, nil
	}
	reason := fmt.Sprintf("the card pays for %d of %d rides", p.CardRidesLeft, c.Rides)
	return sdk.Verdict{Healthy: p.CardRidesLeft >= c.Rides, Reason: reason}, err
}

func (m *market) replaceCard(ctx context.Context, c cardholder) error {
	_, err := m.asCardholder(ctx, c, http.MethodPost, "/v1/me/card")
	return err
}

// asCardholder calls the API as the rider. A check and its fix share one client, so they log in only once.
func (m *market) asCardholder(ctx context.Context, c cardholder, method, path string) (p profile, err error) {
	session, err := sdk.PerClient(ctx, func(ctx context.Context) (l login, err error) {
		err = m.call(ctx, "", http.MethodPost, "/v1/login", c, &l)
		if err == nil {
			sdk.Secret(ctx, "token", l.Token) // so that no sample shows it
		}
		return l, err
	})
	if err == nil {
		err = m.call(ctx, session.Token, method, path, nil, &p)
	}
	return p, err
}
