package client

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

const (
	check = "grpc.health.v1.Health/Check"
	watch = "grpc.health.v1.Health/Watch"
)

var protos = `,"proto_files":[` + file("api/health.proto", "\uFEFFsyntax = 'proto3';\r\n"+`package grpc.health.v1;
	message Request { string service = 1; }
	message Response { enum Status { UNKNOWN = 0; SERVING = 1; NOT_SERVING = 2; } Status status = 1; }
	service Health { rpc Check(Request) returns (Response); rpc Watch(Request) returns (stream Response); }`) +
	"," + file("../api/shop/shop.proto", `syntax = "proto3"; package shop; import "shop/order.proto";
	service Shop { rpc Echo(Order) returns (Order); rpc Busy(Order) returns (Order);
	rpc Hang(Order) returns (Order); rpc Upload(stream Order) returns (Order); }`) +
	"," + file("../api/shop/order.proto", `syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto";
	message Order { uint64 order_id = 1; map<string, sint64> counts = 2; repeated float weights = 3; bytes seal = 4;
	google.protobuf.Timestamp placed_at = 5; Order parent = 6; optional string note = 7; bool paid = 8; }`) + "]"

func file(name, text string) string {
	return fmt.Sprintf(`{"name":%q,"content":%q}`, name, base64.StdEncoding.EncodeToString([]byte(text)))
}

type server struct {
	*grpc.Server
	health           *health.Server
	address          string
	calls, inquiries atomic.Int32
	hanging          chan struct{}
}

func serve(t *testing.T, reflect func(*grpc.Server), options ...grpc.ServerOption) *server {
	return serveOn(t, listen(t, "127.0.0.1:0"), reflect, options...)
}

func listen(t *testing.T, address string) net.Listener {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func serveOn(t *testing.T, l net.Listener, reflect func(*grpc.Server), options ...grpc.ServerOption) *server {
	s := &server{health: health.NewServer(), hanging: make(chan struct{}, 2)}
	s.Server = grpc.NewServer(append(options, grpc.UnknownServiceHandler(s.shop), grpc.StreamInterceptor(
		func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			if service != nil && strings.Contains(info.FullMethod, "reflection") {
				s.inquiries.Add(1)
			}
			return handler(service, stream)
		}))...)
	if healthpb.RegisterHealthServer(s, s.health); reflect != nil {
		reflect(s.Server)
	}
	s.address = l.Addr().String()
	go func() { _ = s.Serve(l) }()
	t.Cleanup(s.Stop)
	return s
}

// shop echoes any message, which Empty keeps as unknown fields.
func (s *server) shop(_ any, stream grpc.ServerStream) error {
	s.calls.Add(1)
	var order emptypb.Empty
	if err := stream.RecvMsg(&order); err != nil {
		return err
	}
	switch name, _ := grpc.MethodFromServerStream(stream); name {
	case "/shop.Shop/Echo":
		md, _ := metadata.FromIncomingContext(stream.Context())
		stream.SetTrailer(metadata.MD{"agent": md["user-agent"], "run": md["x-simload-run"], "key-bin": md["key-bin"]})
		_ = stream.SetHeader(metadata.MD{"tenant": md["tenant"]})
		return stream.SendMsg(&order)
	case "/box.Boxes/Echo":
		return stream.SendMsg(&order)
	case "/box.Boxes/Refuse":
		return refuseWithDetails(&order)
	case "/shop.Shop/Busy":
		return status.Error(codes.Unavailable, "try later")
	case "/shop.Shop/Hang":
		s.hanging <- struct{}{}
		<-stream.Context().Done()
		return status.FromContextError(stream.Context().Err()).Err()
	}
	return status.Error(codes.Unimplemented, "unknown service")
}

func (s *server) start(t *testing.T, more string) *sdktest.Provider {
	return sdktest.Start(t, Provider("dev"), fmt.Sprintf(`{"address":%q%s}`, s.address, more))
}

func call(method, more string) sdktest.Call {
	return sdktest.Call{Action: "call", Constants: fmt.Sprintf(`{"method":%q%s}`, method, more)}
}

func want(t *testing.T, r *proto.Reply, status proto.Status, kind string, texts ...string) {
	t.Helper()
	all := string(r.Result) + r.Error + r.Trace
	for _, text := range texts {
		if r.Status != status || r.ErrorKind != kind || !strings.Contains(all, text) {
			t.Errorf("got %s %q %s\nwant %s %q with %s", r.Status, r.ErrorKind, all, status, kind, text)
		}
	}
}

const plain = `,"plaintext":true`

func v1(s *grpc.Server) { reflection.RegisterV1(s) }

func v1alpha(s *grpc.Server) {
	grpc_reflection_v1alpha.RegisterServerReflectionServer(s, reflection.NewServer(reflection.ServerOptions{Services: s}))
}

// secured returns a server's option, and the tls block that trusts it.
func secured() (grpc.ServerOption, string) {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})
	return grpc.Creds(credentials.NewServerTLSFromCert(&lender.TLS.Certificates[0])),
		`,"tls":{"ca_file":` + file("ca.pem", string(ca)) + "}"
}

func TestHealthIsCheckedAndWatched(t *testing.T) {
	security, trust := secured()
	for name, c := range map[string]struct {
		server    *server
		settings  string
		inquiries int32
	}{
		"reflection":          {serve(t, v1), plain + `,"connections":3`, 1},
		"older reflection":    {serve(t, v1alpha), plain, 1},
		"files":               {serve(t, v1), plain + protos, 0},
		"reflection over TLS": {serve(t, v1, security), trust, 1},
		"files over TLS":      {serve(t, nil, security), trust + protos, 0},
	} {
		t.Run(name, func(t *testing.T) {
			p := c.server.start(t, c.settings)
			for _, pending := range []*sdktest.Pending{
				p.Begin(call(check, "")), p.Begin(call(check, "")), p.Begin(call("/"+check, "")),
			} {
				want(t, pending.Wait(), proto.Status_OK, "", `"status":"OK","status_message":"","json":{"status":"SERVING"}`)
			}
			want(t, p.Do(call(check, `,"message":{"service":"x"}`)), proto.Status_REJECTED, "status_not_found",
				`"NOT_FOUND","status_message":"unknown service","json":null`)
			watching := call(watch, "")
			watching.OnMessage = true
			stream := p.Begin(watching)
			want(t, stream.Next(), proto.Status_MESSAGE, "", `{"json":{"status":"SERVING"}}`)
			c.server.health.Shutdown()
			want(t, stream.Next(), proto.Status_MESSAGE, "", `{"json":{"status":"NOT_SERVING"}}`)
			stream.Cancel()
			want(t, stream.Wait(), proto.Status_CANCELLED, "", `"json":{"status":"NOT_SERVING"}`)
			if got := c.server.inquiries.Load(); got != c.inquiries {
				t.Errorf("reflection was asked %d times, want %d", got, c.inquiries)
			}
		})
	}
}

func TestMessagesAndMetadataComeBackWhole(t *testing.T) {
	p := serve(t, nil).start(t, plain+protos+`,"metadata":{"tenant":"a","Authorization":"Bearer secret"}`)
	const order = `{"order_id":18446744073709551615,"counts":{"a":-2733382000000000049,"b":0},` +
		`"weights":[0.1,"NaN"],"seal":"AAH/","placed_at":"2026-01-02T03:04:05Z",` +
		`"parent":{"order_id":0,"counts":{},"weights":[],"seal":"","placed_at":null,` +
		`"parent":null,"note":null,"paid":false},"note":"","paid":true}`
	echo := call("shop.Shop/Echo", `,"message":`+order+`,"metadata":{"Tenant":"b","key-bin":"AAH/"}`)
	echo.Trace = true
	want(t, p.Do(echo), proto.Status_OK, "", `"json":`+order, `{"content-type":"application/grpc","tenant":"b"}`,
		`"agent":"simload/dev`, `"key-bin":"AAH/","run":"test-run"`,
		"/shop.Shop/Echo\n> authorization: (sensitive)\n", "> message: "+order, "< message: "+order+"\n< status: OK\n")
}

func TestOnlyTheServersStatusIsAnAnswer(t *testing.T) {
	s := serve(t, nil)
	p := s.start(t, plain+protos+`,"max_reply_bytes":10`)
	want(t, p.Do(call("shop.Shop/Busy", "")), proto.Status_REJECTED, "status_unavailable", "try later")
	want(t, p.Do(call("shop.Shop/Echo", `,"message":{"note":"more than ten bytes"}`)), proto.Status_FAILED,
		"reply_too_large", "max_reply_bytes")
	strict := serve(t, nil, grpc.MaxRecvMsgSize(10)).start(t, plain+protos+`,"max_reply_bytes":10`)
	want(t, strict.Do(call("shop.Shop/Echo", `,"message":{"note":"more than ten bytes"}`)), proto.Status_REJECTED,
		"status_resource_exhausted", "larger")
	hang := call("shop.Shop/Hang", "")
	pending := p.Begin(hang)
	<-s.hanging
	hang.Timeout = 500 * time.Millisecond
	want(t, p.Do(hang), proto.Status_FAILED, "timeout", "500ms")
	s.Stop()
	want(t, pending.Wait(), proto.Status_FAILED, "connection_closed", s.address)
	want(t, s.start(t, plain).Do(call(check, "")), proto.Status_FAILED, "connection_refused", s.address)
	if got := s.calls.Load(); got != 4 {
		t.Errorf("the server had %d calls, want 4", got)
	}
}

func TestACallCancelledDuringReflectionWasNotSent(t *testing.T) {
	asked := make(chan struct{})
	s := serve(t, v1, grpc.ChainStreamInterceptor(func(_ any, stream grpc.ServerStream, _ *grpc.StreamServerInfo,
		_ grpc.StreamHandler) error {
		close(asked)
		<-stream.Context().Done()
		return nil
	}))
	pending := s.start(t, plain).Begin(call(check, ""))
	<-asked
	pending.Cancel()
	want(t, pending.Wait(), proto.Status_NOT_SENT, "", "")
}

func TestMistakesAreNamed(t *testing.T) {
	security, trust := secured()
	open, closed := serve(t, v1), serve(t, nil, security)
	for _, c := range []struct {
		server                             *server
		settings, method, more, kind, text string
	}{
		{open, plain, "grpc.health.v1.Health/Chek", "", "unknown_method", "it has Check"},
		{open, plain, "Health/Check", "", "unknown_method", "includes its package"},
		{open, plain, "grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "", "unsupported_method", "bidirectional"},
		{open, plain + protos, "shop.Shop/Upload", "", "unsupported_method", "takes a stream"},
		{open, plain, check, `,"message":{"servise":""}`, "invalid_argument", "servise"},
		{open, "", check, "", "tls", "plaintext = true"},
		{closed, "", check, "", "tls", "ca_file"},
		{closed, plain, check, "", "connection_closed", "plaintext"},
		{closed, trust, check, "", "reflection", "set proto_files"},
	} {
		want(t, c.server.start(t, c.settings).Do(call(c.method, c.more)), proto.Status_FAILED, c.kind, c.text)
	}
}

func TestThePlanRefusesWhatItCanSee(t *testing.T) {
	p := serve(t, nil).start(t, plain)
	settings := func(more string) sdktest.Call {
		return sdktest.Call{Constants: `{"address":"127.0.0.1:1"` + more + "}"}
	}
	for text, c := range map[string]sdktest.Call{
		"no scheme":           {Constants: `{"address":"http://127.0.0.1:1"}`},
		"leave out plaintext": settings(plain + `,"tls":{}`),
		"a.proto:2:":          settings(`,"proto_files":[` + file("a.proto", "syntax = 'proto3';\nmesage A {}") + "]"),
		"b.proto is imported": settings(`,"proto_files":[` + file("a.proto",
			"syntax = 'proto3'; import 'b.proto';") + "]"),
		"carriage return alone":  settings(`,"proto_files":[` + file("a.proto", "// shop\rsyntax = 'proto3';\r") + "]"),
		"package.Service/Method": call("grpc.health.v1.Health.Check", ""),
		"printable ASCII":        call(check, `,"metadata":{"a":"b\nc"}`),
		"set by gRPC":            call(check, `,"metadata":{"grpc-timeout":"1S"}`),
	} {
		if found := p.Validate(c).GetDiagnostics(); len(found) != 1 || !strings.Contains(found[0].Detail, text) {
			t.Errorf("got %v, want %q", found, text)
		}
	}
}
