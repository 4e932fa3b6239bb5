package otlp

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/simload/simload/internal/load/span"
)

// The attributes of simload's own. Their names are a public interface.
const (
	runKey         attribute.Key = "simload.run"
	simulationKey  attribute.Key = "simload.simulation"
	populationKey  attribute.Key = "simload.population"
	routeKey       attribute.Key = "simload.route"
	actionKey      attribute.Key = "simload.action"
	clientKey      attribute.Key = "simload.client"
	sessionKey     attribute.Key = "simload.session"
	interruptedKey attribute.Key = "simload.interrupted"
	resendsKey     attribute.Key = "simload.resend_count"
	resultKey      attribute.Key = "simload.result"
	outcomeKey     attribute.Key = "simload.outcome"
	queueKey       attribute.Key = "simload.queue"
	counterKey     attribute.Key = "simload.counter"
	directionKey   attribute.Key = "simload.direction"
	signalKey      attribute.Key = "simload.signal"
)

// sampledLocalSpan is a span's flags: it was sampled, and its parent is known not to be remote.
const sampledLocalSpan = 1 | uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK)

// spanEncoder builds the protocol's messages directly. The SDK's spans would only be copied into these. It uses the
// same messages for each batch.
type spanEncoder struct{ messages []*tracepb.Span }

// encode returns a request that refers to batch, and is valid until the next call.
func (e *spanEncoder) encode(res *resource.Resource, version string, batch []queuedSpan) []*tracepb.ResourceSpans {
	for len(e.messages) < len(batch) {
		e.messages = append(e.messages, new(tracepb.Span))
	}
	var described []*commonpb.KeyValue
	for _, a := range res.Attributes() {
		text := &commonpb.AnyValue_StringValue{StringValue: validText(a.Value.AsString())}
		value := &commonpb.AnyValue{Value: text}
		described = append(described, &commonpb.KeyValue{Key: validText(string(a.Key)), Value: value})
	}
	scope := &tracepb.ScopeSpans{
		Scope: &commonpb.InstrumentationScope{Name: scopeName, Version: version}, SchemaUrl: semconv.SchemaURL,
		Spans: e.messages[:len(batch)],
	}
	shared := map[sharedKey]*sharedPart{}
	for i := range batch {
		s := &batch[i].Span
		key := sharedKeyOf(s)
		part := shared[key]
		if part == nil {
			part = newSharedPart(s)
			shared[key] = part
		}
		encodeSpan(scope.Spans[i], s, part)
	}
	return []*tracepb.ResourceSpans{{
		Resource: &resourcepb.Resource{Attributes: described}, SchemaUrl: res.SchemaURL(),
		ScopeSpans: []*tracepb.ScopeSpans{scope},
	}}
}

// sharedPart is what all spans with one sharedKey have in common. It is built once for a batch.
type sharedPart struct {
	name       string
	attributes attributes
}

type sharedKey struct {
	kind                                         span.Kind
	run, population, route, name, method, target string
}

func sharedKeyOf(s *span.Span) sharedKey {
	target := s.Exchange.URL
	if isHTTP(s) { // the path differs between the attempts of one action
		_, rest, _ := strings.Cut(target, "://")
		if i := strings.IndexAny(rest, "/?"); i >= 0 {
			target = target[:len(target)-len(rest)+i]
		}
	}
	return sharedKey{s.Kind, s.Run, s.Population, s.Route, s.Name, s.Exchange.Method, target}
}

// isHTTP reports whether a span is an HTTP request. A WebSocket's handshake is one, and its messages are not.
func isHTTP(s *span.Span) bool {
	x := &s.Exchange
	if s.Provider == "websocket" {
		return x.Method == "GET"
	}
	return x.Method != "" && strings.HasPrefix(x.URL, "http")
}

func newSharedPart(s *span.Span) *sharedPart {
	var a attributes
	name := a.addShared(s)
	return &sharedPart{validText(name), a}
}

// addShared adds the attributes of a sharedPart, and returns its name.
func (a *attributes) addShared(s *span.Span) (name string) {
	name = s.Name
	a.addText(runKey, s.Run)
	a.addText(simulationKey, s.Simulation)
	a.addText(populationKey, s.Population)
	a.addText(routeKey, s.Route)
	if s.Kind != span.Attempt {
		return name
	}
	a.addText(actionKey, s.Name)
	target, err := url.Parse(sharedKeyOf(s).target)
	if err != nil {
		target = &url.URL{}
	}
	a.addText(semconv.ServerAddressKey, target.Hostname())
	if port, err := strconv.Atoi(cmp.Or(target.Port(), defaultPorts[target.Scheme])); err == nil {
		a.addInt(semconv.ServerPortKey, int64(port))
	}
	method, path := s.Exchange.Method, strings.TrimPrefix(target.Path, "/")
	switch {
	case isHTTP(s) && knownMethods[method]:
		name = method + " " + s.Name
		a.addText(semconv.HTTPRequestMethodKey, method)
	case isHTTP(s):
		name = "HTTP " + s.Name
		a.addText(semconv.HTTPRequestMethodKey, "_OTHER")
		a.addText(semconv.HTTPRequestMethodOriginalKey, method)
	case s.Provider == "grpc":
		name = cmp.Or(path, s.Name)
		a.addText(semconv.RPCSystemNameKey, semconv.RPCSystemNameGRPC.Value.AsString())
		a.addText(semconv.RPCMethodKey, path)
	case s.Provider == "sql":
		a.addText(semconv.DBSystemNameKey, cmp.Or(databaseSystems[target.Scheme], "other_sql"))
		a.addText(semconv.DBNamespaceKey, path)
		a.addText(semconv.DBOperationNameKey, method)
	}
	return name
}

var (
	defaultPorts    = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}
	databaseSystems = map[string]string{"postgres": "postgresql", "postgresql": "postgresql", "mysql": "mysql"}
	knownMethods    = map[string]bool{
		"CONNECT": true, "DELETE": true, "GET": true, "HEAD": true, "OPTIONS": true,
		"PATCH": true, "POST": true, "PUT": true, "QUERY": true, "TRACE": true,
	}
)

// encodeSpan overwrites out with a message that refers to s.
func encodeSpan(out *tracepb.Span, s *span.Span, shared *sharedPart) {
	a := append(attributes(out.ProtoReflect().GetUnknown()[:0]), shared.attributes...)
	*out = tracepb.Span{
		TraceId: s.Context.TraceID[:], SpanId: s.Context.SpanID[:], Flags: sampledLocalSpan,
		Name: shared.name, Kind: tracepb.Span_SPAN_KIND_INTERNAL,
		StartTimeUnixNano: uint64(s.Start.UnixNano()), EndTimeUnixNano: uint64(s.End.UnixNano()),
	}
	if s.Parent != [8]byte{} {
		out.ParentSpanId = s.Parent[:]
	}
	a.addInt(clientKey, s.Client)
	a.addInt(sessionKey, s.Session)
	if s.Interrupted {
		a.addTrue(interruptedKey)
	}
	errorType := "_OTHER" // why a step or a session failed is free text
	if s.Kind == span.Attempt {
		out.Kind, errorType = tracepb.Span_SPAN_KIND_CLIENT, a.addExchange(s)
	}
	if s.Error != "" {
		a.addText(semconv.ErrorTypeKey, errorType)
		out.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: validText(s.Error)}
	}
	out.ProtoReflect().SetUnknown([]byte(a))
}

// addExchange adds the attributes of one attempt, and returns its error.type in case it failed.
func (a *attributes) addExchange(s *span.Span) (errorType string) {
	x, resends, errorType := &s.Exchange, resendsKey, s.Error
	switch {
	case isHTTP(s):
		resends = semconv.HTTPRequestResendCountKey
		a.addText(semconv.URLFullKey, x.URL)
		if x.HasStatus {
			a.addInt(semconv.HTTPResponseStatusCodeKey, int64(x.Status))
		}
		if x.Status >= 400 {
			errorType = strconv.Itoa(x.Status)
		}
	case s.Provider == "grpc" && x.HasStatus:
		name := code.Code(x.Status).String()
		a.addText(semconv.RPCStatusCodeKey, name)
		if x.Status != 0 {
			errorType = name
		}
	}
	if s.Resends > 0 {
		a.addInt(resends, int64(s.Resends))
	}
	return errorType
}

// validText replaces what is not UTF-8, which would make a whole request fail to encode.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
