package client

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// testSite is a server of HTTP/1.1 and HTTP/2 that counts what it receives.
type testSite struct {
	*httptest.Server
	requests, opened, closed atomic.Int32
}

func newSite(t *testing.T, h http.HandlerFunc) *testSite {
	s := &testSite{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		h(w, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetHTTP2(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.opened.Add(1)
		case http.StateClosed:
			s.closed.Add(1)
		}
	}
	t.Cleanup(s.Close)
	return s
}

func plainSite(t *testing.T, h http.HandlerFunc) *testSite {
	s := newSite(t, h)
	s.Start()
	return s
}

func (s *testSite) address() string { return s.Listener.Addr().String() }

func bothProtocols(t *testing.T, test func(t *testing.T, setting string)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, "") })
	t.Run("HTTP2", func(t *testing.T) { test(t, `,"http2":true`) })
}

func call(client uint64, args string, reads ...string) sdktest.Call {
	c := sdktest.Call{Action: "request", Client: client, Constants: args, Timeout: 20 * time.Second}
	for _, field := range reads {
		c.Reads = append(c.Reads, []string{field})
	}
	return c
}

// read returns the kind of a call's error, followed by one field of its result.
func read(p *sdktest.Provider, client uint64, args, field string) string {
	r := p.Do(call(client, args, field))
	return r.ErrorKind + gjson.GetBytes(r.Result, field).String()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

// mirror sets the cookies, location and status that the query names, and describes the request.
func mirror(w http.ResponseWriter, r *http.Request) {
	q := r.URL.Query()
	w.Header()["Set-Cookie"], w.Header()["Location"] = q["cookie"], q["to"]
	body, _ := io.ReadAll(r.Body)
	if status, err := strconv.Atoi(q.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	words := []string{r.Method, r.RequestURI, string(body)}
	for _, name := range []string{"Content-Type", "Cookie", "Authorization", "X-Key", "Proxy-Authorization"} {
		words = append(words, r.Header.Get(name))
	}
	_, _ = io.WriteString(w, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
}

func TestLongIDsKeepTheirDigits(t *testing.T) {
	const id = "2733382000000000049"
	s := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			_, _ = io.WriteString(w, `{"id":`+id+`}`)
		} else {
			mirror(w, r)
		}
	})
	p := start(t, s.URL, "")
	got := gjson.Get(read(p, 1, "", "json"), "id").Raw
	equal(t, "sent back", read(p, 1, `{"method":"PUT","path":"/`+got+`","json":[`+got+`]}`, "body"),
		"PUT /"+id+" ["+id+"] application/json")
}

func TestEachClientHasItsOwnCookies(t *testing.T) {
	bothProtocols(t, func(t *testing.T, setting string) {
		s := plainSite(t, mirror)
		p := start(t, s.URL, setting)
		equal(t, "before", read(p, 1, "", "body"), "GET /")
		equal(t, "set", read(p, 1, `{"path":"/?cookie=id=ann&cookie=deep=1%3BPath=/in"}`, "cookies"),
			`{"deep":"1","id":"ann"}`)
		p.Do(call(2, `{"path":"/?cookie=id=b,ob"}`, "status"))
		equal(t, "first", read(p, 1, "", "body"), "GET / id=ann")
		equal(t, "second", read(p, 2, "", "body"), "GET / id=b,ob")
		equal(t, "held", read(p, 1, "", "cookies"), `{"id":"ann"}`)
		equal(t, "by hand", read(p, 1, `{"path":"/in","headers":{"cookie":"id=x"}}`, "body"), "GET /in id=x; deep=1")
		p.EndClient(1)
		equal(t, "third", read(p, 3, "", "body"), "GET /")
		p.Configure(fmt.Sprintf(`{"base_url":%q,"max_connections":3}`, s.URL))
		equal(t, "new settings", read(p, 2, "", "body"), "GET / id=b,ob")
		equal(t, "deleted", read(p, 2, `{"path":"/?cookie=id=%3BMax-Age=0"}`, "cookies"), `{}`)
	})
}

func TestRedirectsChangeMethodsAsBrowsersDo(t *testing.T) {
	bothProtocols(t, func(t *testing.T, setting string) {
		s := plainSite(t, mirror)
		p := start(t, s.URL, setting)
		const dropped, kept = "GET /a/next k=v Bearer t", " /a/next 1 application/json k=v Bearer t"
		for from, want := range map[string]string{
			"POST 301": dropped, "POST 302": dropped, "POST 303": dropped, "PUT 303": dropped,
			"PUT 301": "PUT" + kept, "PUT 302": "PUT" + kept, "POST 307": "POST" + kept, "POST 308": "POST" + kept,
		} {
			args := fmt.Sprintf(`{"method":%q,"path":"/a/b?to=next&cookie=k=v&status=%s","json":1,"bearer":"t"}`,
				from[:len(from)-4], from[len(from)-3:])
			equal(t, from, read(p, uint64(s.requests.Load()), args, "body"), want)
		}
		equal(t, "url", read(p, 1, `{"path":"/?status=302&to=/x%23y"}`, "url"), s.URL+"/x")
		equal(t, "no location", read(p, 1, `{"path":"/?status=302"}`, "status"), "302")
		equal(t, "created", read(p, 1, `{"path":"/?status=201&to=/x"}`, "status"), "201")
		equal(t, "not HTTP", read(p, 1, `{"path":"/?status=302&to=mailto:a"}`, "status"), "bad_response")
		equal(t, "off",
			read(start(t, s.URL, setting+`,"follow_redirects":false`), 1, `{"path":"/?status=302&to=/x"}`, "status"), "302")
	})
}

func TestTenRedirectsAtMost(t *testing.T) {
	s := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
		if left, _ := strconv.Atoi(r.URL.Path[1:]); left > 0 {
			time.Sleep(2 * time.Millisecond)
			http.Redirect(w, r, strconv.Itoa(left-1), http.StatusFound)
		}
	})
	p := start(t, s.URL, "")
	if r := p.Do(call(1, `{"path":"/10"}`)); r.Status != proto.Status_OK || r.ServiceNs < r.TimingsNs[2] ||
		r.TimingsNs[2] < 20e6 {
		t.Errorf("the time must cover every hop: %v", r)
	}
	equal(t, "eleven", read(p, 1, `{"path":"/11"}`, "status"), "too_many_redirects")
	equal(t, "requests", s.requests.Load(), 22)
}

func TestRedirectsStayWithinAllowedHostsAndCarryNoCredentials(t *testing.T) {
	home, other := plainSite(t, mirror), plainSite(t, mirror)
	args := `{"path":"/?status=307&to=` + other.URL + `/x?token=hush","bearer":"t","headers":{"Cookie":"a=b"}}`
	if r := start(t, home.URL, "").Do(call(1, args)); r.ErrorKind != "host_not_allowed" ||
		strings.Contains(r.Error, "hush") {
		t.Error(r)
	}
	equal(t, "connections to the other", other.opened.Load(), 0)
	p := start(t, home.URL,
		fmt.Sprintf(`,"headers":{"X-Key":"k"},"allowed_hosts":[%q,%q]`, home.address(), other.address()))
	equal(t, "allowed", read(p, 1, args, "body"), "GET /x?token=hush")

	p = sdktest.Start(t, Provider("dev"), fmt.Sprintf(`{"allowed_hosts":[%q]}`, other.address()))
	equal(t, "no base", read(p, 1, `{"url":"`+other.URL+`"}`, "body"), "GET /")
	equal(t, "unlisted", read(p, 1, `{"url":"`+home.URL+`"}`, "body"), "host_not_allowed")
	equal(t, "a path", read(p, 1, `{"path":"/"}`, "body"), "invalid_argument")
}

func TestAllowlist(t *testing.T) {
	l := newAllowlist([]hostRule{"A.test", "b.test:81", "*.c.test", "[::1]:82"})
	for address, want := range map[string]bool{
		"a.test:1": true, "b.test:81": true, "x.y.c.test:443": true, "[::1]:82": true,
		"xa.test:1": false, "b.test:80": false, "c.test:1": false, "xc.test:1": false, "[::1]:80": false,
		"[::1%x.c.test]:80": false,
	} {
		equal(t, address, l.allows(address), want)
	}
}

func compress(encoding, text string) string {
	var out bytes.Buffer
	var w io.WriteCloser
	switch encoding {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "deflate":
		w = zlib.NewWriter(&out)
	case "bare":
		w, _ = flate.NewWriter(&out, 1)
	case "br":
		w = brotli.NewWriter(&out)
	case "zstd":
		w, _ = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1))
	}
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func TestEveryAdvertisedEncodingDecodes(t *testing.T) {
	bothProtocols(t, func(t *testing.T, setting string) {
		s := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
			q := r.URL.Query()
			size, _ := strconv.Atoi(q.Get("size"))
			body := strings.Repeat("x", size)
			for _, encoding := range q["apply"] {
				body = compress(encoding, body)
			}
			w.Header().Set("Content-Encoding", q.Get("say"))
			w.Header().Set("Advertised", r.Header.Get("Accept-Encoding"))
			cut, _ := strconv.Atoi(q.Get("cut"))
			_, _ = io.WriteString(w, body[:len(body)-cut])
		})
		p := start(t, s.URL, setting+`,"max_reply_bytes":1000`)
		cases := []string{"apply=bare&say=deflate", "apply=gzip&apply=br&say=GZIP,+br"}
		for name := range strings.SplitSeq(gjson.Get(read(p, 1, "", "headers"), "advertised").Str, ", ") {
			cases = append(cases, "apply="+name+"&say="+name)
		}
		equal(t, "cases", len(cases), 6)
		for _, c := range cases {
			equal(t, c+", over", read(p, 1, `{"path":"/?size=1001&`+c+`"}`, "body"), "reply_too_large")
			equal(t, c+", cut", read(p, 1, `{"path":"/?size=1000&cut=3&`+c+`"}`, "body"), "bad_response")
			equal(t, c+", unread", read(p, 1, `{"path":"/?size=1001&cut=3&`+c+`"}`, "status"), "200")
			equal(t, c, read(p, 1, `{"path":"/?size=1000&`+c+`"}`, "body"), strings.Repeat("x", 1000))
		}
		equal(t, "plain, over", read(p, 1, `{"path":"/?size=1001"}`, "body"), "reply_too_large")
		equal(t, "empty", read(p, 1, `{"path":"/?say=gzip"}`, "body"), "")
	})
}

func TestBodies(t *testing.T) {
	s := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
		form, err := r.MultipartReader()
		if err != nil {
			mirror(w, r)
			return
		}
		for part, err := form.NextPart(); err == nil; part, err = form.NextPart() {
			content, _ := io.ReadAll(part)
			fmt.Fprintf(w, "%s,%s,%s,%q;", part.FormName(), part.FileName(), part.Header.Get("Content-Type"), content)
		}
	})
	p := start(t, s.URL, "")
	for args, want := range map[string]string{
		`"form":{"b":"é &=","a":""}`:                "POST / a=&b=%C3%A9+%26%3D application/x-www-form-urlencoded",
		`"body_file":{"name":"f","content":"aGk="}`: "POST / hi",
		`"multipart":{"f":[{"content":"2","filename":"z"},{"content":"1","filename":"a"}],` +
			`"none":[],"t":["b",null,"a"]}`: `t,,,"b";t,,,"a";` +
			`f,z,application/octet-stream,"2";f,a,application/octet-stream,"1";`,
		`"multipart":{"a":{"content_base64":"AP8=","filename":"x\"\r\n.bin"},"id":2733382000000000049,"no":null,` +
			`"t":{"content":"{}","content_type":"application/json"}}`: `id,,,"2733382000000000049";t,,application/json,"{}";` +
			`a,x%22%0D%0A.bin,application/octet-stream,"\x00\xff";`,
	} {
		equal(t, args, read(p, 1, `{"method":"POST",`+args+`}`, "body"), want)
	}
}

func TestThePlanFindsBadBlocks(t *testing.T) {
	p := start(t, "http://127.0.0.1:1", "")
	settings := func(more string) sdktest.Call {
		return sdktest.Call{Constants: `{"base_url":"http://127.0.0.1:1",` + more + `}`}
	}
	action := func(constants, varying string) sdktest.Call {
		return sdktest.Call{Action: "request", Constants: constants, Varying: varying}
	}
	for want, c := range map[string]sdktest.Call{
		"json and body are both":             action(`{"json":1,"body":""}`, `{"path":""}`),
		"json and form are both":             action(`{"form":{}}`, `{"json":1}`),
		"so a call fails unless":             action("", `{"path":"","url":""}`),
		"multipart: \"a\" must be":           action(`{"multipart":{"a":{"filename":"f"}}}`, `{"path":""}`),
		"no part named \"name\"":             action(`{"multipart":{"a":{"name":"f"}}}`, ""),
		"not base64":                         action(`{"multipart":{"a":{"content_base64":"!"}}}`, ""),
		"base_url is required":               {Constants: "{}"},
		"does not include":                   settings(`"allowed_hosts":["127.0.0.1:2"]`),
		"with no scheme":                     settings(`"allowed_hosts":["http://a.test"]`),
		"or \"per_client\"":                  settings(`"connections":"own"`),
		"proxy: must be a URL":               settings(`"proxy":"socks5://u:hush@127.0.0.1:1"`),
		"no certificate in PEM form":         settings(`"tls":{"ca_file":{"content":""}}`),
		"cert_file and key_file go together": settings(`"tls":{"cert_file":{"content":"aGk="}}`),
	} {
		found := p.Validate(c).Diagnostics
		if len(found) != 1 || strings.Contains(found[0].Detail, "hush") {
			t.Fatalf("%s: %v", want, found)
		}
		if !strings.Contains(found[0].Detail, want) || found[0].Warning != strings.Contains(want, "unless") {
			t.Errorf("%s: %v", want, found)
		}
	}
}

func TestTraces(t *testing.T) {
	bothProtocols(t, func(t *testing.T, setting string) {
		s := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
			switch w.Header()["Date"] = nil; r.URL.Path {
			case "/":
				w.Header().Set("Set-Cookie", "id=one; Path=/")
				http.Redirect(w, r, "/long", http.StatusSeeOther)
			case "/long":
				w.Header().Set("Content-Encoding", "gzip")
				_, _ = io.WriteString(w, compress("gzip", "\x1b[2J\r\nx"+strings.Repeat("é", 2000)))
			default:
				_, _ = w.Write(make([]byte, 5000))
			}
		})
		p := start(t, s.URL, setting+`,"max_reply_bytes":10`)
		c := call(1, `{"method":"POST","body":"one\ntwo","bearer":"hush","headers":{"proxy-authorization":"hush"}}`, "status")
		equal(t, "unasked", p.Do(c).Trace, "")
		c.Trace = true
		r := p.Do(c)
		rest := r.Trace
		for _, want := range []string{
			"> POST " + s.URL + "/\n", "> Authorization: (sensitive)\n", "> \n> one\n> two\n< 303 See Other\n",
			"< set-cookie: id=one; Path=/\n", "> GET " + s.URL + "/long\n", "> Cookie: id=one\n",
			"< 200 OK\n", "< \n< \uFFFD[2J\n< x" + strings.Repeat("é", 1020) + "\n< (cut at 2 KiB of 4007 bytes)\n",
		} {
			var found bool
			if _, rest, found = strings.Cut(rest, want); !found || strings.Contains(r.Trace, "hush") ||
				r.Status != proto.Status_OK {
				t.Fatalf("want %q in %v", want, r)
			}
		}
		c.Constants = `{"path":"/zeros"}`
		if got := p.Do(c).Trace; !strings.HasSuffix(got, "< (binary, 5000 bytes)\n") {
			t.Error(got)
		}
	})
}

func TestRepliesAreNotDecompressedWhileOthersWaitToBeTaken(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a timeout")
	}
	t.Parallel()
	const calls, timeout = 40, 2 * time.Second
	s := serve(t, reply(200, compress("gzip", strings.Repeat("x", 1<<20)), "Content-Encoding: gzip"), true)
	p, c := start(t, s.url, ""), call(1, "", "body")
	c.Timeout = timeout
	var pending []*sdktest.Pending
	for range calls {
		pending = append(pending, p.Begin(c))
	}
	// Until Wait, nothing takes the replies.
	time.Sleep(timeout + 200*time.Millisecond)
	kinds := map[string]int{}
	for _, one := range pending {
		kinds[one.Wait().ErrorKind]++
	}
	if kinds[""] == 0 || kinds[""] > calls/2 || kinds["generator_busy"] == 0 {
		t.Error(kinds)
	}
}
