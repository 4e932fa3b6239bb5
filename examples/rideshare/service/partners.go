package main

import (
	"context"
	"errors"
	"net/http"
	"time"
)

const maxIdleConnections = 256

var (
	errNoPrices  = &refusal{http.StatusServiceUnavailable, "prices are unavailable"}
	errNoPayment = &refusal{http.StatusServiceUnavailable, "payments are unavailable; nothing was booked"}
)

// partners decides what the marketplace does when a service that it depends on fails.
type partners struct {
	pricing, tariffs, payments *dependency
	// bug makes the fallback depend on a list of known failures, which lacks a broken connection.
	bug bool
}

func newPartners() *partners {
	transport := &http.Transport{MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute}
	p := &partners{
		pricing:  &dependency{path: pricingPath, transport: transport},
		tariffs:  &dependency{path: tariffsPath, transport: transport},
		payments: &dependency{path: paymentsPath, transport: transport},
	}
	p.setResilient(true)
	return p
}

func (p *partners) setResilient(on bool) {
	for _, d := range []*dependency{p.pricing, p.tariffs, p.payments} {
		d.setResilient(on)
	}
}

// price falls back to list prices when pricing fails.
func (p *partners) price(cause *http.Request, t trip) (prices fares, listed bool, err error) {
	prices, err = ask[fares](p.pricing, cause, t)
	if listed = err != nil && (!p.bug || knownFailure(err)); listed {
		prices, err = ask[fares](p.tariffs, cause, t)
	}
	if err != nil {
		return nil, false, errNoPrices
	}
	return prices, listed, nil
}

func knownFailure(err error) bool {
	_, answered := errors.AsType[badStatus](err)
	return answered || shed(err) || errors.Is(err, context.DeadlineExceeded)
}

// reserve has no fallback: nobody rides without paying.
func (p *partners) reserve(cause *http.Request, c charge) (hold, error) {
	h, err := ask[hold](p.payments, cause, c)
	if err != nil {
		return hold{}, errNoPayment
	}
	return h, nil
}
