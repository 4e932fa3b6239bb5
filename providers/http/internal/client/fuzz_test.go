package client

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/internal/fuzztest"
)

// FuzzLinks holds that a Location leads to the host that net/url reads in it, by a target that is one word of a request line.
func FuzzLinks(f *testing.F) {
	base, _ := parseBase("http://127.0.0.1:8080/shop/cart")
	page, _ := url.Parse(base.String())
	fuzztest.Run(f, 1000, []string{
		"../a/./b?c=d#e", "/a b/é?q=%41", "//localhost:81/x", "https://[::1]:8443?x", "http://LOCALHOST/a://b", "?page=2",
	}, func(t *testing.T, link string) {
		p, err := base.locate(&arguments{URL: &link})
		if err != nil {
			return
		}
		if !strings.HasPrefix(p.target, "/") || strings.ContainsFunc(p.target, func(r rune) bool { return r <= ' ' || r > '~' || r == '#' }) {
			t.Fatalf("the target is %q", p.target)
		}
		if want, err := page.Parse(link); err == nil && (want.Host != p.Host || want.Scheme != p.Scheme) {
			t.Fatalf("leads to %s, and for net/url to %s", p, want)
		}
	})
}

// FuzzCookies holds that whatever a server sets goes back as it came, in a valid header, behind the action's own cookie.
func FuzzCookies(f *testing.F) {
	p, _ := parseBase("http://localhost/a/b")
	fuzztest.Run(f, 500, []string{`id=1; Path=/; HttpOnly`, `q="a b,c"; Max-Age=60`, `own=theirs; Domain=localhost`}, func(t *testing.T, line string) {
		j, _ := newJar(t.Context())
		(&visit{jar: j}).accept(t.Context(), &message{hop: hop{place: p}, site: "localhost"}, []string{line})
		header := j.header(p, "localhost", "own=mine")
		sent, err := http.ParseCookie(header)
		if err != nil || !httpguts.ValidHeaderFieldValue(header) || len(sent) > 2 || sent[0].Value != "mine" {
			t.Fatalf("sends %q (%v)", header, err)
		}
		for _, got := range sent[1:] {
			if set, err := http.ParseSetCookie(line); err != nil || got.Name == "own" || got.Name != set.Name || got.Value != set.Value || got.Quoted != set.Quoted {
				t.Fatalf("sends %q (%v)", header, err)
			}
		}
	})
}
