package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/sse"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
)

const eventStream = "text/event-stream"

type event struct {
	Event string   `sim:"event" doc:"The event's type, which is \"message\" unless it names another."`
	ID    string   `sim:"id" doc:"The last id that the stream has named."`
	Data  string   `sim:"data" doc:"The event's data lines, joined with line feeds."`
	JSON  sdk.JSON `sim:"json" doc:"The data as JSON, or null if it is not JSON."`
}

// requestStream is request for an action with on_message. It is a separate function because its closure moves the
// call's state to the heap.
func (c *Client) requestStream(ctx context.Context, a arguments, emit func(event) error) (r result, err error) {
	var m preparedRequest
	var streamErr error
	s := c.newCallState(ctx)
	s.read.Stream = func(head transport.Response, body io.Reader) {
		s.handleResponse(ctx, &m, &head)
		r.fillHead(ctx, &m, &s, &head)
		streamErr = validateStream(&head)
		if streamErr == nil {
			r.FirstMessage, streamErr = c.emitEvents(ctx, body, emit)
		}
	}
	resp, err := c.fetch(ctx, &a, &m, &s)
	r.fillTimings(ctx, &s)
	if resp.Streamed {
		return r, streamErr
	}
	if err == nil {
		err = r.fill(ctx, &m, &s, &resp)
	}
	if err == nil {
		// A redirect that is not followed is not a stream either, so reject it.
		err = httptext.Rejection(r.Status)
	}
	return r, err
}

func validateStream(head *transport.Response) error {
	media, _, _ := strings.Cut(joinHeaders(head.Headers)["content-type"], ";")
	media = strings.TrimSpace(media)
	if !strings.EqualFold(media, eventStream) {
		return sdk.Kind(fmt.Errorf("the target answered %d %s with the Content-Type %q, and on_message needs %s",
			head.Status, http.StatusText(head.Status), media, eventStream), "not_event_stream")
	}
	if head.Encoding != "" && !strings.EqualFold(head.Encoding, "identity") {
		return sdk.Kind(errors.New(
			"the event stream is compressed; on_message needs it plain, as Accept-Encoding asks by default"), "bad_response")
	}
	return nil
}

// emitEvents emits each event until the stream ends, and returns when the first one arrived.
func (c *Client) emitEvents(ctx context.Context, body io.Reader,
	emit func(event) error) (first time.Duration, err error) {
	events, traced := sse.NewReader(body, c.maxReplyBytes), sdk.Tracing(ctx)
	for i := 0; err == nil; i++ {
		var e sse.Event
		if e, err = events.Next(); err != nil {
			break
		}
		if i == 0 {
			first = sdk.Elapsed(ctx)
		}
		if traced {
			exchange.TraceMessage(ctx, i, e.Type, e.Data)
		}
		err = emit(event{e.Type, e.ID, e.Data, sdk.JSON(e.Data)})
	}
	switch {
	case errors.Is(err, io.EOF):
		return first, nil
	case errors.Is(err, sse.ErrTooLarge):
		return first, sdk.Kind(fmt.Errorf("%w of %d bytes; raise max_reply_bytes", err, c.maxReplyBytes), "reply_too_large")
	}
	return first, err
}
