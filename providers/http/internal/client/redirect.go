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

// followRedirect follows resp, the response to m, and replaces m with the new request. earlier counts the redirects
// that the call has followed already.
func (c *Client) followRedirect(ctx context.Context, a *arguments, m *preparedRequest, s *callState, resp *transport.Response, earlier int) (next transport.Response, err error) {
	if earlier == maxRedirects {
		return next, errRedirects
	}
	h, err := m.next(resp.Status, resp.Location)
	if err != nil {
		return next, err
	}
	if err = c.checkAllowed(h.Origin, "a redirect"); err != nil {
		return next, err
	}
	if *m, err = c.build(a, h, s); err != nil {
		return next, err
	}
	err = sdk.Ready(ctx)
	if err == nil {
		next, err = c.exchange(ctx, a, m, s)
	}
	if errors.Is(err, sdk.ErrNotSent) {
		// The first request was sent, so the call is an attempt.
		err = errStopped
	}
	return next, err
}

// next returns the hop that a browser would make for a redirect.
func (h hop) next(status int, location string) (hop, error) {
	to, err := h.resolve(location)
	if err != nil {
		return h, errBadLocation
	}
	h.crossOrigin = h.crossOrigin || !to.Same(h.Origin)
	h.parsedURL = parsedURL{to.Origin, httptext.Target(to.target)}
	moved := status == http.StatusMovedPermanently || status == http.StatusFound
	seeOther := status == http.StatusSeeOther && h.method != http.MethodGet && h.method != http.MethodHead
	if seeOther || moved && h.method == http.MethodPost {
		h.method, h.dropBody = http.MethodGet, true
	}
	return h, nil
}

func describesBody(name string) bool { return strings.HasPrefix(name, "content-") }

// mayBeCredential reports whether a header must not be sent to another origin. That holds for every header that is not
// known to be harmless, since an API key can have any name.
func mayBeCredential(name string) bool {
	switch name {
	case "host", "user-agent", "x-simload-run", "connection", "cache-control", "range",
		"accept", "accept-encoding", "accept-language", "content-type", "content-encoding", "content-language":
		return false
	}
	return true
}
