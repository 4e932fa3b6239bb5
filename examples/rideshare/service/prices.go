package main

import (
	"math"
	"math/rand/v2"
)

const couponDiscount = 0.2

// quote prices one trip. The market picks the destination, so that clients need no map.
type quote struct {
	ID          int64 `json:"id"`
	Destination point `json:"destination"`
	Prices      fares `json:"prices"`
	ListPrice   bool  `json:"list_price"`
	Coupon      bool  `json:"coupon"`
}

func randomTrip() trip { return trip{Km: 1 + rand.Float64()} }

func (m *market) offerQuote(user *account, from point, t trip, prices fares, listed bool) *quote {
	m.lastQuote++
	user.quote = &quote{
		ID:          m.lastQuote,
		Destination: from.shifted(t.Km*1000, 2*math.Pi*rand.Float64()),
		Prices:      prices,
		ListPrice:   listed,
	}
	return user.quote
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
