package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/httptext"
)

const maxRedirects = 10

var (
	errRedirects = sdk.Kind(
		fmt.Errorf("the target redirected more than %d times; set follow_redirects = false to see the first", maxRedirects),
		"too_many_redirects")
	errBadLocation = sdk.Kind(
		errors.New("the target redirected to something other than an HTTP URL, or to one with a password in it"),
		"bad_response")
	errStopped = sdk.Kind(
		errors.New("a redirect was not followed, as simload was stopping or had lost its heartbeat; if it was not stopped, give it more CPU"),
		"generator_stopped")
)

// redirect follows resp, which answered m after earlier redirects, and leaves the new request in m.
func (c *Client) redirect(ctx context.Context, a *arguments, m *message, v *visit, resp *transport.Response, earlier int) (next transport.Response, err error) {
	if earlier == maxRedirects {
		return next, errRedirects
	}
	h, err := m.after(resp.Status, resp.Location)
	if err != nil {
		return next, err
	}
	if err = c.admit(h.Origin, "a redirect"); err != nil {
		return next, err
	}
	if *m, err = c.compose(a, h, v); err != nil {
		return next, err
	}
	if err = sdk.Ready(ctx); err == nil {
		next, err = c.exchange(ctx, a, m, v)
	}
	if errors.Is(err, sdk.ErrNotSent) {
		// The first request was sent, so the call is an attempt.
		err = errStopped
	}
	return next, err
}

// after is the hop that a browser would make next.
func (h hop) after(status int, location string) (hop, error) {
	to, err := h.resolve(location)
	if err != nil {
		return h, errBadLocation
	}
	h.abroad = h.abroad || !to.Same(h.Origin)
	h.place = place{to.Origin, httptext.Target(to.target)}
	moved := status == http.StatusMovedPermanently || status == http.StatusFound
	seeOther := status == http.StatusSeeOther && h.method != http.MethodGet && h.method != http.MethodHead
	if seeOther || moved && h.method == http.MethodPost {
		h.method, h.bodiless = http.MethodGet, true
	}
	return h, nil
}

func describesBody(name string) bool { return strings.HasPrefix(name, "content-") }

// staysHome is true of every header that is not known to be harmless, since
// an API key can have any name.
func staysHome(name string) bool {
	switch name {
	case "host", "user-agent", "x-simload-run", "connection", "cache-control", "range",
		"accept", "accept-encoding", "accept-language", "content-type", "content-encoding", "content-language":
		return false
	}
	return true
}
