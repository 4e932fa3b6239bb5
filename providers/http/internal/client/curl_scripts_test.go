package client

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
)

// These generators stay clear of what TestDifferencesFromCurl lists.

type random struct{ *rand.Rand }

func (d random) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d random) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// header writes a name in some case, and a value with some space around it.
func (d random) header(name, value string) string {
	return d.pick(name, name, strings.ToLower(name), strings.ToUpper(name)) + ":" + d.pick(" ", " ", "", "  ",
		"\t") + value + d.pick("", "", "", " ")
}

// replyScript is one response, framed and encoded in some way, and now and then broken.
func replyScript(d random) script {
	end := d.pick("\r\n", "\r\n", "\n")
	version := d.pick("HTTP/1.1", "HTTP/1.1", "HTTP/1.1", "HTTP/1.0")
	code := d.pick("200", "200", "200", "200", "201", "206", "299", "400", "404", "418", "500", "503", "999", "204", "304")
	text := strings.Repeat(d.pick("ok", "é€😀", "a\r\n0\r\n\r\n", `{"a":1}`), []int{0, 1, 3, 700, 9000}[d.IntN(5)])
	headers, body := d.encoded(text)
	framingHeaders, body := d.framed(body, end)
	headers = append(append(headers, framingHeaders...), d.unrelatedHeaders(end)...)
	d.Shuffle(len(headers)-1, func(i, j int) {
		// Codings keep their order.
		if !strings.Contains(strings.ToLower(headers[i]+headers[j]), "encoding") {
			headers[i], headers[j] = headers[j], headers[i]
		}
	})
	interim := d.pick("", "", "", "HTTP/1.1 100 Continue"+end+end,
		"HTTP/1.1 103 Early Hints"+end+"Link: </a>"+end+end+"HTTP/1.1 102 Processing"+end+end)
	statusLine := version + d.pick(" ", " ", " ", "  ") + code + d.pick(" OK", " OK", "", " ", " Caf\xe9 is  open")
	sc := script{urls: []string{"http://a.test/"}}
	if d.oneIn(12) {
		sc.method = http.MethodHead
	}
	if sc.method == http.MethodHead || code == "204" || code == "304" {
		body = ""
	}
	sc.replies = []string{interim + statusLine + end + strings.Join(headers, end) + end + end + body}
	if sc.method == "" && d.oneIn(25) {
		sc.replies[0] = d.pick("", "SSH-2.0-OpenSSH\r\n", "HTTP/1.1 OK\r\n\r\n", "HTTP/1.1 200 OK\r\nA: \x00\r\n\r\n",
			reply(200, "", "Content-Length: -1"))
	}
	return sc
}

// encoded compresses text up to twice, and names the codings in one header or in several.
func (d random) encoded(text string) (headers []string, body string) {
	var names []string
	for body = text; len(names) < 2 && text != "" && d.oneIn(2); {
		name := d.pick("gzip", "deflate", "br", "zstd")
		body = compress(d.pick(name, name, strings.Replace(name, "gzip", "deflate", 1)), body)
		names = append(names, d.pick(name, name, strings.ToUpper(name), strings.Replace(name, "gzip", "x-gzip", 1)))
	}
	if len(names) > 1 && d.oneIn(2) {
		names = []string{strings.Join(names, d.pick(",", ", "))}
	}
	if len(names) == 0 && d.oneIn(6) {
		names = []string{d.pick("identity", "none", "")}
	}
	for _, name := range names {
		headers = append(headers, d.header("Content-Encoding", name))
	}
	return headers, body
}

// framed gives a body a length, chunks or nothing, and now and then cuts it short.
func (d random) framed(body, end string) (headers []string, framed string) {
	length := fmt.Sprint(len(body))
	switch d.IntN(5) {
	case 0:
		return nil, body
	case 1, 2:
		headers = []string{d.header("Content-Length", d.pick(length, length, "00"+length, length+", "+length))}
		if d.oneIn(4) {
			headers = append(headers, d.header("Content-Length", length))
		}
	default:
		headers, body = []string{d.header("Transfer-Encoding", d.pick("chunked", "chunked", "Chunked"))}, d.chunks(body, end)
		if d.oneIn(5) {
			headers = append(headers, d.header("Content-Length", d.pick(length, "1")))
		}
	}
	if d.oneIn(10) {
		return headers, body[:len(body)/2]
	}
	return headers, body + d.pick("", "", "", "\r\n")
}

func (d random) chunks(body, end string) string {
	var text strings.Builder
	size := func(n int) string {
		return fmt.Sprintf(d.pick("%x", "%X", "%08x"), n) + d.pick("", "", "", " ", ";a=b", ` ;a="b;c"`, "\t; a") + end
	}
	for body != "" {
		n := 1 + d.IntN(len(body))
		text.WriteString(size(n) + body[:n] + end)
		body = body[n:]
	}
	return text.String() + size(0) + d.pick("", "", "Digest: a"+end, "Content-Type: a/b"+end+"B: c"+end) + end
}

// unrelatedHeaders are headers that must change nothing. There is at least one.
func (d random) unrelatedHeaders(end string) (headers []string) {
	for len(headers) == 0 || d.oneIn(2) {
		headers = append(headers, d.pick(
			"Server: a", "Trailer: Content-Type", "Trailer: Content-Length, Set-Cookie", "Empty:", "X-Latin: Z\xfcrich",
			"X[1]: a", "X Y: a", "X-Control: a\x01b",
			"X-Folded: a,"+end+" Content-Length: 1", "X-Folded: a"+end+"\tb", "X-Long: "+strings.Repeat("x", 70<<10),
			"Content-Location: /elsewhere",
			"Connection: close", "Connection: Keep-Alive", "Keep-Alive: timeout=x",
			"Content-Type: application/json; charset=UTF-8", "Content-Type: ;;"))
	}
	return headers
}

var (
	cookieHosts = []string{
		"a.test", "www.a.test", "x.www.a.test", "b.test", "shop.co.uk", "www.shop.co.uk", "other.co.uk", "me.github.io",
		"you.github.io",
	}
	cookiePaths = []string{"/", "/a", "/a/", "/a/b", "/a/b/c?q=/d", "/ab", "/B/b"}
)

// cookieScript is several requests to a few sites, whose answers set, replace and delete cookies.
func cookieScript(d random) (sc script) {
	first := d.IntN(len(cookieHosts) - 2)
	hosts := cookieHosts[first : first+3]
	// curl keeps apart a cookie with a Domain and one without, and the paths /a and /a/. So each name has one of either.
	domain := d.pick("a.test", ".a.test", "WWW.A.TEST", "test", "co.uk", ".shop.co.uk", "github.io", hosts[0], hosts[1])
	names := map[string]string{
		"id": "", "cart[7]": "; Path=/", "a b": "; path=/a", "é": "; Path=/; Domain=" + domain,
		"ID": "; Path = /a/b ; domain=" + domain,
	}
	for range 6 {
		var headers []string
		for range d.IntN(4) {
			name := d.pick("id", "cart[7]", "a b", "é", "ID")
			headers = append(headers,
				d.header("Set-Cookie", name+d.pick("=", "=", " = ")+d.cookieValue()+names[name]+d.cookieLife()+d.cookieExtra()))
		}
		if d.oneIn(6) {
			headers = append(headers, "Set-Cookie: "+d.pick("novalue", "=noname", "", "big="+strings.Repeat("x", 4100),
				"__Secure-a=1", "__Host-a=1; Path=/", "bell=\x07"))
		}
		sc.urls = append(sc.urls, "http://"+d.pick(hosts...)+d.pick("", "", ":8080")+d.pick(cookiePaths...))
		sc.replies = append(sc.replies, reply([]int{200, 200, 404}[d.IntN(3)], "ok", headers...))
	}
	return sc
}

func (d random) cookieValue() string {
	return d.pick("1", "2", "", `{"a":[1,2]}`, `"quoted"`, `"a\054b"`, `"half`, "a b", "a,b", "a=b==", "José", "Z\xfcrich",
		"%7B%22", `a\b`)
}

func (d random) cookieLife() string {
	year := d.pick("1970", "71", "1999", "99", "01", "2020", "2069", "2099", "9999")
	date := strings.Replace(d.pick(
		"Thu, 01 Jan Y 00:00:01 GMT", "Thu, 01-Jan-Y 00:00:01 GMT", "Thursday, 01-Jan-Y 00:00:01 GMT",
		"Thu, 1 Jan Y 0:00:01 GMT", "Thu Jan  1 00:00:01 Y",
		"01 JAN Y 00:00:01", "Thu, 01 Jan Y 00:00:01 +0000", "Thu, 01 Jan Y 00:00:01 UTC", `"Thu, 01 Jan Y 00:00:01 GMT"`,
		"never", "", "Thu, 01 Jan Y 25:00:00 GMT",
	), "Y", year, 1)
	expires := "; " + d.pick("Expires", "expires") + "=" + date
	maxAge := "; " + d.pick("Max-Age", "max-age") + "=" + d.pick("0", "-1", "3600", "03600", "99999999999999999999")
	return d.pick("", "", "", expires, expires, maxAge, expires+maxAge, maxAge+expires)
}

func (d random) cookieExtra() string {
	return d.pick("", "", "", ";", "; HttpOnly", "; SameSite=Lax", "; Unknown=1;; Version=1", "; Secure")
}

// redirectScript is a chain of redirects, some of which set a cookie.
func redirectScript(d random) script {
	sc := script{urls: []string{"http://a.test" + d.pick("", "/", "/b/c/d;p?q", "/b/c/", "/b/../c/./d", "?q=/a/b")}}
	if d.oneIn(2) {
		sc.method, sc.body = http.MethodPost, "a=1"
	}
	hops := 1 + d.IntN(4)
	for hop := range hops {
		link := d.link()
		if hop == hops-1 {
			link += d.pick("", "#s")
		}
		headers := []string{d.header("Location", link)}
		if d.oneIn(3) {
			headers = append(headers, fmt.Sprintf("Set-Cookie: hop%d=1; Path=/", hop))
		}
		sc.replies = append(sc.replies, reply([]int{301, 302, 303, 307, 308}[d.IntN(5)], d.pick("", "moved"), headers...))
	}
	sc.replies = append(sc.replies, reply(200, "arrived"))
	return sc
}

func (d random) link() string {
	origin := d.pick("", "", "", "", "", "//b.test", "http://a.test", "http://b.test:8080", "HTTP://b.test",
		"http://b.test:80")
	var segments []string
	for range d.IntN(4) {
		segments = append(segments, d.pick("g", "h", "..", "..", ".", "g.", "..g", ";x", "g=1,2", "%2F", "%7e", "100%", "a|b",
			"[1]", "~", "a%20b", "a b"))
	}
	path := strings.Join(segments, "/") + d.pick("", "", "/")
	if origin != "" && path != "" || d.oneIn(3) {
		path = "/" + strings.TrimPrefix(path, "/")
	}
	query := d.pick("", "", "?y", "?y=/../z", "?to=http://c.test/", "?a=[1]&b=%zz")
	if origin+path+query == "" || query != "" && strings.HasSuffix(path, "./") {
		path += "g"
	}
	return origin + path + query
}
