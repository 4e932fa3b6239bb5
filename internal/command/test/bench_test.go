package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/command/inprocess"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/plugin/builtin"
	"github.com/simload/simload/internal/plugin/host"
)

// TestMain lets the test binary stand in for simload as a provider's process.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == host.ServeCommand {
		builtin.Providers[os.Args[2]].Serve("dev")
		return
	}
	m.Run()
}

const pooledBlocks = `
provider "http" { base_url = %q }
action "http_request" "get" { path = "/" }
pool "users" {
  items = [{ id = "a" }]
  key   = "id"
  check "answers" { do = [action.get] }
}
behavior "once" {
  step "get" { do = [action.get] }
}`

// BenchmarkPass runs and judges a test of one request, and with a pool one more to check its item.
func BenchmarkPass(b *testing.B) {
	for _, c := range []struct {
		name, pool     string
		first, perPass int64
	}{{"plain", "null", 0, 1}, {"pooled", "pool.users", 1, 2}} {
		b.Run(c.name, func(b *testing.B) {
			var requests atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
			defer server.Close()
			r := openFixture(b, fmt.Sprintf(pooledBlocks, server.URL),
				"test \"once\" {\nbehavior = behavior.once\npool = "+c.pool+"\nassert { condition = session.ok }\n}")
			for b.Loop() {
				if end, err := r.runPass(r.runClients); err != nil || acceptance.Judge(r.test, *end).Failures != nil {
					b.Fatal(end, err)
				}
			}
			if got, want := requests.Load(), c.first+c.perPass*int64(b.N); got != want {
				b.Errorf("the server had %d requests, want %d", got, want)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "passes/s")
		})
	}
}

func openFixture(b *testing.B, configuration, test string) *fixture {
	must := func(err error) {
		if b.Helper(); err != nil {
			b.Fatal(err)
		}
	}
	w := writeWorkspace(b, configuration, test)
	l, err := w.Load(b.Context(), nil)
	must(err)
	tests, err := l.CompileTests()
	must(err)
	incidents := new(incidentLog)
	s, err := inprocess.NewRunner(b.Context(), w, nil, incidents.runnerOptions())
	must(err)
	b.Cleanup(s.Close)
	r := newFixture(s, incidents, l, tests[0])
	must(r.open())
	return r
}

// BenchmarkIsolated times a whole test, with the start of its providers and the check of an item after each
// case. The service makes seven independent calls, so there are 1 + 7×4 + 21×16 cases.
func BenchmarkIsolated(b *testing.B) {
	const calls, cases = 7, 365
	upstream, spare := httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(nil)
	defer upstream.Close()
	spare.Close()
	var sessions atomic.Int64
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/page" {
			return
		}
		sessions.Add(1)
		for i := range calls {
			if reply, err := http.Get(fmt.Sprintf("%s/%c", spare.URL, 'p'+i)); err == nil {
				_ = reply.Body.Close()
			}
		}
	}))
	defer service.Close()
	w := writeWorkspace(b, fmt.Sprintf(pooledBlocks+`
action "http_request" "page" { path = "/page" }
behavior "page" {
  step "get" { do = [action.page] }
}
dependency "parts" {
  listen   = %q
  upstream = %q
}`, service.URL, spare.Listener.Addr().String(), upstream.URL),
		"test \"page\" {\nbehavior = behavior.page\npool = pool.users\nfaults { at_once = 2 }\n}")
	for b.Loop() {
		results, err := Run(b.Context(), w, Options{
			Finished: func(*acceptance.Result) {}, Progress: func(string, int, int) {},
		})
		if err != nil || !results[0].Passed || results[0].Cases != cases {
			b.Fatal(results, err)
		}
	}
	if got := sessions.Load(); got != int64(cases*b.N) {
		b.Errorf("the service had %d sessions, want %d", got, cases*b.N)
	}
	b.ReportMetric(float64(cases*b.N)/b.Elapsed().Minutes(), "cases/min")
}

func writeWorkspace(b *testing.B, configuration, test string) *workspace.Workspace {
	b.Chdir(b.TempDir())
	for name, text := range map[string]string{"main.sim.hcl": configuration, "main.simtest.hcl": test} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	w, err := workspace.New(workspace.BackendOverride{})
	if err != nil {
		b.Fatal(err)
	}
	return w
}
