//go:build unix

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricpb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

var buildCollector = sync.OnceValues(func() (string, error) {
	binary := filepath.Join(filepath.Dir(usualBinary), "collector")
	out, err := exec.Command("go", "build", "-C", "../collector", "-buildvcs=false", "-o", binary, ".").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building the collector: %w\n%s", err, out)
	}
	return binary, nil
})

// collector is the OTLP receiver of OpenTelemetry's collector, with all that it has accepted.
type collector struct {
	// addresses are by protocol.
	addresses map[string]string

	mu        sync.Mutex
	headers   []map[string][]string
	spans     []exportedSpan
	exemplars []*metricpb.Exemplar
	// exports has the latest export of metrics from each process, by its service.instance.id.
	exports map[string]*metricpb.ResourceMetrics
}

type exportedSpan struct {
	*tracepb.Span
	service string
}

// startCollector serves both protocols. tls is the receiver's tls setting, as JSON.
func startCollector(t *testing.T, tls string) *collector {
	t.Helper()
	binary, err := buildCollector()
	must(t, err)
	c := &collector{
		addresses: map[string]string{"http/protobuf": unusedAddress(t), "grpc": unusedAddress(t)},
		exports:   map[string]*metricpb.ResourceMetrics{},
	}
	server := func(protocol string) string {
		if tls == "" {
			return fmt.Sprintf(`{"endpoint": %q, "include_metadata": true}`, c.addresses[protocol])
		}
		return fmt.Sprintf(`{"endpoint": %q, "include_metadata": true, "tls": %s}`, c.addresses[protocol], tls)
	}
	cmd := exec.Command(binary, fmt.Sprintf(`{"protocols": {"http": %s, "grpc": %s}}`,
		server("http/protobuf"), server("grpc")))
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	var reading sync.WaitGroup
	t.Cleanup(func() {
		stdin.Close()
		reading.Wait()
		must(t, cmd.Wait())
	})
	lines := bufio.NewReader(stdout)
	_, err = lines.ReadString('\n') // it is ready
	must(t, err)
	reading.Go(func() {
		for decoder := json.NewDecoder(lines); decoder.More(); {
			if err := c.readRequest(decoder); err != nil {
				t.Error(err)
				return
			}
		}
	})
	return c
}

func (c *collector) readRequest(from *json.Decoder) error {
	var request struct {
		Headers         map[string][]string
		Traces, Metrics []byte
	}
	var traces tracepb.TracesData
	var metrics metricpb.MetricsData
	if err := from.Decode(&request); err != nil {
		return err
	}
	if err := proto.Unmarshal(request.Traces, &traces); err != nil {
		return err
	}
	if err := proto.Unmarshal(request.Metrics, &metrics); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.headers = append(c.headers, request.Headers)
	for _, resource := range traces.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				c.spans = append(c.spans, exportedSpan{s, attribute(resource.Resource.Attributes, "service.name")})
			}
		}
	}
	for _, resource := range metrics.ResourceMetrics {
		c.exports[attribute(resource.Resource.Attributes, "service.instance.id")] = resource
		for _, m := range resource.ScopeMetrics[0].Metrics {
			for _, point := range m.GetExponentialHistogram().GetDataPoints() {
				c.exemplars = append(c.exemplars, point.Exemplars...)
			}
		}
	}
	return nil
}

// attribute returns a text or a whole number, or "".
func attribute(attributes []*commonpb.KeyValue, name string) string {
	for _, a := range attributes {
		if n, isInt := a.Value.Value.(*commonpb.AnyValue_IntValue); isInt && a.Key == name {
			return fmt.Sprint(n.IntValue)
		} else if a.Key == name {
			return a.Value.GetStringValue()
		}
	}
	return ""
}

// spansOf returns a service's spans of one kind.
func (c *collector) spansOf(service string, kind tracepb.Span_SpanKind) []exportedSpan {
	c.mu.Lock()
	defer c.mu.Unlock()
	isOther := func(s exportedSpan) bool { return s.service != service || s.Kind != kind }
	return slices.DeleteFunc(slices.Clone(c.spans), isOther)
}

// lineage returns a span and its ancestors, each as SERVICE:NAME. It ends with "?" if a parent is missing.
func (c *collector) lineage(s exportedSpan) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	names := s.service + ":" + s.Name
	for len(s.ParentSpanId) > 0 {
		i := slices.IndexFunc(c.spans, func(p exportedSpan) bool {
			return slices.Equal(p.TraceId, s.TraceId) && slices.Equal(p.SpanId, s.ParentSpanId)
		})
		if i < 0 {
			return names + " < ?"
		}
		s = c.spans[i]
		names += " < " + s.service + ":" + s.Name
	}
	return names
}

// metrics returns a metric from the latest export of each process.
func (c *collector) metrics(name string) (found []*metricpb.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, export := range c.exports {
		for _, m := range export.ScopeMetrics[0].Metrics {
			if m.Name == name {
				found = append(found, m)
			}
		}
	}
	return found
}

// sum adds up a counter. Each condition is NAME=VALUE, of an attribute.
func (c *collector) sum(name string, conditions ...string) (sum int) {
	for _, m := range c.metrics(name) {
		for _, point := range m.GetSum().DataPoints {
			differs := func(condition string) bool {
				name, want, _ := strings.Cut(condition, "=")
				return attribute(point.Attributes, name) != want
			}
			if !slices.ContainsFunc(conditions, differs) {
				sum += int(point.GetAsInt()) + int(point.GetAsDouble())
			}
		}
	}
	return sum
}

// activeClients returns the gauge of one process and population, or -1 before the first export.
func (c *collector) activeClients() int64 {
	gauges := c.metrics("simload.clients.active")
	if len(gauges) == 0 {
		return -1
	}
	return gauges[0].GetGauge().DataPoints[0].GetAsInt()
}

// wantHeader requires a header, with a name in lower case, in every request so far.
func (c *collector) wantHeader(t *testing.T, name, want string) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, headers := range c.headers {
		equal(t, "the header "+name, strings.Join(headers[name], ","), want)
	}
}
