package client

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	protobuf "google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// A Box has the wire form of a google.rpc.Status. Raw has that of an Any, for sending any bytes.
const (
	boxProto = `syntax = "proto3"; package box; import "google/protobuf/any.proto";
		message Box { repeated google.protobuf.Any items = 3; }
		message Raw { string url = 1; bytes value = 2; }
		message Raws { repeated Raw items = 3; }
		service Boxes { rpc Echo(%s) returns (Box); rpc Refuse(%[1]s) returns (Box); }`
	giftProto = `syntax = "proto3"; package gift; import "google/protobuf/any.proto";
		message Gift { string name = 1; google.protobuf.Any inside = 2; }`
	cardProto = `syntax = "proto3"; package card; message Card { int64 id = 1; }`
)

func refuseWithDetails(request *emptypb.Empty) error {
	s := &statuspb.Status{}
	if err := protobuf.Unmarshal(request.ProtoReflect().GetUnknown(), s); err != nil {
		return err
	}
	s.Code = int32(codes.FailedPrecondition)
	return status.ErrorProto(s)
}

// boxReflection knows the service, whose methods take input, and two files that it does not import.
func boxReflection(t *testing.T, input string) func(*grpc.Server) {
	files, err := protoFiles{
		{Name: "box.proto", Content: fmt.Appendf(nil, boxProto, input)},
		{Name: "gift.proto", Content: []byte(giftProto)},
		{Name: "card.proto", Content: []byte(cardProto)},
	}.compileUncached()
	if err != nil {
		t.Fatal(err)
	}
	return func(s *grpc.Server) {
		grpc_reflection_v1.RegisterServerReflectionServer(s, reflection.NewServerV1(reflection.ServerOptions{
			Services: s, DescriptorResolver: files,
		}))
	}
}

func boxFiles(input string, others ...string) string {
	return `,"proto_files":[` + strings.Join(append(others, file("box.proto", fmt.Sprintf(boxProto, input))), ",") + "]"
}

func send(method, items string) sdktest.Call {
	return call("box.Boxes/"+method, `,"message":{"items":`+items+"}")
}

func wantItems(t *testing.T, r *proto.Reply, path, items string) {
	t.Helper()
	if got := gjson.GetBytes(r.Result, path).Raw; !value.Parse(got).Equal(value.Parse(items)) {
		t.Errorf("got %s %s %s\nwant %s", r.Status, r.Error, got, items)
	}
}

// beforeLookups runs hook at each question to the server's reflection, and refuses it if the hook does.
func beforeLookups(hook func(grpc.ServerStream) error) grpc.ServerOption {
	return grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo,
		handler grpc.StreamHandler) error {
		if strings.Contains(info.FullMethod, "reflection") {
			if err := hook(stream); err != nil {
				return err
			}
		}
		return handler(service, stream)
	})
}

const (
	rawCard    = `[{"url":"x/card.Card","value":"CAc="}]`
	readCard   = `[{"@type":"x/card.Card","id":"7"}]`
	opaqueCard = `[{"@type":"x/card.Card","value":"CAc="}]`
)

func TestEveryAnyComesBackAsItWasSent(t *testing.T) {
	const items = `[{"@type":"type.googleapis.com/google.protobuf.StringValue","value":"a"},` +
		`{"@type":"x/google.protobuf.Duration","value":"1.500s"},` +
		`{"@type":"x/google.protobuf.Struct","value":{"a":[1,null]}},` +
		`{"@type":"x/google.protobuf.FieldMask","value":"a,b"},{},` +
		`{"@type":"x/google.rpc.ErrorInfo","reason":"STOCK","domain":"","metadata":{}},{"@type":"x/box.Box","items":[]},` +
		`{"@type":"x/gift.Gift","name":"a","inside":{"@type":"x/google.protobuf.Any",` +
		`"value":{"@type":"x/card.Card","id":"2733382000000000049"}}},` +
		`{"@type":"x/gift.Gift","name":"b","inside":{"@type":"x/no.Such","value":"AAH/"}},{"@type":"not a name","value":""}]`
	all := boxFiles("Box", file("gift.proto", giftProto), file("card.proto", cardProto))
	for name, c := range map[string]struct {
		server   *server
		settings string
	}{
		"reflection": {serve(t, boxReflection(t, "Box")), ""},
		"files":      {serve(t, nil), all},
		"both":       {serve(t, boxReflection(t, "Box")), boxFiles("Box")},
	} {
		t.Run(name, func(t *testing.T) {
			p := c.server.start(t, plain+c.settings)
			wantItems(t, p.Do(send("Echo", items)), "json.items", items)
			refused := p.Do(send("Refuse", items))
			want(t, refused, proto.Status_REJECTED, "status_failed_precondition", "")
			wantItems(t, refused, "status_details", items)
			want(t, p.Do(send("Echo", `[{"@type":"x/no.Such","id":1}]`)), proto.Status_FAILED, "invalid_argument",
				`has the type "no.Such"`)
		})
	}
}

func TestATypeInAReplyIsAskedForOnceWithTheCallsMetadata(t *testing.T) {
	s := serve(t, boxReflection(t, "Raws"), beforeLookups(func(stream grpc.ServerStream) error {
		if len(metadata.ValueFromIncomingContext(stream.Context(), "key")) == 0 {
			return status.Error(codes.Unauthenticated, "no key")
		}
		return nil
	}))
	p := s.start(t, plain+boxFiles("Raws")+`,"metadata":{"key":"a"}`)
	var calls []*sdktest.Pending
	for range 20 {
		calls = append(calls, p.Begin(send("Echo", rawCard)))
	}
	for _, pending := range calls {
		wantItems(t, pending.Wait(), "json.items", readCard)
	}
	if got := s.inquiries.Load(); got != 1 {
		t.Errorf("reflection was asked %d times", got)
	}
	const corrupt = `[{"url":"x/card.Card","value":"CA=="}]`
	want(t, p.Do(send("Echo", corrupt)), proto.Status_FAILED, "bad_response", "card.Card")
	wantItems(t, p.Do(send("Refuse", corrupt)), "status_details", `[{"@type":"x/card.Card","value":"CA=="}]`)
}

func TestASilentReflectionNeitherFailsNorSlowsTheService(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a timeout")
	}
	s := serve(t, boxReflection(t, "Raws"), beforeLookups(func(stream grpc.ServerStream) error {
		<-stream.Context().Done()
		return stream.Context().Err()
	}))
	echo := send("Echo", rawCard)
	echo.Timeout = 3 * time.Second
	began := time.Now()
	r := s.start(t, plain+boxFiles("Raws")).Do(echo)
	wantItems(t, r, "json.items", opaqueCard)
	// The wait is half of what the service time left of the timeout.
	service := time.Duration(r.ServiceNs)
	if r.Status != proto.Status_OK || time.Since(began)-service < (echo.Timeout-service)/4 {
		t.Errorf("got %v", r)
	}
}

func TestAFailedLookupIsMadeAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a backoff")
	}
	var down atomic.Bool
	down.Store(true)
	s := serve(t, boxReflection(t, "Box"), beforeLookups(func(grpc.ServerStream) error {
		if down.Load() {
			return status.Error(codes.Unavailable, "starting")
		}
		return nil
	}))
	p := s.start(t, plain+boxFiles("Box"))
	want(t, p.Do(send("Echo", readCard)), proto.Status_FAILED, "reflection", "card.Card", "starting")
	if got := s.calls.Load(); got != 0 {
		t.Errorf("the server had %d calls", got)
	}
	down.Store(false)
	for began := time.Now(); p.Do(send("Echo", readCard)).Status != proto.Status_OK; time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > 20*time.Second {
			t.Fatal("the type was never found")
		}
	}
}

func TestLookupsAreBounded(t *testing.T) {
	s := serve(t, boxReflection(t, "Raws"))
	items := make([]string, maxTypes+100)
	for i := range items {
		items[i] = fmt.Sprintf(`{"url":"x/no.Such%d"}`, i)
	}
	r := s.start(t, plain+boxFiles("Raws")).Do(send("Echo", "["+strings.Join(items, ",")+"]"))
	want(t, r, proto.Status_OK, "", fmt.Sprintf("no.Such%d", len(items)-1))
	if got := s.inquiries.Load(); got == 0 || got > maxTypes {
		t.Errorf("reflection was asked %d times", got)
	}
}
