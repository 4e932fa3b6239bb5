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
		d.attempt.Status, d.attempt.HasStatus = e.Status, true
		d.attempt.RequestID, d.attempt.Reply = s.req.id.Or(e.RequestID), body
		sdk.Describe(ctx, d.attempt)
		d.attempt.Reply = ""
	}
	descriptions.Put(d)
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
