//go:build unix

package e2e

import (
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/simload/simload/internal/testing/natstest"
)

const traceEverything = "tracing { percent = 100 }"

func (w *workspace) exportOTLP(lines ...string) {
	w.write("export.sim.hcl", "simload {\nexport \"otlp\" {\n"+strings.Join(lines, "\n")+"\n}\n}\n")
}

// dropNote returns the report's note about what the export dropped, or "".
func (w *workspace) dropNote() string {
	type notes struct{ Notes []struct{ Kind, Text string } }
	for _, note := range decode[notes](w.run(exitOK, "report", "-json")).Notes {
		if note.Kind == "export_dropped" {
			return note.Text
		}
	}
	return ""
}

func TestOTLPAgreesWithTheReport(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		inParallel(t, protocol, func(t *testing.T) {
			authority := natstest.NewAuthority(t, "collector")
			own := authority.Client("simload@example.com", time.Now().Add(time.Hour))
			c := startCollector(t, fmt.Sprintf(`{"cert_file": %q, "key_file": %q, "client_ca_file": %[1]q}`,
				authority.CertFile, authority.KeyFile))
			w := newWorkspace(t).withEnv("TEAM=blue", "OTEL_EXPORTER_OTLP_HEADERS=x-team=red,x-zone=eu%201",
				"OTEL_EXPORTER_OTLP_COMPRESSION=gzip", "OTEL_EXPORTER_OTLP_CERTIFICATE="+authority.CertFile,
				"OTEL_EXPORTER_OTLP_ENDPOINT=http://"+refusingAddress(t))
			w.exportOTLP(fmt.Sprintf("endpoint = %q\nprotocol = %q", "https://"+c.addresses[protocol], protocol),
				`headers = { X-Team = env("TEAM") }`,
				fmt.Sprintf("tls {\ncert_file = %q\nkey_file = %q\n}", own.CertFile, own.KeyFile))
			w.write("main.sim.hcl", `
action "http_request" "buy" {
  path     = "/work"
  query    = { name = "Ada Lovelace" }
  outcomes = { orders = 2 }
}
behavior "buying" {
  step "buy" { do = [action.buy, action.fail] }
}
simulation "main" {
  `+traceEverything+`
  population "users" {
    behaviors      = { buying = 1 }
    clients        = 2
    total_sessions = 20
  }
}`)
			w.run(exitOK, "plan", "-out", "saved.plan").prints("+ export.otlp.headers  (sensitive)")
			w.run(exitFailed, "apply", "saved.plan").omits("The OTLP export")
			w.awaitQuiet() // the agent sends nothing later that would replace the totals
			wantMetricsOfTheReport(t, c, w)
			wantSpansOfBuying(t, c, w)
			c.wantHeader(t, "x-team", "blue")
			c.wantHeader(t, "x-zone", "eu 1")
		})
	}
}

func wantMetricsOfTheReport(t *testing.T, c *collector, w *workspace) {
	r := w.report()
	m := r.Metrics
	equal(t, "the report's count", m.Count, 40)
	await(t, "every session in the metrics", func() bool { return c.sum("simload.sessions") == 20 })
	equal(t, "attempts", c.sum("simload.actions", "simload.run="+r.Run, "simload.simulation=main"), m.Count)
	equal(t, "failed", c.sum("simload.actions", "simload.result=failed", "simload.action=fail"), m.Failed)
	equal(t, "errors", c.sum("simload.action.errors", "error.type=status_500"), m.Errors["status_500"])
	equal(t, "sessions", c.sum("simload.sessions.started", "simload.population=users"), m.Sessions.Started)
	equal(t, "orders", c.sum("simload.outcomes", "simload.outcome=orders"), 40)
	type withBytes struct {
		Metrics struct{ Bytes struct{ Sent, Received int } }
	}
	bytes := decode[withBytes](w.run(exitOK, "report", "-json")).Metrics.Bytes
	equal(t, "bytes sent", c.sum("simload.bytes", "simload.direction=sent"), bytes.Sent)
	equal(t, "bytes received", c.sum("simload.bytes", "simload.direction=received"), bytes.Received)
	await(t, "every attempt's span", func() bool { return len(c.spansOf("simload", tracepb.Span_SPAN_KIND_CLIENT)) == 40 })
	spans := c.spansOf("simload", tracepb.Span_SPAN_KIND_CLIENT)
	for _, point := range c.metrics("simload.action.latency")[0].GetExponentialHistogram().DataPoints {
		want := m.Action[attribute(point.Attributes, "simload.action")]
		equal(t, "latencies", int(point.Count), want.Count)
		if math.Abs(point.GetMax()*1000-want.Latency.Max)+math.Abs(point.GetMin()*1000-want.Latency.Min) > 0.002 {
			t.Errorf("got latencies from %v to %v s, want %+v ms", point.GetMin(), point.GetMax(), want.Latency)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.exemplars) == 0 {
		t.Error("no export has an exemplar")
	}
	for _, x := range c.exemplars {
		if !slices.ContainsFunc(spans, func(s exportedSpan) bool { return slices.Equal(s.SpanId, x.SpanId) }) {
			t.Errorf("the exemplar %v is of no span", x)
		}
	}
}

func wantSpansOfBuying(t *testing.T, c *collector, w *workspace) {
	await(t, "every step and session", func() bool {
		return len(c.spansOf("simload", tracepb.Span_SPAN_KIND_INTERNAL)) == 40
	})
	counts := map[string]int{}
	for _, s := range c.spansOf("simload", tracepb.Span_SPAN_KIND_CLIENT) {
		path := strings.TrimPrefix(attribute(s.Attributes, "url.full"), w.target.url)
		counts[fmt.Sprint(c.lineage(s), " ", path, " ", attribute(s.Attributes, "http.response.status_code"), " ",
			s.Status.GetCode())]++
		if strings.Contains(s.String(), "Lovelace") {
			t.Errorf("a span has a query's value: %v", s)
		}
	}
	const parents = " < simload:buying.buy < simload:buying "
	equal(t, "spans", fmt.Sprint(counts), fmt.Sprint(map[string]int{
		"simload:GET buy" + parents + "/work 200 STATUS_CODE_UNSET":  20,
		"simload:GET fail" + parents + "/fail 500 STATUS_CODE_ERROR": 20,
	}))
}

func TestATraceContinuesIntoTheShop(t *testing.T) {
	t.Parallel()
	c := startCollector(t, "")
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + c.addresses["http/protobuf"]
	service := startServiceWithEnv(t, "shop", []string{endpoint, "OTEL_BSP_SCHEDULE_DELAY=50"})
	w := newWorkspace(t).withEnv(endpoint)
	w.copyExample("tracing")
	w.apply(exitOK, service, "-var=duration=1s").omits("The OTLP export")
	var served []exportedSpan
	await(t, "a span of the shop for each request, with all its ancestors", func() bool {
		served = c.spansOf("shop", tracepb.Span_SPAN_KIND_SERVER)
		isOrphan := func(s exportedSpan) bool { return strings.HasSuffix(c.lineage(s), "?") }
		return len(served) >= w.report().Metrics.Count && !slices.ContainsFunc(served, isOrphan)
	})
	lineages := map[string]bool{}
	traces := map[string]bool{}
	for _, s := range served {
		lineages[c.lineage(s)], traces[hex.EncodeToString(s.TraceId)] = true, true
	}
	equal(t, "lineages", fmt.Sprint(lineages), fmt.Sprint(map[string]bool{
		"shop:POST /oauth/token < simload:POST fetch_token < simload:visit.log_in < simload:visit":    true,
		"shop:GET /api/products < simload:GET search < simload:visit.look < simload:visit":            true,
		"shop:GET /api/products/{id} < simload:GET view_product < simload:visit.look < simload:visit": true,
	}))
	equal(t, "traces", len(traces), w.report().Metrics.Sessions.Started)

	type samples struct {
		Samples []struct {
			Link      string
			TraceID   string `json:"trace_id"`
			RequestID string `json:"request_id"`
		}
	}
	slowest := decode[samples](w.run(exitOK, "samples", "-json")).Samples[0]
	if !traces[slowest.TraceID] || !strings.HasSuffix(slowest.Link, slowest.TraceID) || slowest.RequestID == "" {
		t.Errorf("the sample %+v leads to no trace", slowest)
	}
}

func TestABrokenCollectorOnlyAddsANote(t *testing.T) {
	t.Parallel()
	hanging := serveTCP(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		for cause, address := range map[string]string{"connection refused": refusingAddress(t), "no answer": hanging} {
			inParallel(t, protocol+" "+cause, func(t *testing.T) {
				// With this timeout, a wait for the collector would fail the test.
				w := newWorkspace(t).withEnv("OTEL_EXPORTER_OTLP_TIMEOUT=600000")
				w.exportOTLP(fmt.Sprintf("endpoint = %q\nprotocol = %q", "http://"+address, protocol))
				w.simulate("once", "clients = 2\ntotal_sessions = 10", traceEverything)
				w.apply(exitOK).prints("The OTLP export dropped 30 spans and ")
				equal(t, "requests", w.target.total(), 10)
				w.awaitQuiet()
				for _, text := range []string{w.dropNote(), w.read(".simload/agent.log")} {
					if !strings.Contains(text, "dropped 30 ") || !strings.Contains(text, cause) {
						t.Errorf("got %q, want 30 spans and %q", text, cause)
					}
				}
			})
		}
	}
}

func TestTheExportChangesWhileTheLoadRuns(t *testing.T) {
	t.Parallel()
	first, second := startCollector(t, ""), startCollector(t, "")
	// The agent starts with this environment, and keeps it.
	w := newWorkspace(t).withEnv("OTEL_EXPORTER_OTLP_ENDPOINT=http://"+first.addresses["http/protobuf"],
		"OTEL_EXPORTER_OTLP_HEADERS=x-key=of-the-first")
	w.simulate("browse", "clients = 1", traceEverything)
	w.apply(exitOK)
	run := w.runID()
	w.target.awaitCount("/work", 30)
	equal(t, "exports without the block", len(first.metrics("simload.actions")), 0)

	w.exportOTLP(`protocol = "udp"`, `endpoint = "collector:4318"`)
	w.run(exitError, "validate").complains("export.sim.hcl line 3", `"http/protobuf" or "grpc"`, "line 4", "must be a URL")
	w.exportOTLP(`headers = { x-team = env("TEAM") }`)
	w.run(exitError, "plan").complains("export.sim.hcl line 3", "TEAM, which is not set")
	w.exportOTLP()
	w.withEnv("OTEL_EXPORTER_OTLP_PROTOCOL=udp").run(exitError, "plan").complains("OTEL_EXPORTER_OTLP_PROTOCOL")
	w.run(exitChanges, "plan", "-detailed-exitcode").prints("+ export.otlp")
	w.apply(exitOK)
	await(t, "spans", func() bool { return len(first.spansOf("simload", tracepb.Span_SPAN_KIND_CLIENT)) > 0 })
	w.run(exitOK, "plan", "-detailed-exitcode")

	moved := w.withEnv("OTEL_EXPORTER_OTLP_ENDPOINT=http://"+second.addresses["http/protobuf"],
		"OTEL_EXPORTER_OTLP_HEADERS=", "OTEL_SERVICE_NAME=load")
	moved.apply(exitOK).prints("~ export.otlp.env.OTEL_EXPORTER_OTLP_ENDPOINT")
	await(t, "spans at the second collector", func() bool {
		return len(second.spansOf("load", tracepb.Span_SPAN_KIND_CLIENT)) > 0
	})
	first.wantHeader(t, "x-key", "of-the-first")
	second.wantHeader(t, "x-key", "")
	equal(t, "the run", w.runID(), run)
	equal(t, "its revisions", len(w.report().Revisions), 0)
	equal(t, "its clients", w.target.count("/start"), 1)

	// A halt does not wait for the collector, but the agent does before it exits.
	w.run(exitOK, "halt")
	w.awaitQuiet()
	await(t, "the run's last sample in the metrics", func() bool { return second.activeClients() == 0 })
	equal(t, "the note about drops", w.dropNote(), "")
	w.write("export.sim.hcl", "")
	w.run(exitOK, "plan").prints("- export.otlp")
}

func agentsExportOverOTLPFromTheirOwnEnvironments(t *testing.T, url string) {
	f, c := newFleet(t, noRaceBinary, url), startCollector(t, "")
	f.env = append(f.env, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+c.addresses["grpc"])
	f.growTo(2)
	f.env = append(f.env, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+refusingAddress(t))
	f.growTo(3)
	f.exportOTLP(`protocol = "grpc"`)
	f.simulate("once", "clients = 12\ntotal_sessions = 120", traceEverything)
	f.apply(exitOK)
	note := regexp.MustCompile(`dropped (\d+) spans`).FindStringSubmatch(f.dropNote())
	if note == nil {
		t.Fatalf("the third agent dropped no spans: %q", f.dropNote())
	}
	dropped, _ := strconv.Atoi(note[1])
	await(t, "the spans and the counts of two agents", func() bool {
		attempts := len(c.spansOf("simload", tracepb.Span_SPAN_KIND_CLIENT))
		return attempts == 120-dropped/3 && c.sum("simload.actions") == attempts
	})
	equal(t, "processes that export", len(c.metrics("simload.actions")), 2)
}
