package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/httptext"
	"github.com/simload/simload/providers/internal/network"
	"github.com/simload/simload/providers/internal/release"
)

// redialing is brisk because calls fail between two attempts, which would
// otherwise make an outage look longer than it was.
var redialing = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 100 * time.Millisecond},
	MinConnectTimeout: 20 * time.Second,
}

// channel is one connection, which is made again when it breaks.
type channel struct {
	*grpc.ClientConn
	address string
	names   *network.Names
	// fault is why the last attempt to connect failed. grpc keeps only its text.
	fault atomic.Pointer[error]
}

func newChannel(s *settings, names *network.Names) (*channel, error) {
	config, err := s.TLS.Config()
	if err != nil {
		return nil, err
	}
	ch := &channel{address: string(s.Address), names: names}
	security := insecure.NewCredentials()
	if !s.Plaintext {
		security = handshaker{credentials.NewTLS(config), ch}
	}
	ch.ClientConn, err = grpc.NewClient("passthrough:///"+ch.address,
		grpc.WithTransportCredentials(security), grpc.WithContextDialer(ch.dial), grpc.WithNoProxy(),
		grpc.WithDisableRetry(), grpc.WithDisableServiceConfig(), grpc.WithConnectParams(redialing), grpc.WithIdleTimeout(0),
		grpc.WithUserAgent(release.UserAgent), grpc.WithStatsHandler(trailerWatch{}), grpc.WithMaxHeaderListSize(httptext.MaxHeaderBytes))
	return ch, err
}

func (ch *channel) blame(err error) { ch.fault.Store(&err) }

func (ch *channel) dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := ch.names.Dial(ctx, net.Dialer{}, address)
	if err != nil {
		ch.blame(network.Failure(err, address))
		return nil, err
	}
	return &socketWatch{Conn: socket, channel: ch}, nil
}

// socketWatch blames its own closing for a failure that has no better known
// cause, such as a server that does not speak HTTP/2.
type socketWatch struct {
	net.Conn
	channel *channel
	closed  atomic.Bool
}

func (w *socketWatch) Close() error {
	if !w.closed.Swap(true) {
		err := fmt.Errorf("%s closed the connection, or does not speak gRPC; check address, plaintext, and any client certificate", w.channel.address)
		w.channel.blame(sdk.Kind(err, "connection_closed"))
	}
	return w.Conn.Close()
}

type handshaker struct {
	credentials.TransportCredentials
	channel *channel
}

func (h handshaker) ClientHandshake(ctx context.Context, authority string, socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	stream, info, err := h.TransportCredentials.ClientHandshake(ctx, authority, socket)
	if err == nil {
		return stream, info, nil
	}
	socket.Close()
	fault := network.HandshakeFailure(err, h.channel.address)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		fault = fmt.Errorf("%w; if the server has no TLS, set plaintext = true", fault)
	}
	h.channel.blame(fault)
	return nil, nil, err
}

// await returns nil once the channel is connected and the call may still be sent.
func (ch *channel) await(ctx context.Context) error {
	for {
		state := ch.GetState()
		switch fault := ch.fault.Load(); {
		case state == connectivity.Ready:
			return sdk.Ready(ctx)
		case state == connectivity.Idle:
			ch.Connect()
		case state == connectivity.TransientFailure && fault != nil:
			return *fault
		}
		if !ch.WaitForStateChange(ctx, state) {
			return ctx.Err()
		}
	}
}

// unanswered names the error of a call to which the server gave no status.
func (ch *channel) unanswered(err error) error {
	s := status.Convert(err)
	switch {
	case strings.Contains(s.Message(), "RST_STREAM"):
		return sdk.Kind(fmt.Errorf("%s reset the stream", ch.address), "stream_reset")
	case s.Code() == codes.Unavailable && !strings.Contains(s.Message(), "HTTP status"):
		return network.Failure(io.ErrUnexpectedEOF, ch.address)
	}
	reason, _, _ := strings.Cut(s.Message(), "\n") // the body may follow
	return sdk.Kind(fmt.Errorf("the answer from %s is not gRPC: %s", ch.address, reason), "bad_response")
}

type answeredKey struct{}

// watchTrailers returns a flag that is set when the server sends a call's
// status. An error alone does not tell, as grpc makes up statuses of its own.
func watchTrailers(ctx context.Context) (context.Context, *atomic.Bool) {
	answered := new(atomic.Bool)
	return context.WithValue(ctx, answeredKey{}, answered), answered
}

type trailerWatch struct{}

func (trailerWatch) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (trailerWatch) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (trailerWatch) HandleConn(context.Context, stats.ConnStats)                       {}

func (trailerWatch) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if _, ok := event.(*stats.InTrailer); ok {
		if answered, ok := ctx.Value(answeredKey{}).(*atomic.Bool); ok {
			answered.Store(true)
		}
	}
}

// verbatim passes messages as *[]byte, so that a request can be encoded once,
// and a reply after the clock has stopped or not at all.
type verbatim struct{}

// Name is empty for the plain content type, application/grpc.
func (verbatim) Name() string { return "" }

func (verbatim) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(*v.(*[]byte))}, nil
}

func (verbatim) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*[]byte) = data.Materialize()
	return nil
}
