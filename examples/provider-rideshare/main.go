// Command provider-rideshare is the provider that the team behind the
// rideshare marketplace would ship: its booking API as typed actions, and a
// check that keeps test riders able to pay.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	response, err := m.transport.RoundTrip(request)
	if err != nil {
		return err // the SDK classifies connection errors, including those that are simload's own fault
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	if err != nil {
		return sdk.Kind(err, "bad_answer")
	}
	if sdk.Tracing(ctx) {
		sdk.Trace(ctx, fmt.Sprintf("> %s %s\n< %s", method, path, response.Status))
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%w: %s", sdk.Reject(fmt.Sprint("status_", response.StatusCode)), bytes.TrimSpace(reply))
	}
	return sdk.Kind(json.Unmarshal(reply, out), "bad_answer")
}
