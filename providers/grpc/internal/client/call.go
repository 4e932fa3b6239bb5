package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/httptext"
	"github.com/simload/simload/providers/internal/network"
	"github.com/simload/simload/providers/internal/tracing"
)

type arguments struct {
	_        struct{}   `doc:"Calls a unary method, or one that answers with a stream."`
	Method   methodName `sim:"method,required" doc:"The method, as package.Service/Method."`
	Message  sdk.JSON   `sim:"message" doc:"The request, in the JSON form of Protocol Buffers. Empty if unset."`
	Metadata fields     `sim:"metadata" doc:"Metadata, over that of the provider."`
}

type result struct {
	Status        string            `sim:"status" doc:"The name of the status code, such as OK or NOT_FOUND."`
	StatusMessage string            `sim:"status_message" doc:"The text that came with the status."`
	JSON          sdk.JSON          `sim:"json" doc:"The reply, or a stream's last message. Null if there was none."`
	Headers       map[string]string `sim:"headers" doc:"The metadata that came before the reply, by lower-case name."`
	Trailers      map[string]string `sim:"trailers" doc:"The metadata that came with the status, by lower-case name."`
	StatusDetails sdk.JSON          `sim:"status_details" doc:"The details that came with the status, as a list of Any."`
	FirstMessage  time.Duration     `sim:"first_message,timing" doc:"From the start of the service time to a stream's first message."`
}

type message struct {
	JSON sdk.JSON `sim:"json" doc:"The message, in the same form as result.json."`
}

// exchange is one call on its way.
type exchange struct {
	*method
	channel     *channel
	serverTypes *serverTypes
	limit       int
	deliver     func(message) error
	request     []byte
	last        []byte
	received    int
	result      result
}

func (c *Client) call(ctx context.Context, a arguments, deliver func(message) error) (_ result, err error) {
	x := exchange{channel: c.channels[c.turn.Add(1)%uint64(len(c.channels))], serverTypes: c.serverTypes, limit: c.maxReplyBytes, deliver: deliver}
	md := metadata.MD{runKey: {sdk.RunID(ctx)}}
	if err := errors.Join(c.metadata.addTo(md), a.Metadata.addTo(md)); err != nil {
		return result{}, err
	}
	ctx = metadata.NewOutgoingContext(ctx, md)
	x.method, err = c.catalog.find(ctx, a.Method, func(service string) (*protoregistry.Files, error) { return x.channel.describe(ctx, service) })
	if err != nil {
		return result{}, err
	}
	if x.request, err = sdk.Reuse(ctx, func() ([]byte, error) { return x.encodeRequest(ctx, a.Message) }); err != nil {
		return result{}, err
	}
	if sdk.Tracing(ctx) {
		sdk.Trace(ctx, "> "+x.channel.address+x.path+"\n"+describe("> ", md)+tracing.Labelled("> ", "message", string(cmp.Or(a.Message, "{}"))))
	}
	if err := x.channel.await(ctx); err != nil {
		return result{}, err
	}
	err = x.run(ctx)
	return x.result, err
}

// run treats every method as a stream from the server, which on the wire it is.
func (x *exchange) run(ctx context.Context) error {
	watched, answered := watchTrailers(ctx)
	watched, cancel := context.WithCancel(watched)
	defer cancel()
	stream, err := x.channel.NewStream(watched, &grpc.StreamDesc{ServerStreams: true}, x.path,
		grpc.ForceCodecV2(verbatim{}), grpc.MaxCallRecvMsgSize(x.limit))
	if err != nil {
		return x.channel.unanswered(err)
	}
	for err = stream.SendMsg(&x.request); err == nil; {
		if err = stream.RecvMsg(&x.last); err != nil {
			break
		}
		if refused := x.take(ctx, stream); refused != nil {
			return errors.Join(refused, x.fill(ctx, stream, nil))
		}
	}
	sdk.StopClock(ctx)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if failure := x.failure(ctx, stream, err, answered.Load()); failure != nil {
		cancel()
		return errors.Join(failure, x.fill(ctx, stream, nil))
	}
	return x.conclude(ctx, stream, status.Convert(err))
}

// take handles the message that has just come.
func (x *exchange) take(ctx context.Context, stream grpc.ClientStream) (err error) {
	if x.received++; x.received == 1 && x.IsStreamingServer() {
		x.result.FirstMessage = sdk.Elapsed(ctx)
	}
	if sdk.Tracing(ctx) {
		x.traceMessage(ctx, stream)
	}
	if !sdk.Streaming(ctx) {
		return nil
	}
	var m message
	if sdk.WantsInMessage(ctx, "json") {
		if m.JSON, err = x.decodeReply(ctx, x.last); err != nil {
			return err
		}
	}
	return x.deliver(m)
}

// failure is nil if the call, which ended with err, has a status from the server.
func (x *exchange) failure(ctx context.Context, stream grpc.ClientStream, err error, answered bool) error {
	deadline, bounded := ctx.Deadline()
	switch {
	case err == nil && x.received != 1 && !x.IsStreamingServer():
		return sdk.Kind(fmt.Errorf("%s is unary, but sent %d messages", x.FullName(), x.received), "bad_response")
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded && !time.Now().Before(deadline): // the server, which is told the deadline, noticed first
		return context.DeadlineExceeded
	case x.overLimit(stream, status.Convert(err)):
		return sdk.Kind(fmt.Errorf("a message is over the limit of %d bytes; raise max_reply_bytes", x.limit), "reply_too_large")
	case !answered:
		return x.channel.unanswered(err)
	}
	return nil
}

// overLimit tells this side's refusal of a reply from a server's refusal of the
// request, which may have the same words but comes with no headers before it.
func (x *exchange) overLimit(stream grpc.ClientStream, s *status.Status) bool {
	headers, _ := stream.Header()
	return headers != nil && s.Code() == codes.ResourceExhausted && strings.HasSuffix(s.Message(), fmt.Sprintf(" vs. %d)", x.limit))
}

func (x *exchange) conclude(ctx context.Context, stream grpc.ClientStream, s *status.Status) error {
	name, known := code.Code_name[int32(s.Code())] //nolint:gosec // any other number is unknown too
	if !known {
		name = code.Code_UNKNOWN.String()
	}
	x.result.Status, x.result.StatusMessage = name, s.Message()
	trailers := stream.Trailer()
	if sdk.Tracing(ctx) {
		sdk.Trace(ctx, tracing.Labelled("< ", "status", strings.TrimSpace(name+" "+s.Message()))+describe("< ", trailers))
	}
	if sdk.Wants(ctx, "status_details") || sdk.Tracing(ctx) {
		details := s.Proto().GetDetails()
		x.result.StatusDetails = x.decodeDetails(ctx, details)
		if len(details) > 0 {
			sdk.Trace(ctx, tracing.Labelled("< ", "details", string(x.result.StatusDetails)))
		}
	}
	if err := x.fill(ctx, stream, trailers); err != nil || s.Code() == codes.OK {
		return err
	}
	return network.Refusal("status_"+strings.ToLower(name), strings.TrimSpace("the target answered "+name+" "+s.Message()))
}

// fill adds what has come so far to the result, as `until` ends a stream before its status.
func (x *exchange) fill(ctx context.Context, stream grpc.ClientStream, trailers metadata.MD) (err error) {
	if sdk.Wants(ctx, "headers") {
		headers, _ := stream.Header()
		x.result.Headers = flatten(headers)
	}
	if sdk.Wants(ctx, "trailers") {
		x.result.Trailers = flatten(trailers)
	}
	if x.received > 0 && sdk.Wants(ctx, "json") {
		x.result.JSON, err = x.decodeReply(ctx, x.last)
	}
	return err
}

func (x *exchange) traceMessage(ctx context.Context, stream grpc.ClientStream) {
	if x.received == 1 {
		headers, _ := stream.Header()
		sdk.Trace(ctx, describe("< ", headers))
	}
	text, err := x.decodeReply(ctx, x.last)
	if err != nil {
		text = sdk.JSON("(" + err.Error() + ")")
	}
	tracing.Message(ctx, x.received-1, "message", string(text))
}

func describe(prefix string, md metadata.MD) string {
	var lines []string
	flat := flatten(md)
	for _, key := range httptext.AppendSortedKeys(nil, flat) {
		lines = append(lines, tracing.Header(key, flat[key]))
	}
	return tracing.Lines(prefix, lines)
}
