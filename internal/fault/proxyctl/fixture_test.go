package proxyctl

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/providers/proxy"
)

// TestMain lets the test binary stand in for simload as the proxy's process.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == host.ServeCommand {
		proxy.Serve("dev")
	}
	// The race detector otherwise holds every exit for a second.
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	m.Run()
}

// fixture is a real proxy process in front of an upstream that counts its requests.
type fixture struct {
	*Proxy
	t        testing.TB
	url      string
	upstream *httptest.Server
	served   atomic.Int64
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func protocols(majors ...int) *http.Protocols {
	p := new(http.Protocols)
	for _, major := range majors {
		p.SetHTTP1(p.HTTP1() || major == 1)
		p.SetUnencryptedHTTP2(p.UnencryptedHTTP2() || major == 2)
	}
	return p
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(append([]byte("real"), body...))
}

func newFixture(t testing.TB, handler http.HandlerFunc) *fixture {
	r := &fixture{}
	r.upstream = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.served.Add(1)
		handler(w, req)
	}))
	r.upstream.Config.Protocols = protocols(1, 2)
	r.upstream.Start()
	t.Cleanup(r.upstream.Close)
	return r.start(t, state.Dependency{Upstream: r.upstream.URL})
}

func (r *fixture) start(t testing.TB, d state.Dependency) *fixture {
	d.Name, d.Listen = "pricing", ":0"
	p, err := Start(t.Context(), d, host.Options{})
	must(t, err)
	t.Cleanup(p.Close)
	r.Proxy, r.t, r.url = p, t, "http://"+p.Address()
	return r
}

// setRules defaults each rule to a lifetime of a minute and to 100 percent.
func (r *fixture) setRules(rules ...proxymsg.Rule) {
	r.t.Helper()
	for i := range rules {
		if rules[i].Lifetime == 0 {
			rules[i].Lifetime = time.Minute
		}
		if rules[i].Percent == 0 {
			rules[i].Percent = 100
		}
	}
	must(r.t, r.SetRules(r.t.Context(), rules))
}

func (r *fixture) begin(rules ...proxymsg.Rule) {
	r.t.Helper()
	r.setRules(rules...)
	must(r.t, r.BeginCase(r.t.Context()))
}

func (r *fixture) await(done func([]proxymsg.Call) bool) []proxymsg.Call {
	r.t.Helper()
	for limit := time.Now().Add(20 * time.Second); ; time.Sleep(time.Millisecond) {
		calls, err := r.Calls(r.t.Context())
		must(r.t, err)
		if done(calls) {
			return calls
		}
		if time.Now().After(limit) {
			r.t.Fatalf("the log stays at %+v", calls)
		}
	}
}

// awaitEnded returns the log once it has n calls that have all ended.
func (r *fixture) awaitEnded(n int) []proxymsg.Call {
	r.t.Helper()
	return r.await(func(calls []proxymsg.Call) bool {
		for _, c := range calls {
			if c.End.IsZero() {
				return false
			}
		}
		return len(calls) == n
	})
}

func (r *fixture) awaitHeldCall() {
	r.t.Helper()
	r.await(func(calls []proxymsg.Call) bool { return len(calls) == 1 && calls[0].Injected != "" })
}

func (r *fixture) counts() proxymsg.Counts {
	counts, err := r.Counts(r.t.Context())
	must(r.t, err)
	return counts
}

func client(t testing.TB, major int) *http.Client {
	c := &http.Client{Transport: &http.Transport{Protocols: protocols(major), DisableCompression: true}}
	t.Cleanup(c.CloseIdleConnections)
	return c
}

type response struct {
	status int
	header http.Header
	body   string
	err    error
}

// send is a GET, or a POST if there is a body. header alternates names and values.
func send(ctx context.Context, c *http.Client, url, body string, header ...string) response {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, _ := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	res, err := c.Do(req)
	if err != nil {
		return response{err: err}
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return response{res.StatusCode, res.Header, string(text), err}
}

func inBackground[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return result
}

func eachVersion(t *testing.T, test func(t *testing.T, major int)) {
	t.Parallel()
	for name, major := range map[string]int{"HTTP1": 1, "HTTP2": 2} {
		t.Run(name, func(t *testing.T) {
			if major == 2 {
				skipIfShort(t)
			}
			t.Parallel()
			test(t, major)
		})
	}
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("starts another proxy process")
	}
}
