package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/simload/simload/plugins/sdk"
)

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
}

func (m *market) requestRide(ctx context.Context, a booking) (r ride, err error) {
	err = m.call(ctx, a.Token, http.MethodPost, "/v1/rides", a, &r)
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
		return l, err
	})
	if err == nil {
		err = m.call(ctx, session.Token, method, path, nil, &p)
	}
	return p, err
}
