package client

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/exchange"
)

// describeAttempt describes the call's last request, and what has come of its response. body is the response's text, if
// the configuration reads that. Describing at the end is enough, since the handler returns as soon as its call ends.
func (s *callState) describeAttempt(ctx context.Context, body string) {
	e := &s.stats.Excerpt
	if body == "" {
		body = excerptText(ctx, e)
	}
	body = exchange.WholeCharacters(body)
	for _, credential := range s.req.derived {
		body = exchange.Mask(body, credential)
	}
	sdk.Describe(ctx, sdk.Attempt{
		Method: s.req.method, URL: s.req.url, Status: e.Status, HasStatus: e.Status != 0,
		RequestID: s.req.id.Or(e.RequestID), Reply: body,
	})
	e.Release()
}

// derivedCredentials returns the credentials of a request that the provider has encoded. contentType is the body's.
func (c *Client) derivedCredentials(a *arguments, contentType string) (encoded []string) {
	if user := a.BasicAuth; user != nil {
		encoded = append(encoded, strings.TrimPrefix(basicAuth(user.Username, user.Password), basicScheme))
	}
	if proxy := c.dialer.ProxyAuthorization; proxy != "" {
		encoded = append(encoded, strings.TrimPrefix(proxy, basicScheme))
	}
	if a.Form != nil {
		encoded = append(encoded, recodedFields(a.Form, contentType)...)
	}
	return encoded
}

// excerptText decompresses the start of a body, and converts it to UTF-8.
func excerptText(ctx context.Context, e *transport.Excerpt) string {
	body := e.Body()
	if body == "" {
		return ""
	}
	if e.Encoding != "" {
		if sdk.AwaitMemory(ctx) != nil {
			return ""
		}
		// The body is cut short, so an error is to be expected.
		body, _ = (&transport.Response{Body: body, Encoding: e.Encoding}).Decode(sdk.MaxReplyBytes)
	}
	// Valid UTF-8 is left unchanged whatever its declared charset, since decoding could keep a secret from being masked.
	if whole := exchange.WholeCharacters(body); utf8.ValidString(whole) && strings.IndexByte(whole, 0) < 0 {
		return whole
	}
	return exchange.ReplyText(decodeIfText(body, e.ContentType))
}
