package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"github.com/simload/simload/internal/lang/program"
)

// The libraries repeat a request that may succeed later, with pauses between these bounds, until its timeout.
const (
	minRetryPause = 200 * time.Millisecond
	maxRetryPause = 2 * time.Second
)

// quietLibraries keeps the libraries from printing. They would quote a variable that they cannot parse, such as a
// header with a key.
var quietLibraries = sync.OnceFunc(func() {
	otel.SetLogger(logr.Discard())
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
})

// connection is one signal's way to the collector. It has either http or grpc.
//
// The libraries read this process's OTEL_ variables, so every option that those could set is given to them.
type connection struct {
	*destination
	http *http.Client
	grpc *grpc.ClientConn
	// close releases the sockets.
	close func()
}

// connect sends nothing yet. onFailure gets the error of each request that fails, while it may still be repeated.
func connect(d *destination, onFailure func(error)) (*connection, error) {
	quietLibraries()
	config, err := d.tls.Config()
	if err != nil {
		return nil, err
	}
	if d.protocol != program.OTLPOverGRPC {
		transport := &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
			DialContext: (&net.Dialer{Timeout: d.timeout}).DialContext, TLSHandshakeTimeout: d.timeout,
			HTTP2: &http.HTTP2Config{SendPingTimeout: d.timeout},
		}
		client := &http.Client{
			Transport: observedTransport{transport, onFailure},
			// A redirect would take the headers to another host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
		return &connection{destination: d, http: client, close: transport.CloseIdleConnections}, nil
	}
	security, port := insecure.NewCredentials(), "80"
	if d.tls != nil {
		security, port = credentials.NewTLS(config), "443"
	}
	conn, err := grpc.NewClient("dns:///"+net.JoinHostPort(d.url.Hostname(), cmp.Or(d.url.Port(), port)),
		grpcOptions(d, security, onFailure)...)
	if err != nil {
		return nil, err
	}
	return &connection{destination: d, grpc: conn, close: func() { conn.Close() }}, nil
}

func grpcOptions(d *destination, security credentials.TransportCredentials, onFailure func(error)) []grpc.DialOption {
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: d.timeout}
	reconnect.Backoff.BaseDelay, reconnect.Backoff.MaxDelay = minRetryPause, maxRetryPause
	observe := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
		invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if s := status.Convert(err); err != nil && ctx.Err() == nil && s.Code() != codes.DeadlineExceeded {
			onFailure(fmt.Errorf("%s: %s", s.Code(), s.Message()))
		}
		return err
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(security), grpc.WithConnectParams(reconnect), grpc.WithDisableServiceConfig(),
		grpc.WithUnaryInterceptor(observe),
	}
	if d.gzip {
		options = append(options, grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
	}
	return options
}

type observedTransport struct {
	http.RoundTripper
	onFailure func(error)
}

func (t observedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	switch {
	case request.Context().Err() != nil:
	case err != nil:
		t.onFailure(err)
	case response.StatusCode >= http.StatusMultipleChoices:
		t.onFailure(fmt.Errorf("the collector answered %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
	}
	return response, err
}

func (c *connection) retry() otlptracehttp.RetryConfig {
	return otlptracehttp.RetryConfig{
		Enabled: true, InitialInterval: minRetryPause, MaxInterval: maxRetryPause, MaxElapsedTime: c.timeout,
	}
}

func (c *connection) spanClient(ctx context.Context) (otlptrace.Client, error) {
	if c.grpc != nil {
		client := otlptracegrpc.NewClient(otlptracegrpc.WithGRPCConn(c.grpc), otlptracegrpc.WithHeaders(c.headers),
			otlptracegrpc.WithTimeout(c.timeout), otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig(c.retry())))
		return client, client.Start(ctx)
	}
	compression := otlptracehttp.NoCompression
	if c.gzip {
		compression = otlptracehttp.GzipCompression
	}
	client := otlptracehttp.NewClient(otlptracehttp.WithHTTPClient(c.http), otlptracehttp.WithEndpointURL(c.url.String()),
		otlptracehttp.WithHeaders(c.headers), otlptracehttp.WithCompression(compression), otlptracehttp.WithRetry(c.retry()),
		otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf), otlptracehttp.WithTLSClientConfig(nil))
	return client, client.Start(ctx)
}

type metricClient interface {
	Export(context.Context, *metricdata.ResourceMetrics) error
}

func (c *connection) metricClient(ctx context.Context) (metricClient, error) {
	if c.grpc != nil {
		return otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithGRPCConn(c.grpc), otlpmetricgrpc.WithHeaders(c.headers),
			otlpmetricgrpc.WithTimeout(c.timeout), otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig(c.retry())))
	}
	compression := otlpmetrichttp.NoCompression
	if c.gzip {
		compression = otlpmetrichttp.GzipCompression
	}
	return otlpmetrichttp.New(ctx, otlpmetrichttp.WithHTTPClient(c.http), otlpmetrichttp.WithEndpointURL(c.url.String()),
		otlpmetrichttp.WithHeaders(c.headers), otlpmetrichttp.WithCompression(compression),
		otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig(c.retry())), otlpmetrichttp.WithTLSClientConfig(nil))
}

// partialSuccess is the libraries' error for a request that was accepted in part. Its type is not exported.
type partialSuccess interface {
	error
	ErrorType() string
}

var rejectedCount = regexp.MustCompile(`\((\d+) [a-z ]+ rejected\)$`)

// countRejected returns how many of the items of a request the collector did not take. A partial success with a
// warning rejects none.
func countRejected(err error, items int) int {
	if err == nil {
		return 0
	}
	if partial, ok := errors.AsType[partialSuccess](err); ok {
		if m := rejectedCount.FindStringSubmatch(partial.Error()); m != nil {
			n, _ := strconv.Atoi(m[1]) // it is the largest int if the number is too large
			return min(n, items)
		}
	}
	return items
}
