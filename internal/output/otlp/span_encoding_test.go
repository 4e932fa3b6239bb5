package otlp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/sdk/resource"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/plugin/call"
)

// listAttributes returns NAME=VALUE for each attribute, but for those whose names start with one of skipped.
func listAttributes(attributes []*commonpb.KeyValue, skipped ...string) (list []string) {
next:
	for _, a := range attributes {
		for _, prefix := range skipped {
			if strings.HasPrefix(a.Key, prefix) {
				continue next
			}
		}
		text := a.Value.GetStringValue()
		if text == "" {
			text = fmt.Sprint(a.Value.GetIntValue())
		}
		if a.Value.GetBoolValue() {
			text = "true"
		}
		list = append(list, a.Key+"="+text)
	}
	return list
}

// sortedWords is for comparing attributes, whose order means nothing.
func sortedWords(text string) []string { return slices.Sorted(strings.FieldsSeq(text)) }

func TestSpansFollowTheSemanticConventions(t *testing.T) {
	attempt := func(provider, method, url string, status int, failure string, resends int) span.Span {
		x := call.Exchange{Method: method, URL: url, Status: status, HasStatus: status >= 0}
		return span.Span{Kind: span.Attempt, Name: "buy", Provider: provider, Exchange: x, Error: failure, Resends: resends}
	}
	cases := []struct {
		span span.Span
		want string
	}{
		{
			attempt("http", "GET", "https://a/1", 404, "", 0),
			"GET buy CLIENT UNSET server.address=a server.port=443 http.request.method=GET url.full=https://a/1 " +
				"http.response.status_code=404",
		}, {
			attempt("http", "GET", "http://[::1]:81/\xff", 503, "status_503", 2),
			"GET buy CLIENT ERROR server.address=::1 server.port=81 http.request.method=GET url.full=http://[::1]:81/\uFFFD " +
				"http.response.status_code=503 http.request.resend_count=2 error.type=503",
		}, {
			attempt("http", "PURGE", "http://a", -1, "timeout", 0),
			"HTTP buy CLIENT ERROR server.address=a server.port=80 http.request.method=_OTHER " +
				"http.request.method_original=PURGE url.full=http://a error.type=timeout",
		}, {
			attempt("grpc", "", "grpc://a:9/shop.Cart/Add", 5, "status_not_found", 1),
			"shop.Cart/Add CLIENT ERROR server.address=a server.port=9 rpc.system.name=grpc rpc.method=shop.Cart/Add " +
				"rpc.status_code=NOT_FOUND simload.resend_count=1 error.type=NOT_FOUND",
		}, {
			attempt("sql", "SELECT", "postgres://a:5432/shop", -1, "", 0),
			"buy CLIENT UNSET server.address=a server.port=5432 db.system.name=postgresql db.namespace=shop " +
				"db.operation.name=SELECT",
		},
		{attempt("websocket", "SEND", "ws://a/chat", -1, "", 0), "buy CLIENT UNSET server.address=a server.port=80"},
		{attempt("bank", "", "", -1, "declined", 0), "buy CLIENT ERROR error.type=declined"},
		{span.Span{Kind: span.Step, Name: "b.s", Error: "no stock"}, "b.s INTERNAL ERROR error.type=_OTHER"},
		{span.Span{Name: "b", Interrupted: true}, "b INTERNAL UNSET simload.interrupted=true"},
	}
	var batch []queuedSpan
	for _, c := range cases {
		batch = append(batch, queuedSpan{Span: c.span})
	}
	var request tracepb.ResourceSpans
	// Nothing of an earlier batch may stay in the messages.
	var encoder spanEncoder
	earlier := slices.Concat(batch, batch)
	slices.Reverse(earlier)
	encoder.encode(resource.Empty(), "1", earlier)
	encoded, err := proto.Marshal(encoder.encode(resource.Empty(), "1", batch)[0])
	if err := errors.Join(err, proto.Unmarshal(encoded, &request)); err != nil {
		t.Fatal(err)
	}
	for i, s := range request.ScopeSpans[0].Spans {
		got := fmt.Sprint(s.Name, " ", strings.TrimPrefix(s.Kind.String(), "SPAN_KIND_"), " ",
			strings.TrimPrefix(s.Status.GetCode().String(), "STATUS_CODE_"), " ",
			strings.Join(listAttributes(s.Attributes, "simload.action", "simload.client", "simload.session"), " "))
		if !slices.Equal(sortedWords(got), sortedWords(cases[i].want)) {
			t.Errorf("got  %s\nwant %s", got, cases[i].want)
		}
	}
}
