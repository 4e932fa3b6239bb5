package client

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
)

// Each argument with a rule has a type of its own, so that a constant is
// checked in the plan even when the arguments beside it vary.

type settings struct {
	BaseURL        baseURL `sim:"base_url,required,target" doc:"Where requests go. No other host or port is contacted."`
	Headers        headers `sim:"headers" doc:"Sent with every request, unless the action has a header of the same name."`
	MaxConnections limit   `sim:"max_connections" doc:"The most connections that an agent opens; further requests wait. No limit if unset."`
	KeepAlive      bool    `sim:"keep_alive" default:"true" doc:"Whether a connection carries more than one request."`
}

type arguments struct {
	Method    method            `sim:"method" default:"GET" doc:"The request's method."`
	Path      *path             `sim:"path,segments" doc:"Added to base_url. Interpolated values are escaped."`
	URL       *string           `sim:"url" doc:"In place of path: an absolute or relative URL, used as it is."`
	Query     map[string]string `sim:"query" doc:"Parameters to escape and add to the URL."`
	Headers   headers           `sim:"headers" doc:"The request's headers."`
	Bearer    token             `sim:"bearer,sensitive" doc:"A token for the Authorization header."`
	BasicAuth *credentials      `sim:"basic_auth,sensitive" doc:"A username and password for the Authorization header."`
	JSON      sdk.JSON          `sim:"json" doc:"A value to send as a JSON body."`
	Body      *string           `sim:"body" doc:"Text to send as the body."`
}

func (a *arguments) Validate() error {
	switch {
	case a.Path != nil && a.URL != nil:
		return errors.New("path and url are both set; keep one of them")
	case a.JSON != "" && a.Body != nil:
		return errors.New("json and body are both set; keep one of them")
	case a.Bearer != "" && a.BasicAuth != nil:
		return errors.New("bearer and basic_auth are both set; keep one, or clear a default by setting it to null")
	}
	return nil
}

type baseURL string

func (u baseURL) Validate() error {
	_, err := parseBase(string(u))
	return err
}

type limit int32

func (l limit) Validate() error {
	if l < 1 {
		return errors.New("must be at least 1; leave it out for no limit")
	}
	return nil
}

type method string

func (m method) Validate() error {
	switch upper := strings.ToUpper(string(m)); {
	case !httpguts.ValidHeaderFieldName(string(m)):
		return errors.New(`must be one word, such as "GET" or "POST"`)
	case upper == "CONNECT":
		return errors.New("CONNECT opens a tunnel to another host, which http_request does not do")
	case upper != string(m):
		return fmt.Errorf("methods are written in capitals: use %q", upper)
	}
	return nil
}

type path string

func (p path) Validate() error {
	if strings.HasPrefix(string(p), "http://") || strings.HasPrefix(string(p), "https://") {
		return errors.New("this is a whole URL; set url in place of path")
	}
	return nil
}

var errControl = errors.New("must not hold a line break or another control character")

type token string

func (t token) Validate() error {
	if !httpguts.ValidHeaderFieldValue(string(t)) {
		return errControl
	}
	return nil
}

type credentials struct {
	Username string `sim:"username,required"`
	Password string `sim:"password"`
}

func (c *credentials) Validate() error {
	if strings.Contains(c.Username, ":") {
		return errors.New("a username must not hold a colon")
	}
	return nil
}

type headers map[string]string

// ownHeaders frame the request or mark it as a test.
var ownHeaders = []string{"Content-Length", "Transfer-Encoding", runHeader}

func (h headers) Validate() error {
	for name, value := range h {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%q is not a valid name for a header", name)
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("the value of %s %w", name, errControl)
		}
		for _, own := range ownHeaders {
			if strings.EqualFold(name, own) {
				return fmt.Errorf("simload sets %s itself; leave it out", own)
			}
		}
	}
	return nil
}
