package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"os"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// withTracing continues the trace of each request, if OTEL_EXPORTER_OTLP_ENDPOINT names a collector that speaks HTTP.
// flush sends the last spans.
func withTracing(ctx context.Context, next http.Handler) (_ http.Handler, flush func(context.Context) error, _ error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") == "" {
		return next, func(context.Context) error { return nil }, nil
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, nil, err
	}
	// The default sampler follows the caller's decision.
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter),
		sdktrace.WithResource(resource.NewWithAttributes(semconv.SchemaURL, semconv.ServiceName("shop"))))
	handler := otelhttp.NewHandler(next, "shop",
		otelhttp.WithTracerProvider(provider), otelhttp.WithPropagators(propagation.TraceContext{}))
	return handler, provider.Shutdown, nil
}

// withRequestID answers with the request's X-Request-Id, or with a new one.
func withRequestID(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", cmp.Or(r.Header.Get("X-Request-Id"), rand.Text()))
		next.ServeHTTP(w, r)
	})
}
