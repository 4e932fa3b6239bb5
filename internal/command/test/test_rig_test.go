package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/inprocess"
	"github.com/simload/simload/internal/plugin/host"
)

// TestMain lets the test binary stand in for simload as a provider's process.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == host.ServeCommand {
		config.Served(os.Args[2])("dev")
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
			r := openRig(b, fmt.Sprintf(pooledBlocks, server.URL), "test \"once\" {\nbehavior = behavior.once\npool = "+c.pool+"\nassert { condition = session.ok }\n}")
			for b.Loop() {
				if end, err := r.runPass(); err != nil || acceptance.Judge(r.test, *end).Failures != nil {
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

func openRig(b *testing.B, configuration, test string) *fixture {
	must := func(err error) {
		if b.Helper(); err != nil {
			b.Fatal(err)
		}
	}
	w := writeWorkspace(b, configuration, test)
	l, err := w.Load(b.Context(), nil, false)
	must(err)
	tests, err := l.CompileTests()
	must(err)
	incidents := new(incidentLog)
	s, err := inprocess.NewRunner(b.Context(), w, nil, runnerOptions(incidents))
	must(err)
	b.Cleanup(s.Close)
	r := newFixture(s, incidents, l, tests[0])
	must(r.open())
	return r
}
