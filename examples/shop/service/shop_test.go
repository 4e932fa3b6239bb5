package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"
)

// browser talks to a shop whose clock the test moves.
type browser struct {
	*testing.T
	now                   time.Time
	shop                  http.Handler
	authorization, cookie string
}

func newBrowser(t *testing.T) *browser {
	b := &browser{T: t, now: time.Unix(1e9, 0), authorization: "Basic c3RvcmVmcm9udDpkZW1vLXNlY3JldA=="}
	b.shop = newShop(func() time.Time { return b.now })
	grant := decode[struct {
		Token string `json:"access_token"`
	}](b, b.send(200, "POST /oauth/token", "grant_type=client_credentials"))
	b.authorization = "Bearer " + grant.Token
	return b
}

func (b *browser) send(want int, route, body string) string {
	b.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header = http.Header{
		"Authorization": {b.authorization}, "Cookie": {b.cookie}, "Content-Type": {"application/x-www-form-urlencoded"},
	}
	b.shop.ServeHTTP(w, r)
	if w.Code != want {
		b.Fatalf("%s: got %d %s, want %d", route, w.Code, w.Body, want)
	}
	if set := w.Header().Get("Set-Cookie"); set != "" {
		b.cookie, _, _ = strings.Cut(set, ";")
	}
	return w.Body.String()
}

// csrf is the hidden field of a page's form, encoded for posting.
func (b *browser) csrf(path string) string {
	b.Helper()
	return "csrf=" + regexp.MustCompile(`name="csrf" value="(\w+)"`).FindStringSubmatch(b.send(200, "GET "+path, ""))[1]
}

func decode[T any](b *browser, text string) (answer T) {
	b.Helper()
	if err := json.Unmarshal([]byte(text), &answer); err != nil {
		b.Fatal(err)
	}
	return answer
}

func TestTokensNeedTheSecretAndExpire(t *testing.T) {
	b := newBrowser(t)
	b.send(401, "POST /oauth/token", "grant_type=client_credentials")
	b.now = b.now.Add(tokenTTL - time.Millisecond)
	b.send(200, "GET /api/products/1", "")
	b.now = b.now.Add(time.Millisecond)
	b.send(401, "GET /api/products/1", "")
}

func TestBuyingNeedsTheCookieThePasswordAndTheCSRFToken(t *testing.T) {
	b, credentials := newBrowser(t), "&user=u&password="+password
	b.send(401, "POST /login", credentials)
	early := b.csrf("/login")
	b.send(401, "POST /api/cart", `{"product":1}`)
	b.send(403, "POST /login", credentials)
	b.send(401, "POST /login", early+"&user=u&password=wrong")
	b.send(303, "POST /login", early+credentials)

	b.send(400, "POST /api/cart", `{"product":-1}`)
	b.send(204, "POST /api/cart", `{"product":1}`)
	b.send(204, "POST /api/cart", `{"product":1}`)
	b.send(403, "POST /checkout", early)
	got, want := decode[order](b, b.send(201, "POST /checkout", b.csrf("/checkout"))), order{1, 2, 2300}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	b.send(409, "POST /checkout", b.csrf("/checkout"))

	kept := b.cookie
	b.send(204, "POST /logout", b.csrf("/account"))
	b.cookie = kept
	b.send(401, "GET /account", "")
}

func TestPagesListEachMatchOnce(t *testing.T) {
	b := newBrowser(t)
	var ids []int
	for page := new(1); page != nil; {
		found := decode[results](b, b.send(200, fmt.Sprint("GET /api/products?q=Lamp&page=", *page), ""))
		for _, p := range found.Products {
			ids = append(ids, p.ID)
		}
		page = found.NextPage
	}
	if got := fmt.Sprint(ids); got != "[0 7 14 21 28 35 42]" {
		t.Errorf("got the products %s", got)
	}
	b.send(400, "GET /api/products?page=9223372036854775807", "")
}
