package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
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
