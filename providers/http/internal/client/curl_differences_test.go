package client

import (
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// listedCurl is the version of curl that differences describes. Later versions have dropped some of these behaviors.
const listedCurl = "curl 7.88."

func answer(text string) script {
	return script{urls: []string{"http://a.test/"}, replies: []string{text}}
}

func redirected(status int, location string) script {
	return script{
		urls: []string{"http://a.test/b/c"}, replies: []string{reply(status, "", "Location: "+location), reply(200, "ok")},
	}
}

// given asks for a page twice, and the first answer sets cookies.
func given(cookies ...string) script {
	var headers []string
	for _, cookie := range cookies {
		headers = append(headers, "Set-Cookie: "+cookie)
	}
	return script{
		urls:    []string{"http://a.test/a/", "http://a.test/a/"},
		replies: []string{reply(200, "", headers...), reply(200, "ok")},
	}
}

// byteByByte makes each byte a chunk.
func byteByByte(body string) (chunks string) {
	for i := range len(body) {
		chunks += "1\r\n" + body[i:i+1] + "\r\n"
	}
	return chunks + "0\r\n\r\n"
}

// differences lists where simload does not do what curl does. Want is simload's result, and then the last request that
// it sent.
//
// One more is in describeIncoming: cookies with paths of one length are sent oldest first, as RFC 6265 says, and by
// curl longest name first.
func differences() []difference {
	const head, root = "HTTP/1.1 200 OK\r\n", " | GET http://a.test/ a.test"
	const second = "200 ok | GET http://a.test/a/ a.test"
	gzipped := compress("gzip", "a text that is long enough")
	loop := script{
		urls:    []string{"http://a.test/"},
		replies: append(slices.Repeat([]string{reply(302, "", "Location: /")}, maxRedirects+1), reply(200, "ok")),
	}
	put := redirected(303, "/")
	put.method, put.body = http.MethodPut, "a=1"
	headOnly := answer(head + "Content-Length: -1\r\n\r\n")
	headOnly.method = http.MethodHead
	afterFragment := redirected(302, "/d#e")
	afterFragment.replies = slices.Insert(afterFragment.replies, 1, reply(302, "", "Location: ?f"))
	return []difference{
		{"A reply that is cut short in its headers must not pass.", answer(head + "A: b\r\n"), "failed" + root},
		{"A compressed body that is cut short must not pass.",
			answer(reply(200, gzipped[:len(gzipped)-12], "Content-Encoding: gzip")), "failed" + root},
		{"Nobody can tell which of two lengths is right, and browsers refuse them.",
			answer(reply(200, "ok", "Content-Length: 1")), "failed" + root},
		{"A length that is no number would give a part of the body as the whole.",
			answer(head + "Content-Length: 0x2\r\n\r\nok"), "failed" + root},
		{"So would such a chunk size.", answer(head + "Transfer-Encoding: chunked\r\n\r\n0x2\r\n\r\n"), "failed" + root},
		{"A response to HEAD has no body, so its length does not matter.", headOnly, "200  | HEAD http://a.test/ a.test"},
		{"Browsers keep to Content-Length unless the body is chunked.",
			answer(reply(200, "ok", "Transfer-Encoding: identity") + "\r\n"), "200 ok" + root},
		{"Browsers skip a line end before the status line.", answer("\r\n" + reply(200, "ok")), "200 ok" + root},
		{"Browsers skip a header line that has no colon.", answer(reply(200, "ok", "stray")), "200 ok" + root},
		{"Browsers allow a space before a header's colon.", answer(head + "Content-Length : 2\r\n\r\nok!"), "200 ok" + root},
		{"Browsers unfold a header before they read it.", answer(reply(200, gzipped, "Content-Encoding:\r\n gzip")),
			"200 a text that is long enough" + root},
		{"Browsers ignore bytes after a gzip stream.", answer(reply(200, gzipped+"\n", "Content-Encoding: gzip")),
			"200 a text that is long enough" + root},
		{"Browsers ignore an unknown encoding, which is mostly a misplaced charset.",
			answer(reply(200, "ok", "Content-Encoding: UTF-8")), "200 ok" + root},
		{"Browsers read deflate without zlib's header, however it arrives.", answer(head + "Content-Encoding: deflate\r\n" +
			"Transfer-Encoding: chunked\r\n\r\n" + byteByByte(compress("bare", "ok"))), "200 ok" + root},
		{"result.body is text, and curl writes bytes.",
			answer(reply(200, "Z\xfcrich", "Content-Type: text/plain; charset=latin1")), "200 Zürich" + root},

		{"By RFC 6265, the year 70 is 1970.", given("a=1; Expires=Thu, 01-Jan-70 00:00:01 GMT"), second},
		{"By RFC 6265, a Max-Age that is no number is ignored.", given("a=1; Max-Age=soon"), second + " a=1"},
		{"By RFC 6265, a date without a time is ignored.", given("a=1; Expires=01 Jan 2020"), second + " a=1"},
		{"By RFC 6265, a value may hold a tab.", given("a=1\t2"), second + " a=1\t2"},
		{"By RFC 6265, a cookie replaces one of its name, domain and path.", given("a=1", "a=2; Domain=a.test"),
			second + " a=2"},
		{"By RFC 6265, /a and /A are two paths.", given("a=1; Path=/a", "a=2; Path=/A"), second + " a=1"},
		{"By RFC 6265, /a and /a/ are two paths.", given("a=1; Path=/a", "a=2; Path=/a/"), second + " a=1; a=2"},

		{"Browsers follow only 301, 302, 303, 307 and 308.", redirected(300, "/d"), "300  | GET http://a.test/b/c a.test"},
		{"A loop should cost the target few requests, so the limit is 10.", loop, "failed" + root},
		{"Browsers turn any method but HEAD into GET after a 303.", put, "200 ok" + root},
		{"Credentials go only where the configuration sends them.", redirected(302, "http://u:p@a.test/"),
			"failed | GET http://a.test/b/c a.test"},
		{"Only allowed_hosts are contacted.", redirected(302, "http://a.invalid/"), "failed | GET http://a.test/b/c a.test"},
		{"Browsers escape a space in a query as %20.", redirected(302, "/?a b"), "200 ok | GET http://a.test/?a%20b a.test"},
		{"Browsers escape bytes in capitals.", redirected(302, "/é"), "200 ok | GET http://a.test/%C3%A9 a.test"},
		{"By RFC 3986, a dot segment before a query keeps its slash.", redirected(302, "./?d"),
			"200 ok | GET http://a.test/b/?d a.test"},
		{"By RFC 3986, a page's fragment has no part in the next URL.", afterFragment,
			"200 ok | GET http://a.test/d?f a.test"},
		{"By RFC 3986, a fragment alone leads to the same page.", redirected(302, "#d/e"),
			"200 ok | GET http://a.test/b/c a.test"},
	}
}

type difference struct {
	reason string
	script script
	want   string
}

func TestDifferencesFromCurl(t *testing.T) {
	pair := newClientPair(t)
	version, err := exec.CommandContext(t.Context(), "curl", "--version").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range differences() {
		simload, curl := pair.play(d.script)
		equal(t, d.reason, simload.Result+" | "+simload.Requests[len(simload.Requests)-1], d.want)
		if simload.String() == curl.String() && strings.HasPrefix(string(version), listedCurl) {
			t.Errorf("curl does the same, so this is no difference: %s", d.reason)
		}
	}
}
