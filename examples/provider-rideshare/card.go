package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/simload/simload/plugins/sdk"
)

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
		// As an error this would be no verdict, and the account would be tried for ever.
		return sdk.Verdict{Reason: "the rider cannot log in: " + err.Error()}, nil
	}
	reason := fmt.Sprintf("the card pays for %d of %d rides", p.CardRidesLeft, c.Rides)
	return sdk.Verdict{Healthy: p.CardRidesLeft >= c.Rides, Reason: reason}, err
}

func (m *market) replaceCard(ctx context.Context, c cardholder) error {
	_, err := m.asCardholder(ctx, c, http.MethodPost, "/v1/me/card")
	return err
}

// asCardholder logs in once for a restoration, whose check and fix are one client.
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
