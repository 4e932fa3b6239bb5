// Command collector is the OTLP receiver of OpenTelemetry's collector, for tests. It is a module of its own, so that
// the collector's dependencies stay out of simload's.
//
// Its argument is the receiver's configuration as JSON. It prints "ready", and then a line of JSON for each request
// that it accepts. It exits when its standard input ends.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: collector CONFIGURATION")
	}
	if err := start(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
}

func start(ctx context.Context, configuration string) error {
	var fields map[string]any
	if err := json.Unmarshal([]byte(configuration), &fields); err != nil {
		return err
	}
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	if err := confmap.NewFromStringMap(fields).Unmarshal(config); err != nil {
		return err
	}
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: component.TelemetrySettings{
		Logger: zap.NewNop(), TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: metricnoop.NewMeterProvider(),
	}}
	traces, tracesErr := consumer.NewTraces(printTraces)
	metrics, metricsErr := consumer.NewMetrics(printMetrics)
	if err := errors.Join(tracesErr, metricsErr); err != nil {
		return err
	}
	if _, err := factory.CreateTraces(ctx, settings, config, traces); err != nil {
		return err
	}
	both, err := factory.CreateMetrics(ctx, settings, config, metrics) // one configuration gives one receiver
	if err != nil {
		return err
	}
	return both.Start(ctx, host{})
}

type host struct{}

func (host) GetExtensions() map[component.ID]component.Component { return nil }

// request is a line of the output. It has either Traces or Metrics: what the receiver decoded, as protobuf.
type request struct {
	Headers         map[string][]string
	Traces, Metrics []byte
}

func printTraces(ctx context.Context, traces ptrace.Traces) error {
	data, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	return errors.Join(err, printRequest(ctx, request{Traces: data}))
}

func printMetrics(ctx context.Context, metrics pmetric.Metrics) error {
	data, err := new(pmetric.ProtoMarshaler).MarshalMetrics(metrics)
	return errors.Join(err, printRequest(ctx, request{Metrics: data}))
}

var output sync.Mutex

func printRequest(ctx context.Context, r request) error {
	metadata := client.FromContext(ctx).Metadata
	r.Headers = map[string][]string{}
	for name := range metadata.Keys() {
		r.Headers[name] = metadata.Get(name)
	}
	output.Lock()
	defer output.Unlock()
	return json.NewEncoder(os.Stdout).Encode(r)
}
