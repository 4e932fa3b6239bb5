package client

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/httptext"
)

// Each argument with a rule has its own type, so that a constant is validated in the plan even when other arguments
// vary.

type arguments struct {
	Method    method       `sim:"method" default:"GET" doc:"The request's method."`
	Path      *path        `sim:"path,segments" one_of:"place" doc:"Added to base_url. Interpolated values are escaped."`
	URL       *string      `sim:"url" one_of:"place" doc:"In place of path: an absolute URL, or one relative to base_url."`
	Query     parameters   `sim:"query" doc:"Parameters to escape and add to the URL: text, or a list for a repeated name."`
	Headers   headers      `sim:"headers" doc:"The request's headers."`
	Bearer    token        `sim:"bearer,sensitive" one_of:"login" doc:"A token for the Authorization header."`
	BasicAuth *credentials `sim:"basic_auth,sensitive" one_of:"login" doc:"A username and password for the Authorization header."`
	JSON      sdk.JSON     `sim:"json" one_of:"content" doc:"A value to send as a JSON body."`
	Form      parameters   `sim:"form" one_of:"content" doc:"Fields to send as a URL-encoded form: text, or a list for a repeated name."`
	Multipart parts        `sim:"multipart" one_of:"content" doc:"Fields to send as multipart/form-data: text, or objects with content or content_base64, filename and content_type, or a list of those for a repeated name."`
	Body      *string      `sim:"body" one_of:"content" doc:"Text to send as the body."`
	BodyFile  *string      `sim:"body_file,file" one_of:"content" doc:"A file to send as the body."`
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

type (
	token      = httptext.Token
	headers    = httptext.Headers
	parameters = httptext.Parameters
)

type credentials struct {
	Username string `sim:"username,required" doc:"The user's name, with no colon."`
	Password string `sim:"password" doc:"The user's password."`
}

func (c *credentials) Validate() error {
	if strings.Contains(c.Username, ":") {
		return errors.New("a username must not hold a colon")
	}
	return nil
}
