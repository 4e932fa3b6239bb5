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
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/sony/gobreaker/v2"
)

const (
	maxAttempts    = 3
	firstBackoff   = 50 * time.Millisecond // it doubles
	attemptTimeout = 500 * time.Millisecond
	// breakerThreshold failed attempts in a row open the breaker. It lets one through after breakerCooldown.
	breakerThreshold = 6
	breakerCooldown  = 2 * time.Second

	// runHeader marks test traffic. Forwarding it lets an injected fault affect only that traffic.
	runHeader = "X-Simload-Run"
)

// badStatus is a response status other than 200.
type badStatus int

func (s badStatus) Error() string { return fmt.Sprint("status ", int(s)) }

// dependency is a client of one other service. It is also a flag.Value that takes the service's URL.
type dependency struct {
	path      string
	transport http.RoundTripper
	// origin is empty for the backend in this process.
	origin string
	// breaker is nil while resilience is off.
	breaker atomic.Pointer[gobreaker.CircuitBreaker[[]byte]]
}

func (d *dependency) String() string { return d.origin }

func (d *dependency) Set(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" || u.Host == "" {
		return errors.New("it must be a URL such as http://127.0.0.1:19001")
	}
	d.origin = "http://" + u.Host
	return nil
}

// setResilient switches retries, the timeout and the breaker together. The breaker starts closed.
func (d *dependency) setResilient(on bool) {
	if !on {
		d.breaker.Store(nil)
		return
	}
	d.breaker.Store(gobreaker.NewCircuitBreaker[[]byte](gobreaker.Settings{
		Timeout:     breakerCooldown,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= breakerThreshold },
		// A client that disconnects is not a failure of the dependency.
		IsExcluded: func(err error) bool { return errors.Is(err, context.Canceled) },
	}))
}

// callJSON calls the dependency on behalf of an incoming request.
func callJSON[Out, In any](d *dependency, incoming *http.Request, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	attempt := func(ctx context.Context) ([]byte, error) { return d.post(ctx, incoming, body) }
	answer, err := d.withResilience(incoming.Context(), attempt)
	if err == nil {
		err = json.Unmarshal(answer, &out)
	}
	return out, err
}

func (d *dependency) withResilience(ctx context.Context,
	attempt func(context.Context) ([]byte, error)) ([]byte, error) {
	breaker := d.breaker.Load()
	if breaker == nil {
		return attempt(ctx)
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstBackoff, Multiplier: 2, MaxInterval: time.Second}
	return backoff.Retry(ctx, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		answer, err := breaker.Execute(func() ([]byte, error) { return attempt(ctx) })
		if isBreakerRejection(err) {
			err = backoff.Permanent(err)
		}
		return answer, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxAttempts))
}

// isBreakerRejection reports whether the breaker refused the call without attempting it.
func isBreakerRejection(err error) bool {
	return errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests)
}

// post makes exactly one attempt. It uses POST because net/http always retries a GET after a connection reset.
func (d *dependency) post(ctx context.Context, incoming *http.Request, body []byte) ([]byte, error) {
	origin := d.origin
	if origin == "" {
		origin = fmt.Sprint("http://", incoming.Context().Value(http.LocalAddrContextKey))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, origin+d.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header[runHeader] = incoming.Header[runHeader]
	response, err := d.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
	if response.StatusCode != http.StatusOK {
		return nil, badStatus(response.StatusCode)
	}
	return answer, err
}
