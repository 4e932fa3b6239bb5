package client

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

func pemFile(kind string, der []byte) string {
	// As Notepad saves it.
	text := "\uFEFF" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n")
	return fmt.Sprintf(`{"content":%q}`, base64.StdEncoding.EncodeToString([]byte(text)))
}

func secureSite(t *testing.T, auth tls.ClientAuthType, h http.HandlerFunc) (s *testSite, ca string) {
	s = newSite(t, h)
	s.TLS = &tls.Config{ClientAuth: auth, NextProtos: []string{"h2", "http/1.1"}}
	s.StartTLS()
	return s, `"ca_file":` + pemFile("CERTIFICATE", s.Certificate().Raw)
}

func TestTLS(t *testing.T) {
	bothProtocols(t, func(t *testing.T, setting string) {
		s, ca := secureSite(t, tls.RequestClientCert, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.ProtoMajor == 2 == (setting != ""), " ", len(r.TLS.PeerCertificates), r.TLS.ServerName)
		})
		certificate, _, files := identity(t, s)
		returns := strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})), "\n",
			"\r")
		oldMac := fmt.Sprintf(`"ca_file":{"content":%q}`, base64.StdEncoding.EncodeToString([]byte(returns)))
		for block, want := range map[string]string{
			"": "tls", oldMac: "true 0", `"insecure":true`: "true 0", ca: "true 0", ca + "," + files: "true 1",
			ca + `,"server_name":"example.com"`: "true 0example.com", ca + `,"server_name":"other.test"`: "tls",
		} {
			equal(t, want, read(start(t, s.URL, setting+`,"tls":{`+block+`}`), 1, "", "body"), want)
		}

		p := start(t, s.URL, setting+`,"tls":{`+ca+`}`)
		timed := func() string {
			took := p.Do(call(1, "")).TimingsNs
			return fmt.Sprint(took[0] > 0, took[1] > 0, took[2] > took[0]+took[1])
		}
		equal(t, "new connection", timed(), "true true true")
		equal(t, "reused connection", timed(), "false false true")
	})
}

func TestAMissingClientCertificateIsNamed(t *testing.T) {
	s, ca := secureSite(t, tls.RequireAnyClientCert, mirror)
	if r := start(t, s.URL, `,"tls":{`+ca+`}`).Do(call(1, "")); r.ErrorKind != "tls" ||
		!strings.Contains(r.Error, "cert_file") {
		t.Error(r)
	}
}

func TestAClosedTLSConnectionIsReplaced(t *testing.T) {
	s, ca := secureSite(t, tls.NoClientCert, mirror)
	p := start(t, s.URL, `,"tls":{`+ca+`}`)
	p.Do(call(1, ""))
	s.CloseClientConnections()
	equal(t, "after", read(p, 1, "", "status"), "200")
	equal(t, "connections", s.opened.Load(), 2)
}

func TestProxies(t *testing.T) {
	bothProtocols(t, func(t *testing.T, setting string) {
		plain := plainSite(t, mirror)
		secure, ca := secureSite(t, tls.NoClientCert, mirror)
		proxy := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Proxy-Authorization") != basicAuth("u", "hush/"):
				w.WriteHeader(http.StatusProxyAuthRequired)
			case r.Method != http.MethodConnect:
				fmt.Fprint(w, "relayed ", r.RequestURI)
			case r.Host == plain.address() || r.Host == secure.address():
				splice(t, w, r.Host)
			}
		})
		through := func(url, password string) *sdktest.Provider {
			return start(t, url, fmt.Sprintf(`%s,"tls":{%s},"proxy":"http://u:%s@%s"`, setting, ca, password, proxy.address()))
		}
		want := "GET /a"
		if setting == "" {
			want = "relayed " + plain.URL + "/a"
		}
		equal(t, "http", read(through(plain.URL, "hush%2F"), 1, `{"path":"/a"}`, "body"), want)
		equal(t, "https", read(through(secure.URL, "hush%2F"), 1, `{"path":"/a"}`, "body"), "GET /a")
		if r := through(secure.URL, "hush").Do(call(1, "")); r.ErrorKind != "proxy" || strings.Contains(r.Error, "hush") {
			t.Error(r)
		}
		equal(t, "requests to the proxy", proxy.requests.Load(), 3)
	})
}

func splice(t *testing.T, w http.ResponseWriter, address string) {
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		t.Error(err)
		return
	}
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		t.Error(err)
		return
	}
	defer far.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(near, far) }()
	_, _ = io.Copy(far, near)
}

func TestPerClientConnectionsEndWithTheirClientOrSettings(t *testing.T) {
	bothProtocols(t, func(t *testing.T, setting string) {
		s := plainSite(t, mirror)
		p := start(t, s.URL, setting+`,"connections":"per_client"`)
		for _, client := range []uint64{1, 2, 3, 1, 2, 3} {
			equal(t, "status", read(p, client, "", "status"), "200")
		}
		equal(t, "opened", s.opened.Load(), 3)
		p.EndClient(2)
		eventually(t, "one closed", func() bool { return s.closed.Load() == 1 })
		p.Configure(fmt.Sprintf(`{"base_url":%q,"connections":"per_client"}`, s.URL))
		eventually(t, "all closed", func() bool { return s.closed.Load() == 3 })
		equal(t, "afterwards", read(p, 1, "", "status"), "200")
	})
}

// fixedResolver gives the same answer for every name.
type fixedResolver struct{ atomic.Pointer[[]netip.Addr] }

func (b *fixedResolver) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return *b.Load(), nil
}

func TestANameIsSpreadOverItsAddressesAndFollowed(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a lookup to expire")
	}
	var sites []*testSite
	var ips []netip.Addr
	port := "0"
	for _, ip := range []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"} {
		listener, err := net.Listen("tcp", ip+":"+port)
		if err != nil {
			t.Skipf("the test needs several loopback addresses: %v", err)
		}
		s := newSite(t, mirror)
		s.Listener.Close()
		s.Listener = listener
		s.Start()
		_, port, _ = net.SplitHostPort(s.address())
		sites, ips = append(sites, s), append(ips, netip.MustParseAddr(ip))
	}
	var book fixedResolver
	book.Store(new(ips[:2]))
	p := sdktest.Start(t, newProvider("dev", &book), `{"base_url":"http://shop.test:`+port+`","keep_alive":false}`)
	send := func(n int) string {
		for range n {
			equal(t, "status", read(p, 1, "", "status"), "200")
		}
		return fmt.Sprint(sites[0].requests.Swap(0), sites[1].requests.Swap(0), sites[2].requests.Swap(0))
	}
	equal(t, "both", send(10), "5 5 0")
	book.Store(new(ips[1:]))
	eventually(t, "the change is followed", func() bool { return send(1) == "0 0 1" })
	equal(t, "changed", send(10), "0 5 5")
	sites[1].Close()
	equal(t, "one refuses", send(10), "0 0 10")
	book.Store(new(ips[:0]))
	eventually(t, "the name is gone", func() bool { return read(p, 1, "", "status") == "dns" })
}

func TestErrorsQuoteNothingOfTheRequest(t *testing.T) {
	bothProtocols(t, func(t *testing.T, setting string) {
		s := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/abort":
				panic(http.ErrAbortHandler)
			case "/headers":
				w.Header().Set("Set-Cookie", "a="+strings.Repeat("hush", 76<<10))
			default:
				mirror(w, r)
			}
		})
		p := start(t, s.URL, setting)
		for i, path := range []string{
			"/abort?hush", "/headers?hush", "/?status=500&cookie=a=hush", "/?status=302&to=http://u:hush@" + s.address(),
		} {
			r := p.Do(call(1, `{"bearer":"hush","path":"`+path+`"}`))
			if r.Status == proto.Status_OK || strings.Contains(r.Error, "hush") || s.requests.Load() != int32(i+1) {
				t.Errorf("%s gave %v after %d requests", path, r, s.requests.Load())
			}
		}
	})
}
