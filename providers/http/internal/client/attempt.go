package client

import (
	"context"
	"strings"
	"sync"
	"unicode/utf8"
	"unsafe"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/exchange"
)

// description is the memory in which a call describes its last request for a sample. Calls reuse it.
type description struct {
	attempt sdk.Attempt
	excerpt transport.Excerpt
	url     []byte
	ownID   exchange.RequestID // the request's
}

var descriptions = sync.Pool{New: func() any { return new(description) }}

// newDescription returns an empty description, which finishDescription takes back.
func newDescription() *description {
	d := descriptions.Get().(*description)
	d.attempt = sdk.Attempt{}
	d.excerpt.Reset()
	return d
}

// describeRequest starts the description anew, with a request that is about to be sent.
func (d *description) describeRequest(ctx context.Context, req *preparedRequest) {
	d.excerpt.Reset()
	d.ownID = req.id
	d.url = append(append(d.url[:0], req.Scheme...), "://"...)
	d.url = append(append(d.url, req.Host...), req.target...)
	d.attempt = sdk.Attempt{
		Method: req.method, URL: unsafe.String(unsafe.SliceData(d.url), len(d.url)), RequestID: req.id.Value,
	}
	sdk.Describe(ctx, d.attempt)
}

// finishDescription adds what has come of the last response. body is its text, if the configuration reads that.
func (s *callState) finishDescription(ctx context.Context, body string) {
	d := s.description
	if e := &d.excerpt; e.Status != 0 {
		if body == "" {
			body = excerptText(ctx, e)
		}
		body = exchange.WholeCharacters(body)
		for _, credential := range s.req.derived {
			body = exchange.Mask(body, credential)
		}
		d.attempt.Status, d.attempt.HasStatus = e.Status, true
		d.attempt.RequestID, d.attempt.Reply = d.ownID.Or(e.RequestID), body
		sdk.Describe(ctx, d.attempt)
		d.attempt.Reply = ""
	}
	descriptions.Put(d)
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
