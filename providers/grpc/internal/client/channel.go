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
	"google.golang.org/grpc/status"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
	"github.com/simload/simload/providers/internal/roundrobin"
	"github.com/simload/simload/providers/internal/traffic"
)

// reconnectParams has a short backoff. Calls fail between attempts, so a long one would exaggerate an outage.
var reconnectParams = grpc.ConnectParams{
	Backoff: backoff.Config{
		BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 100 * time.Millisecond,
	},
	MinConnectTimeout: 20 * time.Second,
}

// channel is one gRPC connection, which reconnects when it breaks.
type channel struct {
	*grpc.ClientConn
	address string
	dialer  *roundrobin.Dialer
	// callOptions are for the actions' calls, and not for reflection.
	callOptions []grpc.CallOption
	// connectErr is why the last attempt to connect failed. The grpc package keeps only that error's text.
	connectErr atomic.Pointer[error]
	// unclaimed has the bytes that belong to no call, such as settings, pings and reflection. The next call to end takes
	// them.
	unclaimed traffic.Meter
}

func newChannel(s *settings, version string, dialer *roundrobin.Dialer) (*channel, error) {
	config, err := s.TLS.Config()
	if err != nil {
		return nil, err
	}
	ch := &channel{address: string(s.Address), dialer: dialer}
	ch.callOptions = []grpc.CallOption{grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(int(s.MaxReplyBytes))}
	security := insecure.NewCredentials()
	if !s.Plaintext {
		security = errorRecordingCredentials{credentials.NewTLS(config), ch}
	}
	security = countingCredentials{security, &ch.unclaimed}
	ch.ClientConn, err = grpc.NewClient("passthrough:///"+ch.address,
		grpc.WithTransportCredentials(security), grpc.WithContextDialer(ch.dial), grpc.WithNoProxy(),
		grpc.WithDisableRetry(), grpc.WithDisableServiceConfig(), grpc.WithConnectParams(reconnectParams),
		grpc.WithIdleTimeout(0), grpc.WithUserAgent(httptext.UserAgent(version)), grpc.WithStatsHandler(watcher{}),
		grpc.WithMaxHeaderListSize(httptext.MaxHeaderBytes))
	return ch, err
}

func (ch *channel) setConnectErr(err error) { ch.connectErr.Store(&err) }

func (ch *channel) dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := ch.dialer.Dial(ctx, net.Dialer{}, address)
	if err != nil {
		ch.setConnectErr(network.Classify(err, address))
		return nil, err
	}
	return &closeRecordingConn{Conn: socket, channel: ch}, nil
}

// closeRecordingConn sets the channel's connectErr when it is closed. That covers failures with no better known cause,
// such as a server that does not speak HTTP/2.
type closeRecordingConn struct {
	net.Conn
	channel *channel
	closed  atomic.Bool
}

func (w *closeRecordingConn) Close() error {
	wasClosed := w.closed.Swap(true)
	if !wasClosed {
		w.channel.setConnectErr(exchange.Errorf("connection_closed", "%s closed the connection, or does not speak gRPC; "+
			"check address, plaintext, and any client certificate", w.channel.address))
	}
	return w.Conn.Close()
}

// errorRecordingCredentials sets the channel's connectErr when a TLS handshake fails.
type errorRecordingCredentials struct {
	credentials.TransportCredentials
	channel *channel
}

func (h errorRecordingCredentials) ClientHandshake(ctx context.Context, authority string,
	socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	stream, info, err := h.TransportCredentials.ClientHandshake(ctx, authority, socket)
	if err == nil {
		return stream, info, nil
	}
	socket.Close()
	connectErr := network.ClassifyHandshake(err, h.channel.address)
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		connectErr = fmt.Errorf("%w; if the server has no TLS, set plaintext = true", connectErr)
	}
	h.channel.setConnectErr(connectErr)
	return nil, nil, err
}

// awaitReady returns nil once the channel is connected and the call may still be sent.
func (ch *channel) awaitReady(ctx context.Context) error {
	for {
		connState := ch.GetState()
		switch connectErr := ch.connectErr.Load(); {
		case connState == connectivity.Ready:
			return sdk.Ready(ctx)
		case connState == connectivity.Idle:
			ch.Connect()
		case connState == connectivity.TransientFailure && connectErr != nil:
			return *connectErr
		}
		changed := ch.WaitForStateChange(ctx, connState)
		if !changed {
			return ctx.Err()
		}
	}
}

// classify attaches a kind to the error of a call that got no status from the server.
func (ch *channel) classify(err error) error {
	s := status.Convert(err)
	switch {
	case strings.Contains(s.Message(), "RST_STREAM"):
		return exchange.Errorf("stream_reset", "%s reset the stream", ch.address)
	case s.Code() == codes.Unavailable && !strings.Contains(s.Message(), "HTTP status"):
		return network.Classify(io.ErrUnexpectedEOF, ch.address)
	}
	reason, _, _ := strings.Cut(s.Message(), "\n") // the body may follow
	return exchange.Errorf("bad_response", "the answer from %s is not gRPC: %s", ch.address, reason)
}

// streamParent is the parent of a stream's context. It has the call's values and deadline, but is never done, since
// context.WithCancel would start a goroutine to wait for that. sdk.CloseOnCancel cancels the stream instead.
type streamParent struct {
	context.Context
	watch *streamWatch
}

func (*streamParent) Done() <-chan struct{} { return nil }
func (*streamParent) Err() error            { return nil }

func (p *streamParent) Value(key any) any {
	if _, ok := key.(watchKey); ok {
		return p.watch
	}
	return p.Context.Value(key)
}

// canceller cancels a context when it is closed.
type canceller context.CancelFunc

func (cancel canceller) Close() error {
	cancel()
	return nil
}

// rawCodec passes messages as *[]byte, so that a request is encoded once, and a reply is decoded only if it is read,
// outside the service time.
type rawCodec struct{}

// Name is empty so that the content type is plain application/grpc.
func (rawCodec) Name() string { return "" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(*v.(*[]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*[]byte) = data.Materialize()
	return nil
}
