package proxyctl

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

func TestProxyIsTransparentToBothEnds(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		r, c := newFixture(t, func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			w.Header()["Date"], w.Header()["Content-Type"], w.Header()["Set-Cookie"] = nil, nil, []string{"a=1", "b=2"}
			w.WriteHeader(http.StatusTeapot)
			fmt.Fprintln(w, req.Proto, req.Host, req.RequestURI, req.Header, req.ContentLength, string(body))
		}), client(t, major)
		for _, body := range []string{"", "order"} {
			const target = "/a%2Fb//c/../d?x=1;y=%zz"
			header := []string{"X-Forwarded-For", "192.0.2.1", "Authorization", "Bearer t", "X-Twice", "1", "X-Twice", "2"}
			direct, proxied := send(t.Context(), c, r.upstream.URL+target, body, header...),
				send(t.Context(), c, r.url+target, body, header...)
			if direct.status != http.StatusTeapot || !reflect.DeepEqual(direct, proxied) {
				t.Errorf("direct  %+v\nproxied %+v", direct, proxied)
			}
		}
	})
}

func TestStreamsAndTrailersPassBothWays(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		r := newFixture(t, func(w http.ResponseWriter, req *http.Request) {
			control, word := http.NewResponseController(w), make([]byte, 4)
			_ = control.EnableFullDuplex()
			for _, err := io.ReadFull(req.Body, word); err == nil; _, err = io.ReadFull(req.Body, word) {
				_, _ = w.Write(word)
				_ = control.Flush()
			}
			w.Header().Set(http.TrailerPrefix+"Sum", req.Trailer.Get("Sum"))
		})
		in, out := io.Pipe()
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url, in)
		req.Trailer = http.Header{"Sum": {"42"}}
		go func() { _, _ = io.WriteString(out, "ping") }()
		res, err := client(t, major).Do(req)
		must(t, err)
		defer res.Body.Close()
		_, err = io.ReadFull(res.Body, make([]byte, 4))
		must(t, err)
		_, _ = io.WriteString(out, "pong")
		must(t, out.Close())
		if rest, err := io.ReadAll(res.Body); string(rest) != "pong" || res.Trailer.Get("Sum") != "42" {
			t.Errorf("got %q, %v, and trailers %v", rest, err, res.Trailer)
		}
	})
}

func TestWebSocketPasses(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newFixture(t, func(w http.ResponseWriter, req *http.Request) {
		if conn, err := websocket.Accept(w, req, nil); err == nil {
			kind, message, _ := conn.Read(t.Context())
			_ = conn.Write(t.Context(), kind, message)
			_ = conn.CloseNow()
		}
	})
	r.begin()
	conn, _, err := websocket.Dial(t.Context(), r.url, nil) //nolint:bodyclose // the connection owns it
	must(t, err)
	must(t, conn.Write(t.Context(), websocket.MessageText, []byte("hello")))
	_, message, err := conn.Read(t.Context())
	_ = conn.CloseNow()
	if logged := r.awaitEnded(1)[0]; string(message) != "hello" || logged.Status != http.StatusSwitchingProtocols {
		t.Errorf("got %q, %v, and logged %+v", message, err, logged)
	}
}

func TestTLSUpstream(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, req.ProtoMajor, " ", req.Host, req.URL.Path)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	content, _ := json.Marshal(ca)
	r := new(fixture).start(t, state.Dependency{
		Upstream: server.URL + "/base", PreserveHost: true,
		TLS: fmt.Sprintf(`{"ca_file":{"name":"ca.pem","content":%s}}`, content),
	})
	for _, major := range []int{1, 2} {
		if got := send(t.Context(), client(t, major), r.url+"/price", ""); got.body != fmt.Sprint(major, " ", r.Address(),
			"/base/price") {
			t.Errorf("got %+v", got)
		}
	}
	r = new(fixture).start(t, state.Dependency{Upstream: server.URL})
	if got := send(t.Context(), client(t, 1), r.url, ""); got.status != http.StatusBadGateway ||
		!strings.Contains(got.body, "certificate") {
		t.Errorf("without ca_file: got %+v", got)
	}
}

func TestUpstreamErrorIsNeitherRetriedNorLoggedAsAFault(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		r, c := newFixture(t, func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/half" {
				_ = http.NewResponseController(w).Flush()
			}
			if req.URL.Path != "/" {
				panic(http.ErrAbortHandler)
			}
		}), client(t, major)
		r.begin()
		must(t, send(t.Context(), c, r.url, "").err) // leaves a connection to reuse
		if got := send(t.Context(), c, r.url+"/crash", ""); !isReset(got.err, major) || r.served.Load() != 2 {
			t.Errorf("got %+v, and the upstream saw %d requests", got, r.served.Load())
		}
		if got := send(t.Context(), c, r.url+"/half", ""); got.err == nil {
			t.Errorf("half an answer: got %+v", got)
		}
		r.upstream.Close()
		// The first may yet meet a connection that is closing.
		send(t.Context(), c, r.url, "")
		got := send(t.Context(), c, r.url, "")
		if got.status != http.StatusBadGateway || got.header.Get("X-Simload-Fault") != "" ||
			!strings.Contains(got.body, "refused the connection") {
			t.Errorf("got %+v", got)
		}
		for _, logged := range r.awaitEnded(5)[1:] {
			if logged.UpstreamError == "" || logged.Injected != "" || logged.GaveUp {
				t.Errorf("logged %+v", logged)
			}
		}
		if counts := r.counts(); counts.UpstreamErrors != 4 || counts.Injected != 0 {
			t.Errorf("counts %+v", counts)
		}
	})
}

func TestListening(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newFixture(t, echo)
	address := r.Address()
	if !strings.HasPrefix(address, "127.0.0.1:") {
		t.Errorf("without a host it listens on %s", address)
	}
	d := state.Dependency{Name: "other", Listen: address, Upstream: r.url}
	if _, err := Start(t.Context(), d, host.Options{}); err == nil ||
		!strings.HasPrefix(err.Error(), "dependency.other: "+address+" is already in use") {
		t.Errorf("got %v", err)
	}
	r.Close()
	if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address); err == nil {
		t.Errorf("it still listens: %v", conn.Close())
	}
	if err := r.BeginCase(t.Context()); err == nil {
		t.Error("a closed proxy began a case")
	}
	looped, err := Start(t.Context(), d, host.Options{})
	must(t, err)
	defer looped.Close()
	if got := send(t.Context(), client(t, 1), r.url, ""); !strings.Contains(got.body, "own address") {
		t.Errorf("pointed at itself: got %+v", got)
	}
}

// BenchmarkPassingThrough alternates between a direct call and a proxied one, and compares their medians.
func BenchmarkPassingThrough(b *testing.B) {
	for _, name := range []string{"HTTP1", "HTTP1InACase", "HTTP2", "gRPC"} {
		b.Run(name, func(b *testing.B) {
			direct, proxied := callers(b, name)
			var took [2][]time.Duration
			for b.Loop() {
				for i, request := range []func() error{direct, proxied} {
					start := time.Now()
					must(b, request())
					took[i] = append(took[i], time.Since(start))
				}
			}
			median := func(d []time.Duration) float64 { slices.Sort(d); return d[len(d)/2].Seconds() * 1000 }
			added := median(took[1]) - median(took[0])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(took[0]), "direct-ms")
			b.ReportMetric(added, "added-ms")
			if added >= 0.5 {
				b.Errorf("the proxy adds %.3f ms at the median, and must add under 0.5", added)
			}
		})
	}
}

func callers(b *testing.B, name string) (direct, proxied func() error) {
	if name == "gRPC" {
		r, _, address := newGRPCFixture(b)
		near, far := dial(b, address), dial(b, r.Address())
		return func() error { return checkHealth(b.Context(), near, "") }, func() error {
			return checkHealth(b.Context(), far, "")
		}
	}
	r, c := newFixture(b, echo), client(b, int(name[len("HTTP")]-'0'))
	if name == "HTTP1InACase" {
		r.begin()
	}
	get := func(url string) func() error {
		return func() error {
			if got := send(b.Context(), c, url+"/riders/42", ""); got.body != "real" {
				return fmt.Errorf("got %+v", got)
			}
			return nil
		}
	}
	return get(r.upstream.URL), get(r.url)
}
