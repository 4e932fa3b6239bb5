package importer_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/command/importer/har"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// exchange is shorthand for a HAR entry. request and reply each have a first line, headers, an empty line and a body.
// extra is more JSON for the entry.
type exchange struct {
	at, took       int // milliseconds
	request, reply string
	extra          string
}

func (x exchange) String() string {
	quote := func(v any) string { b, _ := json.Marshal(v); return string(b) }
	split := func(message string) (first, headers, body string) {
		head, body, _ := strings.Cut(message, "\n\n")
		lines := strings.Split(head, "\n")
		all := []map[string]string{}
		for _, line := range lines[1:] {
			name, value, _ := strings.Cut(line, ": ")
			all = append(all, map[string]string{"name": name, "value": value})
		}
		return lines[0], quote(all), quote(body)
	}
	line, headers, body := split(x.request)
	method, url, _ := strings.Cut(line, " ")
	if url[0] == '/' {
		url = "https://shop.test" + url
	}
	status, replyHeaders, replyBody := split(x.reply)
	return fmt.Sprintf(`{%s "startedDateTime":%s,"time":%d,
		"request":{"method":%q,"url":%s,"headers":%s,"postData":{"text":%s}},
		"response":{"status":%s,"headers":%s,"content":{"text":%s}}}`,
		x.extra, quote(time.UnixMilli(1.7e12+int64(x.at)).UTC()), x.took, method, quote(url), headers, body, status,
		replyHeaders, replyBody)
}

func harOf(exchanges ...exchange) string {
	entries := make([]string, len(exchanges))
	for i, x := range exchanges {
		entries[i] = x.String()
	}
	return `{"log":{"pages":[{"id":"b","title":"Cart\n${x}"}],"entries":[` + strings.Join(entries, ",\n") + `]}}`
}

// sequential takes alternating requests and responses. Each request starts after the previous response.
func sequential(messages ...string) string {
	var all []exchange
	for i := 0; i < len(messages); i += 2 {
		all = append(all, exchange{at: i * 10, took: 10, request: messages[i], reply: messages[i+1]})
	}
	return harOf(all...)
}

const (
	htmlReply = "200\nContent-Type: text/html\n\n"
	formPost  = "\nContent-Type: " + httpmsg.FormType + "\n\n"
)

var browsing = []exchange{
	{0, 100, "GET /\n:authority: shop.test\nUser-Agent: B\nIf-None-Match: x", htmlReply, `"pageref":"a",`},
	{110, 50, "GET /app.js", "200", `"pageref":"a",`},
	{120, 80, "GET /a\nUser-Agent: B", "200", `"pageref":"a",`},
	{130, 900, "GET /b\nUser-Agent: B", "304", `"pageref":"a","_fromCache":"disk",`},
	{210, 10, "GET /c\nUser-Agent: B", "401", `"pageref":"a",`},
	{220, 10, "GET https://ads.test/track", "200", ""},
	{221, 10, "GET data:image/png;base64,AA", "200", ""},
	{222, 10, "GET wss://shop.test/live", "101", ""},
	{223, 10, "OPTIONS /d\nAccess-Control-Request-Method: PUT", "204", ""},
	{224, 10, "GET /cached", "200", `"_fromCache":"memory",`},
	{225, 10, "GET /safari", "200", `"_fetchType":"Disk Cache",`},
	{226, 10, "GET /blocked", "0", ""},
	{3030, 10, "GET /more\nUser-Agent: B", "200", `"pageref":"a",`},
	{3240, 10, "GET /cart\nUser-Agent: B", htmlReply, `"pageref":"b",`},
}

var harCases = map[string]struct {
	recording string
	options   har.Options
	want      []string
}{
	"steps": {recording: harOf(browsing...), want: []string{
		`do = [action.get_home, [action.get_a, action.get_b], action.get_c] think = "2s" next = step.more`,
		`think = "200ms" next = step.cart } # Cart ${x} step "cart"`, `var.base_url headers = { User-Agent = "B" }`,
		"expect = result.status == 401",
		"Imported from https://shop.test.", "1 request for static", "ads.test (1)", "2 requests: not HTTP", "1 request: CORS",
		"2 requests: answered from", "1 request: blocked",
		"!app.js", "!track", "!authority", "!If-None", "!/cached", "!/safari", "!/blocked",
	}},
	"asked for": {recording: harOf(browsing...), options: har.Options{
		IncludeStatic: true, Hosts: []string{"ads.test", "nowhere"},
	}, want: []string{
		`path = "/app.js"`, `url = "${var.ads_test_url}/track"`, "allowed_hosts", "No request went to nowhere",
	}},
	"redirects": {recording: sequential(
		"GET http://shop.test/in", "307\nLocation: https://shop.test/in", "GET /in", "200",
		"POST /orders", "303\nLocation: /next", "GET /next", "302\nLocation: orders/77?sig=ab12cd34%3D#top",
		"GET /orders/77?sig=ab12cd34%3D", "200",
		"POST /orders/77/pay"+formPost+"s=ab12cd34%3D", "200"), want: []string{
		"do = [action.get_in, action.post_orders, action.post_orders_pay]", `"/orders/${state.order_id}/pay"`, "result.url",
		"s = state.sig", "!ab12cd34", "!follow_redirects",
	}},
	"a redirect to another host": {recording: sequential("GET /out", "302\nLocation: /on", "GET /on",
		"302\nLocation: https://sso.test/", "GET https://sso.test/", "200"), want: []string{
		"follow_redirects = false", "do = [action.get_out, action.get_on]",
	}},
	"values from responses": {recording: sequential(
		"GET /", "200\nContent-Type: text/html\nSet-Cookie: XSRF-TOKEN=c00k1e99%3D; Path=/\n\n"+
			`<meta name="csrf-token" content="m3ta7oken"><input type=hidden name="form[nonce]" value="a&amp;1">`,
		"POST /login\nX-CSRF-Token: m3ta7oken\nX-XSRF-TOKEN: c00k1e99=\nCookie: XSRF-TOKEN=c00k1e99%3D"+formPost+
			"form%5Bnonce%5D=a%261", "200\nX-Trip: trip-0001\n\n"+`{"data":{"jwt":"t0ken-aaa","odd key":[2733382000000000049]}}`,
		"PUT /x/2733382000000000049?t=trip-0001\nAuthorization: Bearer t0ken-aaa\nIdempotency-Key: k\n\n"+
			`{"n":"2733382000000000049","m":2733382000000000049,"q":"of trip-0001."}`, "200"), want: []string{
		`css(result.body, "meta[name='csrf-token']", "content")`, `"form[nonce]" = state.form_nonce`,
		`result.cookies["XSRF-TOKEN"]`, "X-XSRF-TOKEN = state.xsrf_token",
		`result.json.data["odd key"][0]`, `result.headers["x-trip"]`, "bearer = state.jwt", "t = state.trip",
		"n = tostring(state.odd_key)", "m = state.odd_key", `"of ${state.trip}."`,
		`"jwt"]`, "Idempotency-Key = uuid()", "!Cookie =", "!t0ken", "!m3ta", "!c00k", "!27333", "!sensitive = true",
	}},
	"chance and echoes": {recording: sequential(
		"GET /users?email=ada1815@shop.test", `200`+"\n\n"+`{"users":[{"id":2,"email":"ada1815@shop.test"}],"count":3}`,
		"POST /users/2/pages/2?page=2&count=3&user_id=2&to=ada1815@shop.test", "200"), want: []string{
		`"/users/${state.user_id}/pages/2"`, `page = "2" count = "3" user_id = state.user_id to = "ada1815@shop.test"`,
	}},
	"a new id that others are equal to": {recording: sequential(
		"POST /orders", "201\n\n"+`{"id":2}`, "POST /cart\n\n"+`{"productId":2,"orderId":2}`, "200", "GET /orders/2", "200",
		"GET /receipts/2", "200"), want: []string{
		"productId = 2, orderId = state.order_id", `"/receipts/${state.order_id}"`,
		"not the names: the path of action.get_receipts.",
	}},
	"GraphQL": {recording: sequential(
		"POST /graphql\n\n"+`{"operationName":"NewCart"}`, "200\n\n"+`{"data":{"createCart":{"cart":{"id":"57"}}}}`,
		"POST /graphql\n\n"+`{"operationName":"CartByIdQuery","variables":{"id":"57"}}`, "200",
		"POST /graphql\n\n"+`{"operationName":"Product","variables":{"id":"57"}}`, "200"), want: []string{
		"action.post_new_cart,", `"CartByIdQuery", variables = { id = state.cart_id }`,
		`"Product", variables = { id = "57" }`,
	}},
	"a reply that is needed is waited for": {recording: harOf(exchange{0, 50, "POST /a", "200\n\n" + `{"id":5}`, ""},
		exchange{49, 50, "GET /b/5", "200", ""}), want: []string{
		"do = [action.post_a, action.get_b]",
	}},
	"credentials": {recording: sequential(
		"GET /feed/SECRET-key-1?again=SECRET9\nCookie: sid=SECRET2; _ga=GA1", "200",
		"GET /checkout\nCookie: last=checkout", "200",
		"GET /a?api_key=SECRET-key-1&next=%2Fb%3Ftoken%3DSECRET3\nAuthorization: Basic "+
			base64.StdEncoding.EncodeToString([]byte("SECRET4:SECRET5")), "200",
		"POST /b\nReferer: https://shop.test/reset?token=SECRET6\nX-Api-Key: SECRET7\nProxy-Authorization: SECRET8\n\n"+
			`{"user":{"newPassword":"SECRET9","pin":1234},"max_tokens":5,"q":"in(password: \"SECRET a\")"}`, "200",
		"POST /json\n\n"+`{"inner":"{\"password\":\"SECRET \\\"f\"}","twice":"\"{\\\"token\\\":\\\"SECRETg\\\"}\""}`, "200",
		"POST https://u:SECRETb@shop.test/c;jsessionid=SECRETc\nAuthorization: Token SECRETd\n\n"+
			"<a><Password>SECRET e</Password></a>", "200"), want: []string{
		"!SECRET", "!1234", "!_ga", `path = "/checkout"`, `"/feed/${var.api_key}"`, `Cookie = "sid=${var.cookie_sid}"`,
		"pin = tonumber(var.pin)", "max_tokens = 5", `"Token ${var.authorization}"`,
	}},
	"a repeated name": {recording: sequential(
		"POST /carts", "200\n\n"+`{"a":"cart-0001","b":"cart-0002"}`,
		"POST /merge?c=cart-0001&x=1&c=cart-0002&c=own"+formPost+"token=SECRET-one&token=SECRET-two&c=cart-0002", "200"),
		want: []string{
			`query = { c = [state.a, state.b, "own"], x = "1" }`, "form = { token = [var.token, var.token_2], c = state.b }",
			"!SECRET",
		}},
	"a large body": {
		recording: sequential("POST /\n\n"+strings.Repeat("x", convert.MaxInlineBody+1), "200"),
		want:      []string{`body_file = "bodies/post_home-`, "Saved bodies/post_home-"},
	},
	"as other tools write it": {recording: `{"log":{"entries":[
		{"startedDateTime":"2024-05-17T11:30:00.5+0200","time":null,
		 "request":{"method":"post","url":"http://a.test/t",
		 "postData":{"mimeType":"` + httpmsg.FormType + `","params":[{"name":"a","value":"b%20c"}]}},
		 "response":{"status":"200","content":{"encoding":"base64","text":"` +
		base64.StdEncoding.EncodeToString([]byte(`{"id":"ab12cd34"}`)) + `"}}},
		{"startedDateTime":"2024-05-17T09:30:02Z",
		 "request":{"method":"POST","url":"http://a.test/t/ab12cd34","cookies":[{"name":"s","value":"1"}],
		 "postData":{"mimeType":"multipart/form-data; boundary=x",
		  "params":[{"name":"f","fileName":"a.png"},{"name":"n","value":"v"}]}},
		 "response":{"status":200}}]}}`, want: []string{
		`form = { a = "b c" }`, `think = "1.5s"`, "/t/${state.t_id}", "var.cookie_s", "filebase64(var.post_t_2_file)",
		`n = "v"`,
	}},
}

func TestHAR(t *testing.T) {
	for name, c := range harCases {
		t.Run(name, func(t *testing.T) {
			result, err := har.Import([]byte(c.recording), c.options)
			if err != nil {
				t.Fatal(err)
			}
			wantText(t, result, c.want...)
		})
	}
}

func TestHAREncodingAndOrderDoNotChangeTheResult(t *testing.T) {
	clean := harOf(browsing...)
	want, _ := har.Import([]byte(clean), har.Options{})
	backwards := slices.Clone(browsing)
	slices.Reverse(backwards)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, recording := range map[string]string{
		"byte-order mark": "\uFEFF" + clean, "UTF-16": wide, "fenced": "```json\n" + clean + "\n```\n",
		"out of order": harOf(backwards...),
	} {
		if got, err := har.Import([]byte(recording), har.Options{}); err != nil || string(got.HCL) != string(want.HCL) {
			t.Errorf("%s: %v\n%s", name, err, got.HCL)
		}
	}
}

func TestHARRefusals(t *testing.T) {
	for recording, want := range map[string]string{
		"{\n\"log\": {":       "not JSON, as a HAR file is: line 2",
		`{"openapi":"3.0.0"}`: "no list at log.entries",
		"PK\x03\x04":          "a zip archive; unpack it",
		`{"log":{"entries":[{"request":{"url":"http://a/caf` + "\xe9" + `"}}]}}`: "request.url is not UTF-8",
		`{"log":{"entries":[]}}`:        "no request to replay",
		`{"log":{"entries":[{}]}}`:      "entry 1: it has no request.url",
		sequential("GET /a.png", "200"): "add -include-static",
		`{"log":{"entries":[{"request":{"url":"http://a"},"startedDateTime":"17/05/2024"}]}}`: `"17/05/2024", is not a time`,
		sequential(slices.Repeat([]string{"GET /", "200"}, convert.MaxRequests+1)...):         "over the limit of 2000",
	} {
		if _, err := har.Import([]byte(recording), har.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", recording, err, want)
		}
	}
}

func FuzzHAR(f *testing.F) {
	if testing.Short() {
		f.Skip("TestHAR and TestHARBodies cover the corpus")
	}
	var corpus []string
	for _, c := range harCases {
		if len(c.recording) < convert.MaxInlineBody {
			corpus = append(corpus, c.recording)
		}
	}
	for _, c := range uploadCases {
		corpus = append(corpus, c.har())
	}
	slices.Sort(corpus)
	fuzztest.Run(f, 400, corpus, func(t *testing.T, recording string) {
		if result, err := har.Import([]byte(recording), har.Options{Hosts: []string{"ads.test"}}); err == nil {
			wantValid(t, result)
		}
	})
}

// BenchmarkHAR's time for each byte should not grow with the number of requests.
func BenchmarkHAR(b *testing.B) {
	for _, n := range []int{200, convert.MaxRequests} {
		var messages []string
		for i := range n {
			var ids []string
			for j := range 200 {
				ids = append(ids, fmt.Sprintf(`{"id":"order-%06d-%03d","price":%d}`, i+1, j, j))
			}
			messages = append(messages, fmt.Sprintf("GET /orders/order-%06d-007", i), "200\n\n["+strings.Join(ids, ",")+"]")
		}
		recording := []byte(sequential(messages...))
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.SetBytes(int64(len(recording)))
			for b.Loop() {
				if _, err := har.Import(recording, har.Options{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
