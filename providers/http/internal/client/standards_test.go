package client

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/plugins/sdk/sdktest"
)

// The links are those of RFC 3986, 5.4, and a few that only browsers and curl take.
func TestLinksResolve(t *testing.T) {
	page, _ := parseBase("http://a")
	page.target = "/b/c/d;p?q"
	for link, want := range map[string]string{
		"g": "/b/c/g", "./g": "/b/c/g", "g/": "/b/c/g/", "/g": "/g", "?y": "/b/c/d;p?y", "g?y": "/b/c/g?y",
		"#s": "/b/c/d;p?q", "g?y#s": "/b/c/g?y",
		";x": "/b/c/;x", "": "/b/c/d;p?q", ".": "/b/c/", "..": "/b/", "../g": "/b/g", "../..": "/", "../../../../g": "/g",
		"/./g": "/g", "/../g": "/g",
		"g.": "/b/c/g.", "..g": "/b/c/..g", "./g/.": "/b/c/g/", "g/../h": "/b/c/h", "g;x=1/../y": "/b/c/y",
		"g?y/../x":   "/b/c/g?y/../x",
		"//a/x/../g": "/g", "HTTP://A:80/g": "/g", "//a:?y": "/?y", "?": "/b/c/d;p?", "g//h/../i": "/b/c/g//i",
		"/g//../h":        "/g/h",
		"100%/../%zz|%2F": "/b/c/%zz|%2F", "10:30": "/b/c/10:30", "./g:h": "/b/c/g:h",
	} {
		got, err := page.requestURL(&arguments{URL: &link})
		if err != nil || got.String() != "http://a"+want {
			t.Errorf("%q leads to %s (%v), want %s", link, got, err, want)
		}
	}
	padded, _ := page.resolve(" g\n")
	equal(t, "a link between spaces", padded.target, "/b/c/g")
	got, _ := page.resolve("https://Bücher.test:443/")
	equal(t, "an international name", got.String(), "https://xn--bcher-kva.test/")
	for _, link := range []string{"g:h", "http:g", "//", "ftp://a/"} {
		if got, err := page.resolve(link); err == nil {
			t.Errorf("%q leads to %s", link, got)
		}
	}
}

func TestCookieDates(t *testing.T) {
	const epoch, ignored = "1970-01-01 00:00:01", ""
	for text, want := range map[string]string{
		"Thu, 01-Jan-70 00:00:01 GMT": epoch, "Thursday, 01-Jan-1970 00:00:01 GMT": epoch, "Thu, 1 Jan 1970 0:0:1 GMT": epoch,
		"Thu Jan  1 00:00:01 1970":                epoch,
		"Thu Jan 01 1970 00:00:01 GMT+0100 (CET)": epoch, "1970 january 1st 00:00:01Z": epoch,
		"Thu,+01-Jan-1970+00:00:01+GMT": epoch,
		"31 Dec 69 23:59:59":            "2069-12-31 23:59:59", "Mon, 01 Jan 0001 00:00:00 GMT": "2001-01-01 00:00:00",
		"30 Feb 2020 00:00:00": ignored, "1 Jan 2020 24:00:00": ignored, "1 Jan 2020 00:60:00": ignored,
		"0 Jan 2020 00:00:00": ignored,
		"1 Jan 1600 00:00:00": ignored, "1 Jan 20200 00:00:00": ignored, "2020-01-01T00:00:00Z": ignored, "0": ignored,
	} {
		got := ignored
		if date, ok := parseCookieDate(text); ok {
			got = date.Format(time.DateTime)
		}
		equal(t, text, got, want)
	}
}

func TestCookiesComeBackAsTheyWereSet(t *testing.T) {
	set := []string{"plain=1", `prefs={"a":1}`, "cart[id]=7", `q="a\054b"`, "name=José", "secure=loopback"}
	bothProtocols(t, func(t *testing.T, setting string) {
		s := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
			for _, cookie := range set {
				w.Header().Add("Set-Cookie", strings.Replace(cookie, "loopback", "loopback; Secure", 1))
			}
			_, _ = io.WriteString(w, r.Header.Get("Cookie"))
		})
		p := start(t, s.URL, setting)
		equal(t, "result", read(p, 1, "", "cookies"),
			`{"cart[id]":"7","name":"José","plain":"1","prefs":"{\"a\":1}","q":"a\\054b","secure":"loopback"}`)
		equal(t, "header", read(p, 1, "", "body"), strings.Join(set, "; "))

		const elsewhere = `{"headers":{"Host":"shop.test"}}`
		equal(t, "secure, in the result", strings.Contains(read(p, 2, elsewhere, "cookies"), `"secure"`), true)
		equal(t, "secure, in the header", read(p, 2, elsewhere, "body"), strings.Join(set[:len(set)-1], "; "))
	})
}

func TestRepliesAreDecodedByTheirCharset(t *testing.T) {
	padding := strings.Repeat(" ", 2000)
	cases := []struct{ contentType, sent, want string }{
		{"text/html; charset=ISO-8859-1", "Z\xfcrich \x80", "Zürich €"},
		{`application/json;a b;Charset="shift_jis"`, "\"\x93\xfa\"", `"日"`},
		{"text/plain; charset=utf-16", "a\x00\xe9\x00", "aé"},
		{"text/plain; charset=latin1", "\xef\xbb\xbfé", "é"},
		{"application/json", "\xfe\xff\x00{\x00}", "{}"},
		{"application/json", "\xef\xbb\xbf{}", "{}"},
		{"text/html", "<meta charset=windows-1251>\xc4\xe0", "<meta charset=windows-1251>Да"},
		{"text/html; charset=koi8-r", "<meta charset=windows-1251>\xe4\xc1", "<meta charset=windows-1251>Да"},
		{"application/soap+xml", "<?xml version='1.0' encoding='ISO-8859-2'?>\xb3",
			"<?xml version='1.0' encoding='ISO-8859-2'?>ł"},
		{"application/xhtml+xml", "<meta charset='iso-8859-1'/>\xe9", "<meta charset='iso-8859-1'/>é"},
		{"text/plain", "é" + padding + "\xe9", "é" + padding + "\uFFFD"},
		{"text/html", padding + "é", padding + "é"},
		{"text/html", padding + "\xe9", padding + "é"},
		{"text/plain; charset=unheard-of", "é", "é"},
		{"text/plain; charset=UTF-8", "é\xff", "é\uFFFD"},
	}
	bothProtocols(t, func(t *testing.T, setting string) {
		for _, c := range cases {
			s := plainSite(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.contentType)
				w.Header().Set("Content-Encoding", "gzip")
				_, _ = io.WriteString(w, compress("gzip", c.sent))
			})
			p := start(t, s.URL, setting)
			equal(t, c.contentType, read(p, 1, "", "body"), c.want)
			if json.Valid([]byte(c.want)) {
				equal(t, "as JSON", read(p, 1, "", "json"), strings.Trim(c.want, `"`))
			}
		}
	})
}

func TestBodiesAreSentInTheirDeclaredCharset(t *testing.T) {
	s := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
		var from io.Reader = r.Body
		if form, err := r.MultipartReader(); err == nil {
			from, _ = form.NextPart()
		}
		body, _ := io.ReadAll(from)
		fmt.Fprintf(w, "%+q", body)
	})
	const latin, form = "; charset=ISO-8859-1", "application/x-www-form-urlencoded"
	const xml = `<?xml version='1.0' encoding='ISO-8859-1'?>`
	for _, c := range []struct{ contentType, args, want string }{
		{"text/plain" + latin, `"body":"Zürich"`, `"Z\xfcrich"`},
		{"text/plain", `"body":"Zürich"`, `"Z\u00fcrich"`},
		{"text/plain; charset=cp1252", `"body":"€"`, `"\x80"`},
		{"text/plain" + latin, `"body":"€"`, "invalid_argument"},
		{"text/plain; charset=us-ascii", `"body":"é"`, "invalid_argument"},
		{"text/plain; charset=unheard-of", `"body":"é"`, "invalid_argument"},
		{"text/plain; charset=unheard-of", `"body":"e"`, `"e"`},
		{"text/plain" + latin, `"body_file":{"content":"w6k="}`, `"\u00e9"`},
		{"application/json; charset=utf-16le", `"json":1`, `"1\x00"`},
		{form + latin, `"form":{"é":["ü","a"]}`, `"%E9=%FC&%E9=a"`},
		{"text/XML", `"body":"` + xml + `é"`, `"` + xml + `\xe9"`},
		{"text/xml; charset=utf-8", `"body":"` + xml + `é"`, `"` + xml + `\u00e9"`},
		{"a/b", `"multipart":{"a":{"content":"é","content_type":"text/plain` + latin + `"}}`, `"\xe9"`},
		{"a/b", `"multipart":{"a":{"content_base64":"w6k=","content_type":"text/plain` + latin + `"}}`, `"\u00e9"`},
	} {
		header := fmt.Sprintf(`,"headers":{"content-type":%q}`, c.contentType)
		equal(t, "action: "+c.contentType+c.args, read(start(t, s.URL, ""), 1, `{"method":"POST",`+c.args+header+`}`, "body"),
			c.want)
		equal(t, "provider: "+c.contentType+c.args, read(start(t, s.URL, header), 1, `{"method":"POST",`+c.args+`}`, "body"),
			c.want)
	}

	traced := start(t, s.URL, "").Do(sdktest.Call{
		Action: "request", Trace: true, Constants: `{"form":{"a":"é"},"headers":{"Content-Type":"` + form + latin + `"}}`,
	})
	if !strings.Contains(traced.Trace, "> a=%C3%A9\n> (shown in UTF-8") {
		t.Errorf("a secret in another charset would not be masked in\n%s", traced.Trace)
	}
	if len(traced.Secrets) != 1 || string(traced.Secrets[0].GetValue()) != "%E9" {
		t.Errorf("an echo of the form would not be masked, with the secrets %v", traced.Secrets)
	}
}

func TestATraceShowsTextInUTF8(t *testing.T) {
	for _, c := range []struct{ contentType, sent, want string }{
		{"text/plain; charset=koi8-r", "\xe4\xc1", "< Да"},
		{"text/plain; charset=koi8-r", "pässwörd", "< pässwörd"},
		{"application/json", "\xff\xfe{\x00}\x00", "< {}"},
		{"image/png", "\x89PNG", "< (binary, 4 bytes)"},
	} {
		s := serve(t, reply(200, c.sent, "Content-Type: "+c.contentType), true)
		if r := start(t, s.url, "").Do(sdktest.Call{Action: "request", Trace: true}); !strings.HasSuffix(r.Trace,
			c.want+"\n") {
			t.Errorf("%q is shown as\n%s", c.sent, r.Trace)
		}
	}
}
