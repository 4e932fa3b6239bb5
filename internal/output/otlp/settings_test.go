package otlp

import (
	"fmt"
	"maps"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// environmentOf takes NAME=VALUE entries. A name that starts with _ gets the prefix OTEL_EXPORTER_OTLP.
func environmentOf(entries ...string) program.Getenv {
	values := map[string]string{}
	for _, entry := range entries {
		if strings.HasPrefix(entry, "_") {
			entry = "OTEL_EXPORTER_OTLP" + entry
		}
		name, text, _ := strings.Cut(entry, "=")
		values[name] = text
	}
	return func(name string) (string, bool) {
		text, set := values[name]
		return text, set
	}
}

func mustResolve(t testing.TB, block program.OTLPValues, env ...string) *Settings {
	t.Helper()
	s, err := resolve(block, environmentOf(env...))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestWhereEachSignalGoes(t *testing.T) {
	type block = program.OTLPValues
	for _, c := range []struct {
		block     block
		env, want string
	}{
		{block{}, "_ENDPOINT=", "http://localhost:4318/v1/traces http://localhost:4318/v1/metrics"},
		{block{Protocol: "grpc"}, "_PROTOCOL=http/json", "grpc http://localhost:4317 grpc http://localhost:4317"},
		{block{}, "_ENDPOINT=https://a/otlp/", "https://a/otlp/v1/traces https://a/otlp/v1/metrics"},
		{block{}, "_ENDPOINT=http://a _TRACES_ENDPOINT=http://b/in", "http://b/in http://a/v1/metrics"},
		{block{Endpoint: "http://c"}, "_ENDPOINT=x _TRACES_ENDPOINT=http://b", "http://c/v1/traces http://c/v1/metrics"},
		{block{}, "_PROTOCOL=grpc _ENDPOINT=a:1 _METRICS_INSECURE=TRUE", "grpc https://a:1 grpc http://a:1"},
		{block{}, "_PROTOCOL=grpc _ENDPOINT=https://a:1 _INSECURE=true", "grpc https://a:1 grpc https://a:1"},
		{block{}, "_TRACES_PROTOCOL=grpc OTEL_METRICS_EXPORTER=none", "grpc http://localhost:4317 off"},
		{block{}, "OTEL_SDK_DISABLED=true", "off off"},
	} {
		s := mustResolve(t, c.block, strings.Fields(c.env)...)
		var got []string
		for _, d := range []*destination{s.traces, s.metrics} {
			if d == nil {
				got = append(got, "off")
			} else {
				got = append(got, strings.TrimPrefix(d.protocol+" "+d.url.String(), "http/protobuf "))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v with %s: got %s, want %s", c.block, c.env, got, c.want)
		}
	}
}

func TestTheEnvironmentGivesWhatTheBlockLeavesOut(t *testing.T) {
	s := mustResolve(t, program.OTLPValues{Headers: map[string]string{"X-Team": "block"}},
		"_HEADERS=x-team=env, Authorization = Basic%20abc+def==", "_METRICS_HEADERS=only=1", "_TIMEOUT=1500",
		"_METRICS_TIMEOUT=soon", "_TRACES_COMPRESSION=GZIP", "_METRICS_TEMPORALITY_PREFERENCE=Delta",
		"OTEL_METRIC_EXPORT_INTERVAL=2000", "OTEL_RESOURCE_ATTRIBUTES=service.name=a,zone=eu%2C1", "OTEL_SERVICE_NAME=b")
	got := fmt.Sprint(s.traces.headers, s.metrics.headers, s.traces.timeout, s.metrics.timeout, s.traces.gzip,
		s.metrics.gzip, s.delta, s.interval, s.resource, s.Warnings)
	const want = "map[authorization:Basic abc+def== x-team:block] map[only:1 x-team:block] 1.5s 10s true false true 2s " +
		"map[service.name:b zone:eu,1] " +
		"[OTEL_EXPORTER_OTLP_METRICS_TIMEOUT is ignored: it must be a whole number of milliseconds above 0]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if masked := s.mask("abc+def== is not of block"); masked != "(sensitive) is not of (sensitive)" {
		t.Errorf("a header's value is shown: %s", masked)
	}
	if plain := mustResolve(t, program.OTLPValues{}); plain.delta || plain.interval != 10*time.Second {
		t.Errorf("the defaults are %+v", plain)
	}
}

func TestErrorsNameTheSettingAndQuoteNoValue(t *testing.T) {
	type block = program.OTLPValues
	notPEM := &program.OTLPTLS{CA: &program.File{Content: []byte("hunter2")}}
	for _, c := range []struct {
		block     block
		env, want string
	}{
		{block{Endpoint: "hunter2:4318"}, "", "endpoint cannot be used: it must be a URL"},
		{block{Endpoint: "http://a:hunter2@b"}, "", "no user, password"},
		{block{Endpoint: "http://hunter2:70000"}, "", "port must be"},
		{block{Protocol: "hunter2"}, "", "protocol cannot be used"},
		{block{Headers: map[string]string{"a": "hunter2\n"}}, "", "line break"},
		{block{TLS: &program.OTLPTLS{}}, "", "does not start with https://"},
		{block{Endpoint: "https://a", TLS: notPEM}, "", "tls cannot be used: ca_file holds no certificate"},
		{block{}, "_HEADERS=hunter2", "OTEL_EXPORTER_OTLP_HEADERS cannot be used"},
		{block{}, "_HEADERS=a:hunter2=b", "a header's name"},
		{block{}, "_METRICS_PROTOCOL=http/json", "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL cannot be used"},
		{block{}, "_ENDPOINT=hunter2:4318", "OTEL_EXPORTER_OTLP_ENDPOINT cannot be used"},
		{block{Endpoint: "https://a"}, "_CLIENT_KEY=hunter2", "CLIENT_KEY cannot be used: its file cannot be read"},
		{block{Endpoint: "https://a"}, "_CERTIFICATE=settings.go", "CERTIFICATE cannot be used"},
	} {
		_, err := resolve(c.block, environmentOf(c.env))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v with %q: got %v, want %q", c.block, c.env, err, c.want)
		}
	}
}

func FuzzPairsSurviveEncoding(f *testing.F) {
	fuzztest.Run(f, 2000, []string{"a=1,b=x%20y", " a = b==, ,", "a", "=%zz"}, func(t *testing.T, text string) {
		got, err := parsePairs("key=" + url.PathEscape(text))
		if err != nil || !maps.Equal(got, map[string]string{"key": text}) {
			t.Fatalf("%q came back as %q, %v", text, got, err)
		}
		pairs, _ := parsePairs(text)
		for name := range pairs {
			if name == "" || strings.ContainsAny(name, ",=") {
				t.Fatalf("%q has the name %q", text, name)
			}
		}
	})
}
