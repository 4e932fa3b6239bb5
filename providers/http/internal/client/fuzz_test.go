package client

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/internal/testing/fuzztest"
)

// FuzzLinks checks that a Location resolves to the same host as in net/url, and to a target without spaces.
func FuzzLinks(f *testing.F) {
	base, _ := parseBase("http://127.0.0.1:8080/shop/cart")
	page, _ := url.Parse(base.String())
	fuzztest.Run(f, 1000, []string{
		"../a/./b?c=d#e", "/a b/é?q=%41", "//localhost:81/x", "https://[::1]:8443?x", "http://LOCALHOST/a://b", "?page=2",
	}, func(t *testing.T, link string) {
		p, err := base.requestURL(&arguments{URL: &link})
		if err != nil {
			return
		}
		if !strings.HasPrefix(p.target, "/") || strings.ContainsFunc(p.target, func(r rune) bool {
			return r <= ' ' || r > '~' || r == '#'
		}) {
			t.Fatalf("the target is %q", p.target)
		}
		if want, err := page.Parse(link); err == nil && (!sameHost(want, p) || want.Scheme != p.Scheme) {
			t.Fatalf("leads to %s, and for net/url to %s", p, want)
		}
	})
}

func sameHost(u *url.URL, p parsedURL) bool {
	host, err := httpguts.PunycodeHostPort(strings.ToLower(u.Host))
	other, _ := parseBase(u.Scheme + "://" + host)
	return err == nil && other.Address == p.Address
}

// FuzzCookies checks that any cookie is sent back unchanged, in a valid header, after the action's own cookie.
func FuzzCookies(f *testing.F) {
	p, _ := parseBase("http://localhost/a/b")
	fuzztest.Run(f, 1000, []string{
		`id=1; Path=/; HttpOnly`, `q="a b,c"; Max-Age=60`, `own=theirs; Domain=localhost`,
		`a[1]={"é":2}; Expires=Thu, 01-Jan-2099 00:00:01 GMT`,
	}, func(t *testing.T, line string) {
		j, _ := newJar(t.Context())
		(&callState{jar: j}).storeCookies(t.Context(), &preparedRequest{hop: hop{parsedURL: p}, host: "localhost"},
			[]string{line})
		header := j.header(p, "localhost", "own=mine")
		pair, _, _ := strings.Cut(line, ";")
		name, value, _ := strings.Cut(pair, "=")
		name, value = strings.Trim(name, " \t"), strings.Trim(value, " \t")
		sentBack := name != "own" && header == "own=mine; "+name+"="+value
		if !httpguts.ValidHeaderFieldValue(header) || header != "own=mine" && !sentBack {
			t.Fatalf("sends %q", header)
		}
	})
}

// FuzzCookieDates checks that any date which net/http parses is parsed the same.
func FuzzCookieDates(f *testing.F) {
	fuzztest.Run(f, 2000, []string{"Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 28-Feb-99 23:59:59 GMT",
		"Sun Nov  6 08:49:37 2094"}, func(t *testing.T, text string) {
		got, ok := parseCookieDate(text)
		want, err := http.ParseTime(text)
		// Go takes the year 69 for 1969, and a zone such as GMT+1 for an offset.
		if err == nil && want.Year() > 1969 && want.Nanosecond() == 0 && !strings.ContainsAny(text, "+.") &&
			(!ok || !got.Equal(want)) {
			t.Fatalf("is %v, and for net/http %v", got, want)
		}
	})
}
