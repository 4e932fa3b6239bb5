package client

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

var testSpan = &proto.SpanContext{TraceId: []byte("0123456789:;<=>?"), SpanId: []byte("01234567"), Sampled: true}

const testParent = "00-303132333435363738393a3b3c3d3e3f-3031323334353637-01"

// canned gives the answer that the request's headers X-Want-NAME describe.
func canned(w http.ResponseWriter, r *http.Request) {
	for name, values := range r.Header {
		if name, wanted := strings.CutPrefix(name, "X-Want-"); wanted && r.URL.Path != "/end" {
			w.Header()[name] = values
		}
	}
	h := w.Header()
	times, _ := strconv.Atoi(h.Get("Times"))
	body, _ := strconv.Unquote(`"` + h.Get("Body") + `"`)
	body = strings.Repeat(body, max(times, 1)) + r.Header.Get("Authorization")
	if encoding := h.Get("Content-Encoding"); encoding != "" {
		body = compress(encoding, body)
	}
	if status, err := strconv.Atoi(h.Get("Status")); err == nil {
		w.WriteHeader(status)
	}
	_, _ = io.WriteString(w, body)
}

// wanting returns the arguments that ask canned for headers, given as NAME=VALUE.
func wanting(headers ...string) string {
	for i, header := range headers {
		name, value, _ := strings.Cut(header, "=")
		headers[i] = fmt.Sprintf(`"X-Want-%s":%q`, name, value)
	}
	return `{"headers":{` + strings.Join(headers, ",") + `}}`
}

func described(r *proto.Reply, base string) string {
	d := r.GetDetails()
	return fmt.Sprintf("%s %s %d %s|%s", d.GetMethod(), strings.TrimPrefix(string(d.GetUrl()), base), d.GetStatus(),
		d.GetRequestId(), d.GetReply())
}

func TestAttemptsAreDescribed(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("no", sdk.MaxReplyBytes/2)
	bothProtocols(t, func(t *testing.T, setting string) {
		s := plainSite(t, canned)
		p := start(t, s.URL, setting)
		for _, c := range []struct{ args, read, want string }{
			{`{"method":"PUT","path":"/a","query":{"b":"c d"}}`, "", "PUT /a?b=c+d 200 |"},
			{wanting("Body=fine"), "", "GET / 200 |"},
			{wanting("Body=fine"), "status", "GET / 200 |fine"},
			{wanting("Body=fine", "Content-Encoding=gzip"), "status", "GET / 200 |"},
			{wanting("Body=fine", "Content-Encoding=gzip"), "json", "GET / 200 |fine"},
			{wanting("Body=no", "Times=90000", "Status=500"), "", "GET / 500 |" + long},
			{wanting("Body=no", "Times=90000", "Status=500"), "body", "GET / 500 |" + long},
			{wanting("Body=no", "Times=90000", "Status=500", "Content-Encoding=gzip"), "", "GET / 500 |" + long},
			{wanting("Body=no", "Times=90000", "Status=500", "Content-Encoding=zstd"), "", "GET / 500 |" + long},
			{wanting("Body=no", "Times=90000", "Status=500", "Content-Encoding=br"), "", "GET / 500 |" + long},
			{wanting(`Body=\u20ac`, "Times=500", "Status=500"), "", "GET / 500 |" + strings.Repeat("€", 341)},
			{wanting(`Body=caf\xe9`, "Status=404", "Content-Type=text/plain; charset=latin1"), "", "GET / 404 |café"},
			{wanting(`Body=\x00\xff`, "Status=404", "Content-Type=image/png"), "", "GET / 404 |(binary)"},
			{wanting("Cf-Ray=last", "X-Amzn-Requestid=first"), "", "GET / 200 first|"},
			{`{"headers":{"x-request-id":"own","X-Want-X-Request-Id":"other"}}`, "", "GET / 200 own|"},
			{`{"headers":{"Request-Id":"own","X-Want-X-Request-Id":"other"}}`, "", "GET / 200 other|"},
			{wanting("Status=302", "Location=/end", "X-Request-Id=earlier", "Body=moved"), "status", "GET /end 200 |"},
			{`{"basic_auth":{"username":"u","password":"p"}}`, "status", "GET / 200 |Basic (sensitive)"},
		} {
			one := call(1, c.args)
			one.Reads = [][]string{}
			if c.read != "" {
				one.Reads = [][]string{{c.read}}
			}
			equal(t, c.args+" reading "+c.read, described(p.Do(one), s.URL), c.want)
		}
	})
}

func TestFailuresWithoutAWholeAnswerAreDescribed(t *testing.T) {
	t.Parallel()
	bothProtocols(t, func(t *testing.T, setting string) {
		s := plainSite(t, shapes)
		p := start(t, s.URL, setting)
		equal(t, "cut", described(p.Do(call(1, `{"path":"/cut"}`, "status")), s.URL), "GET /cut 200 |half")
		other := plainSite(t, shapes).URL
		equal(t, "not allowed", described(p.Do(call(1, `{"url":"`+other+`/a"}`)), other), "GET /a 0 |")
		s.Close()
		r := start(t, s.URL, setting).Do(call(1, `{"path":"/gone","headers":{"X-Request-Id":"own"}}`))
		equal(t, "refused", described(r, s.URL), "GET /gone 0 own|")
		equal(t, "status", r.Details.Status, nil)
	})
}

func TestTheTraceContextIsSentOnlyWithASpan(t *testing.T) {
	t.Parallel()
	show := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		fmt.Fprint(w, r.Header["Traceparent"], r.Header["Baggage"], len(body))
	}
	bothProtocols(t, func(t *testing.T, setting string) {
		s, other := plainSite(t, show), plainSite(t, show)
		p := start(t, s.URL, fmt.Sprintf(`%s,"allowed_hosts":[%q,%q]`, setting, s.address(), other.address()))
		const usual, own = "[" + testParent + "] [simload.run=test-run] ", `"headers":{"TraceParent":"t","Baggage":"a=1"}`
		for _, c := range []struct{ args, without, with string }{
			{`{}`, "[] [] 0", usual + "0"},
			{`{"body":"abc"}`, "[] [] 3", usual + "3"},
			{`{"body":"` + strings.Repeat("x", 20_000) + `"}`, "[] [] 20000", usual + "20000"},
			{`{"body":"` + strings.Repeat("x", 70_000) + `"}`, "[] [] 70000", usual + "70000"},
			{`{` + own + `}`, "[t] [a=1] 0", "[t] [a=1,simload.run=test-run] 0"},
			{`{"headers":{"baggage":"simload.run=x"}}`, "[] [simload.run=x] 0", "[" + testParent + "] [simload.run=x] 0"},
			{`{"query":{"to":"/"}}`, "[] [] 0", usual + "0"},
			{`{"query":{"to":"` + other.URL + `"},` + own + `}`, "[] [] 0", usual + "0"},
		} {
			// The same template serves calls with and without a span, as when an apply adds or removes tracing.
			for _, span := range []*proto.SpanContext{nil, testSpan, testSpan, nil} {
				r := p.Do(sdktest.Call{Action: "request", Constants: c.args, Span: span})
				want := c.with
				if span == nil {
					want = c.without
				}
				equal(t, c.args[:min(len(c.args), 80)], gjson.GetBytes(r.Result, "body").Str, want)
			}
		}
		traced := p.Do(sdktest.Call{Action: "request", Span: testSpan, Trace: true})
		equal(t, "shown by try", strings.Contains(traced.Trace, "> traceparent: "+testParent), true)
	})
}
