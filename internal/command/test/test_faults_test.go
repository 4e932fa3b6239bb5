package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/command/workspace"
)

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
}`, service.URL, spare.Listener.Addr().String(), upstream.URL), "test \"page\" {\nbehavior = behavior.page\npool = pool.users\nfaults { at_once = 2 }\n}")
	for b.Loop() {
		results, err := Run(b.Context(), w, Options{Finished: func(*acceptance.Result) {}, Progress: func(string, int, int) {}})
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
