package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"pgregory.net/rapid"

	"github.com/simload/simload/internal/testing/nettest"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/providers/internal/traffic"
)

// serverCounting counts a server's bytes inside its security.
type serverCounting struct {
	credentials.TransportCredentials
	counter *nettest.Counter
}

func (s serverCounting) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	stream, info, err := s.TransportCredentials.ServerHandshake(socket)
	return s.counter.Conn(stream), info, err
}

func TestBytesEqualTheServers(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	for settings, security := range map[string]credentials.TransportCredentials{
		`,"plaintext":true`:                 insecure.NewCredentials(), // by reflection
		`,"tls":{"insecure":true}` + protos: credentials.NewServerTLSFromCert(&certified.TLS.Certificates[0]),
	} {
		var counter nettest.Counter
		var total nettest.Bytes
		s := serve(t, func(g *grpc.Server) { reflection.Register(g) }, grpc.Creds(serverCounting{security, &counter}),
			grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(1<<30))
		p := s.start(t, settings)
		total.Add(p.Do(call(check, "")).Counters)
		total.Add(p.Do(call(check, `,"message":{"service":"`+strings.Repeat("x", 100_000)+`"}`)).Counters)
		watching := call(watch, "")
		watching.OnMessage = true
		stream := p.Begin(watching)
		stream.Next()
		stream.Cancel()
		total.Add(stream.Wait().Counters)
		counter.Settle(t, func() nettest.Bytes {
			total.Add(p.Do(call(check, "")).Counters)
			return total
		})
	}
}

func TestEachCallIsChargedItsOwnFrames(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	p := s.start(t, `,"plaintext":true`+protos)
	hanging := p.Begin(call("shop.Shop/Hang", `,"metadata":{"token":"`+strings.Repeat(rand.Text(), 200)+`"}`))
	<-s.hanging
	if n := p.Do(call(check, "")).Counters; n[0] > 500 || n[1] > 500 {
		t.Errorf("a small call was charged %v", n)
	}
	hanging.Cancel()
	if n := hanging.Wait().Counters; n[0] < 3000 {
		t.Errorf("a call with large metadata was charged %v", n)
	}
}

// sink is a connection that accepts any write.
type sink struct{ net.Conn }

func (sink) Write(p []byte) (int, error) { return len(p), nil }

func TestFramesAreCountedHoweverTheyAreSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		text.WriteString(http2.ClientPreface)
		framer := http2.NewFramer(&text, nil)
		want := map[uint32]int64{0: int64(text.Len())}
		write := func(kind http2.FrameType, id uint32, size int) {
			_ = framer.WriteRawFrame(kind, 0, id, make([]byte, size))
			want[id] += int64(frameHeaderBytes + size)
		}
		write(http2.FrameHeaders, 1, 3)
		write(http2.FrameHeaders, 3, 0)
		for _, id := range rapid.SliceOf(rapid.SampledFrom([]uint32{0, 1, 3})).Draw(t, "streams") {
			write(http2.FrameData, id, rapid.IntRange(0, 300).Draw(t, "size"))
		}
		write(http2.FrameRSTStream, 3, 4)
		var unclaimed traffic.Meter
		conn := newCountingConn(sink{}, &unclaimed)
		for rest := text.String(); rest != ""; {
			n := min(rapid.IntRange(1, 200).Draw(t, "part"), len(rest))
			_, _ = conn.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		got := []int64{unclaimed.Take().Sent}
		// No call takes stream 3, so the second sweep gives it up. Stream 1 has not ended, and is kept.
		conn.take(0, time.Now().Add(sweepInterval))
		got = append(got, unclaimed.Take().Sent)
		conn.take(0, time.Now().Add(3*sweepInterval))
		got = append(got, unclaimed.Take().Sent, conn.take(1, time.Now()).Sent, int64(len(conn.streams)))
		if fmt.Sprint(got) != fmt.Sprint([]int64{want[0], 0, want[3], want[1], 0}) {
			t.Fatalf("counted %v of %v", got, want)
		}
	})
}

func TestCallsAreDescribedAndTraced(t *testing.T) {
	t.Parallel()
	// The server gives the call an id that shows the trace context that it received.
	s := serve(t, nil, grpc.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			md, _ := metadata.FromIncomingContext(ctx)
			_ = grpc.SetTrailer(ctx, metadata.Pairs("x-request-id", fmt.Sprint(md["traceparent"], md["baggage"])))
			return handler(ctx, request)
		}))
	p := s.start(t, `,"plaintext":true`+protos)
	span := &proto.SpanContext{TraceId: []byte("0000000000000000"), SpanId: []byte("11111111")}
	const serving = `{"status":"SERVING"}`
	for _, c := range []struct {
		more string
		span *proto.SpanContext
		want string
	}{
		{"", nil, "0 [] [] " + serving},
		{`,"message":{"service":"x"},"metadata":{"X-Request-Id":"own"}`, nil, "5 own unknown service"},
		{"", span, "0 [00-30303030303030303030303030303030-3131313131313131-00] [simload.run=test-run] " + serving},
		{`,"metadata":{"traceparent":"t","baggage":"a=1"}`, span, "0 [t] [a=1,simload.run=test-run] " + serving},
	} {
		one := call(check, c.more)
		one.Span = c.span
		d := p.Do(one).Details
		got := fmt.Sprintf("%s %s %d %s %s", d.Method, d.Url, *d.Status, d.RequestId, d.Reply)
		if want := check + " grpc://" + s.address + "/" + check + " " + c.want; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	s.Stop()
	if d := p.Do(call(check, "")).Details; string(d.Method) != check || d.Status != nil {
		t.Errorf("a call with no answer is described as %v", d)
	}
}
