package client

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
	"github.com/simload/simload/providers/internal/traffic"
)

type arguments struct {
	_        struct{}    `doc:"Calls a unary method, or one that answers with a stream."`
	Method   methodName  `sim:"method,required" doc:"The method, as package.Service/Method."`
	Message  sdk.JSON    `sim:"message" doc:"The request, in the JSON form of Protocol Buffers. Empty if unset."`
	Metadata metadataMap `sim:"metadata" doc:"Metadata, over that of the provider."`
}

type result struct {
	Status        string            `sim:"status" doc:"The name of the status code, such as OK or NOT_FOUND."`
	StatusMessage string            `sim:"status_message" doc:"The text that came with the status."`
	JSON          sdk.JSON          `sim:"json" doc:"The reply, or a stream's last message. Null if there was none."`
	Headers       map[string]string `sim:"headers" doc:"The metadata that came before the reply, by lower-case name."`
	Trailers      map[string]string `sim:"trailers" doc:"The metadata that came with the status, by lower-case name."`
	StatusDetails sdk.JSON          `sim:"status_details" doc:"The details that came with the status, as a list of Any."`
	FirstMessage  time.Duration     `sim:"first_message,timing" doc:"From the start of the service time to a stream's first message."`

	BytesSent     int64 `sim:"bytes_sent,counter"`
	BytesReceived int64 `sim:"bytes_received,counter"`
}

type message struct {
	JSON sdk.JSON `sim:"json" doc:"The message, in the same form as result.json."`

	BytesSent     int64 `sim:"bytes_sent,counter"`
	BytesReceived int64 `sim:"bytes_received,counter"`
}

// rpc is the state of one call in flight.
type rpc struct {
	*method
	channel       *channel     // the connection
	serverTypes   *serverTypes // finds the type of an Any by reflection
	maxReplyBytes int
	emit          func(message) error
	request       []byte
	lastMessage   []byte
	messageCount  int
	result        result
	watch         streamWatch
	bytes         traffic.Bytes
	attempt       sdk.Attempt
	requestID     exchange.RequestID // the request's own
}

func (c *Client) call(ctx context.Context, a arguments, emit func(message) error) (_ result, err error) {
	ch, err := c.channels.next(sdk.Worker(ctx))
	if err != nil {
		return result{}, err
	}
	x := rpc{channel: ch, serverTypes: c.serverTypes, maxReplyBytes: c.maxReplyBytes, emit: emit}
	md, err := c.requestMetadata(ctx, a.Metadata)
	if err != nil {
		return result{}, err
	}
	if len(a.Metadata)+len(c.metadata) > 0 {
		x.requestID.OfferAll(md)
	}
	defer x.describeAttempt(ctx, a.Method)
	ctx = metadata.NewOutgoingContext(ctx, md)
	x.method, err = c.catalog.find(ctx, a.Method, ch)
	if err != nil {
		return result{}, err
	}
	x.request, err = sdk.Reuse(ctx, func() ([]byte, error) { return x.encodeRequest(ctx, a.Message) })
	if err != nil {
		return result{}, err
	}
	if sdk.Tracing(ctx) {
		request := exchange.FormatMessage("> ", "message", string(cmp.Or(a.Message, "{}")))
		sdk.Trace(ctx, "> "+ch.address+x.path+"\n"+formatMetadata("> ", md)+request)
	}
	if err := x.channel.awaitReady(ctx); err != nil {
		return result{}, err
	}
	err = x.sendAndReceive(ctx)
	x.bytes.Add(ch.unclaimed.Take())
	x.result.BytesSent, x.result.BytesReceived = x.bytes.Sent, x.bytes.Received
	return x.result, err
}

// requestMetadata returns a call's metadata. own is the action's.
func (c *Client) requestMetadata(ctx context.Context, own metadataMap) (metadata.MD, error) {
	md := metadata.MD{runHeaderKey: {sdk.RunID(ctx)}}
	maps.Copy(md, c.metadata)
	err := own.addTo(md)
	httptext.AddTraceContext(ctx, md, strings.ToLower)
	return md, err
}

var serverStream = &grpc.StreamDesc{ServerStreams: true}

// sendAndReceive sends the request and reads the replies as a server stream, as a unary call is the same on the wire.
func (x *rpc) sendAndReceive(ctx context.Context) error {
	parent := &streamParent{ctx, &x.watch}
	streamCtx, cancel := context.WithCancel(parent)
	defer cancel()
	if sdk.CloseOnCancel(ctx, canceller(cancel)) != nil {
		return errors.Join(sdk.Ready(ctx), ctx.Err())
	}
	stream, err := x.channel.NewStream(streamCtx, serverStream, x.path, x.channel.callOptions...)
	if err != nil {
		return x.channel.classify(err)
	}
	defer func() { x.bytes = x.watch.takeBytes(stream) }()
	for err = stream.SendMsg(&x.request); err == nil; {
		if err = stream.RecvMsg(&x.lastMessage); err != nil {
			break
		}
		if err := x.handleMessage(ctx, stream); err != nil {
			return errors.Join(err, x.fillResult(ctx, stream, nil))
		}
	}
	sdk.StopClock(ctx)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if failure := x.transportError(ctx, stream, err, x.watch.hasStatus()); failure != nil {
		cancel()
		return errors.Join(failure, x.fillResult(ctx, stream, nil))
	}
	return x.finish(ctx, stream, status.Convert(err))
}

// handleMessage traces and emits the message that has just arrived in x.lastMessage.
func (x *rpc) handleMessage(ctx context.Context, stream grpc.ClientStream) (err error) {
	x.messageCount++
	if x.messageCount == 1 && x.IsStreamingServer() {
		x.result.FirstMessage = sdk.Elapsed(ctx)
	}
	if sdk.Tracing(ctx) {
		x.traceMessage(ctx, stream)
	}
	if !sdk.Streaming(ctx) {
		return nil
	}
	bytes := x.watch.peekBytes(stream)
	m := message{BytesSent: bytes.Sent, BytesReceived: bytes.Received}
	if sdk.WantsInMessage(ctx, "json") {
		if m.JSON, err = x.decodeReply(ctx, x.lastMessage); err != nil {
			return err
		}
	}
	return x.emit(m)
}

// transportError returns the error of a call that ended with err and has no usable status from the server, or nil.
func (x *rpc) transportError(ctx context.Context, stream grpc.ClientStream, err error, gotStatus bool) error {
	deadline, hasDeadline := ctx.Deadline()
	switch {
	case err == nil && x.messageCount != 1 && !x.IsStreamingServer():
		return exchange.Errorf("bad_response", "%s is unary, but sent %d messages", x.FullName(), x.messageCount)
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case hasDeadline && !time.Now().Before(deadline): // the server also knows the deadline, and noticed first
		return context.DeadlineExceeded
	case x.isOverLimit(stream, status.Convert(err)):
		return exchange.Errorf("reply_too_large", "a message is over the limit of %d bytes; raise max_reply_bytes",
			x.maxReplyBytes)
	case !gotStatus:
		return x.channel.classify(err)
	}
	return nil
}

// isOverLimit reports whether simload's gRPC client refused a reply as too large. A server that refuses the request may
// send the same text, which ends in "(SIZE vs. LIMIT)", but it sends no headers first.
func (x *rpc) isOverLimit(stream grpc.ClientStream, s *status.Status) bool {
	headers, _ := stream.Header()
	return headers != nil && s.Code() == codes.ResourceExhausted &&
		strings.HasSuffix(s.Message(), fmt.Sprintf(" vs. %d)", x.maxReplyBytes))
}

// finish fills in the result of a call that has a status, and returns a rejection unless the status is OK.
func (x *rpc) finish(ctx context.Context, stream grpc.ClientStream, s *status.Status) error {
	name, known := code.Code_name[int32(s.Code())] //nolint:gosec // any other number is unknown too
	if !known {
		name = code.Code_UNKNOWN.String()
	}
	x.result.Status, x.result.StatusMessage = name, s.Message()
	x.attempt.Status, x.attempt.HasStatus = int(s.Code()), true
	trailers := stream.Trailer()
	if sdk.Tracing(ctx) {
		sdk.Trace(ctx,
			exchange.FormatMessage("< ", "status", strings.TrimSpace(name+" "+s.Message()))+formatMetadata("< ", trailers))
	}
	if sdk.Wants(ctx, "status_details") || sdk.Tracing(ctx) {
		details := s.Proto().GetDetails()
		x.result.StatusDetails = x.decodeDetails(ctx, details)
		if len(details) > 0 {
			sdk.Trace(ctx, exchange.FormatMessage("< ", "details", string(x.result.StatusDetails)))
		}
	}
	err := x.fillResult(ctx, stream, trailers)
	if err != nil || s.Code() == codes.OK {
		return err
	}
	text := strings.TrimSpace("the target answered " + name + " " + s.Message())
	return exchange.Reject("status_"+strings.ToLower(name), text)
}

// fillResult adds what has arrived so far to the result. It needs no status, as `until` can end a stream without one.
func (x *rpc) fillResult(ctx context.Context, stream grpc.ClientStream, trailers metadata.MD) (err error) {
	if sdk.Wants(ctx, "headers") {
		headers, _ := stream.Header()
		x.result.Headers = flattenMetadata(headers)
	}
	if sdk.Wants(ctx, "trailers") {
		x.result.Trailers = flattenMetadata(trailers)
	}
	if x.messageCount > 0 && sdk.Wants(ctx, "json") {
		x.result.JSON, err = x.decodeReply(ctx, x.lastMessage)
	}
	return err
}

func (x *rpc) traceMessage(ctx context.Context, stream grpc.ClientStream) {
	if x.messageCount == 1 {
		headers, _ := stream.Header()
		sdk.Trace(ctx, formatMetadata("< ", headers))
	}
	text, err := x.decodeReply(ctx, x.lastMessage)
	if err != nil {
		text = sdk.JSON("(" + err.Error() + ")")
	}
	exchange.TraceMessage(ctx, x.messageCount-1, "message", string(text))
}

func formatMetadata(prefix string, md metadata.MD) string {
	var lines []string
	flat := flattenMetadata(md)
	for _, key := range httptext.AppendSortedKeys(nil, flat) {
		lines = append(lines, exchange.FormatHeader(key, flat[key]))
	}
	return exchange.FormatLines(prefix, lines)
}

// binarySuffix ends the name of an entry that holds bytes, which users write and read as base64.
const binarySuffix = "-bin"

var (
	runHeaderKey = strings.ToLower(httptext.RunHeader)
	validKey     = regexp.MustCompile(`^[\w.-]+$`)
	reservedKeys = []string{"content-type", "user-agent", "te", "host", "connection", runHeaderKey}
)

// metadataMap is metadata as written in a configuration.
type metadataMap map[string]string

func (f metadataMap) Validate() error { return f.addTo(metadata.MD{}) }

func (f metadataMap) addTo(md metadata.MD) error {
	for name, value := range f {
		key := strings.ToLower(name)
		switch {
		case !validKey.MatchString(name):
			return fmt.Errorf("the name %q may hold only letters, digits, dots, dashes and underscores", name)
		case strings.HasPrefix(key, "grpc-") || slices.Contains(reservedKeys, key):
			return fmt.Errorf("%s is set by gRPC or by simload; leave it out", key)
		case strings.HasSuffix(key, binarySuffix):
			content, err := base64.StdEncoding.DecodeString(value)
			if err != nil {
				return fmt.Errorf("the value of %s must be base64, as its name ends in -bin", key)
			}
			value = string(content)
		case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
			return fmt.Errorf(
				"the value of %s must be printable ASCII; for anything else, use base64 and a name that ends in -bin", key)
		}
		md[key] = []string{value}
	}
	return nil
}

func flattenMetadata(md metadata.MD) map[string]string {
	flat := make(map[string]string, len(md))
	for key, values := range md {
		if strings.HasSuffix(key, binarySuffix) {
			values = slices.Clone(values)
			for i, value := range values {
				values[i] = base64.StdEncoding.EncodeToString([]byte(value))
			}
		}
		flat[key] = strings.Join(values, ", ")
	}
	return flat
}
