package main

import (
	"math"
	"math/rand/v2"
)

const couponDiscount = 0.2

// tariffs are in dollars.
var tariffs = map[string]struct{ base, perKm float64 }{
	"standard_ride": {base: 4, perKm: 2},
	"shared_ride":   {base: 2.5, perKm: 1.25},
}

// quote prices one trip. The market picks the destination, so that clients need no map.
type quote struct {
	ID          int64              `json:"id"`
	Destination point              `json:"destination"`
	Prices      map[string]float64 `json:"prices"`
	Coupon      bool               `json:"coupon"`
}

func (m *market) checkPrices(user *account, from point) (*quote, error) {
	if !from.valid() {
		return nil, errBadPlace
	}
	m.lastQuote++
	km := 1 + rand.Float64()
	user.quote = &quote{
		ID:          m.lastQuote,
		Destination: from.shifted(km*1000, 2*math.Pi*rand.Float64()),
		Prices:      map[string]float64{},
	}
	for product, tariff := range tariffs {
		user.quote.Prices[product] = wholeCents(tariff.base + tariff.perKm*km)
	}
	return user.quote, nil
}

// addCoupon discounts a quote once, however often it is asked.
func (m *market) addCoupon(user *account, id int64) (*quote, error) {
	q := user.quote
	if q == nil || q.ID != id {
		return nil, errNoQuote
	}
	if !q.Coupon {
		q.Coupon = true
		for product, price := range q.Prices {
			q.Prices[product] = wholeCents(price * (1 - couponDiscount))
		}
	}
	return q, nil
}

func wholeCents(dollars float64) float64 { return math.Round(dollars*100) / 100 }
