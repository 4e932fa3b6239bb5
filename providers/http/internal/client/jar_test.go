package client

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simload/simload/providers/http/internal/transport"
)

func TestARememberedCookieHeaderIsNeverOutOfDate(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) { playCookies(t, seed) })
	}
}

// playCookies stores cookies, waits and changes the URL at random, and compares each header with one built afresh.
func playCookies(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	j, _ := newJar(t.Context())
	to, host := parsedURL{transport.Origin{Scheme: "https"}, "/"}, "shop.test"
	for step := range 60 {
		switch random.IntN(5) {
		case 0:
			soon := time.Now().Add(3 * time.Second).UTC().Format(time.RFC1123)
			j.store(cookieURL(to, host), parseSetCookie(fmt.Sprint(pick("a", "b", "c"), "=", step,
				pick("; Path=/", "; Path=/", "; Path=/", "; Path=/a", ""), pick("", "; Secure", "; Domain=shop.test"),
				pick("", "", "; Max-Age=2", "; Max-Age=9", "; Max-Age=0", "; Expires="+soon))))
		case 1:
			time.Sleep(time.Duration(random.IntN(4)) * time.Second / 2)
		case 2:
			to.target = pick("/", "/a", "/a/b", "/a?b", "/b")
		case 3:
			to.Scheme = pick("http", "https")
		case 4:
			host = pick("shop.test", "www.shop.test", "other.test")
		}
		if got, want := j.header(to, host, ""), j.buildHeader(to, host, ""); got != want {
			t.Fatalf("seed %d, step %d: the header is %q, want %q", seed, step, got, want)
		}
	}
}

func BenchmarkCookieHeader(b *testing.B) {
	j, _ := newJar(b.Context())
	to := parsedURL{transport.Origin{Scheme: "https"}, "/orders"}
	for _, name := range []string{"session", "csrf", "cart", "language", "balancer"} {
		j.store(cookieURL(to, "www.shop.example"), parseSetCookie(name+"=0123456789abcdef; Path=/; Max-Age=3600"))
	}
	for name, header := range map[string]func(parsedURL, string, string) string{"built": j.buildHeader, "kept": j.header} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				header(to, "www.shop.example", "")
			}
		})
	}
}
