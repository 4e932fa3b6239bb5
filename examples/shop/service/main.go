// Command service is a small shop to put load on. It keeps everything in memory and listens on loopback only.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"html/template"
	"log"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/examples/internal/loopback"
)

func main() {
	handler, flush, err := withTracing(context.Background(), newShop(time.Now))
	if err != nil {
		log.Fatalf("shop: %v", err)
	}
	loopback.Main("shop", http.MaxBytesHandler(withRequestID(handler), maxBodyBytes))
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := flush(ctx); err != nil {
		log.Printf("shop: the last spans were not sent: %v", err)
	}
}

const (
	maxBodyBytes = 4096
	flushTimeout = 2 * time.Second
	// tokenTTL is short, so that even a brief run fails unless it refreshes its tokens.
	tokenTTL = 5 * time.Second
	visitTTL = time.Hour
)

type shop struct {
	tokens    *tokenStore[struct{}]
	visits    *tokenStore[*visit]
	lastOrder atomic.Int64
}

func newShop(now func() time.Time) http.Handler {
	s := &shop{tokens: newTokenStore[struct{}](now, tokenTTL), visits: newTokenStore[*visit](now, visitTTL)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /oauth/token", s.issueToken)
	mux.HandleFunc("GET /api/products", s.withToken(searchProducts))
	mux.HandleFunc("GET /api/products/{id}", s.withToken(showProduct))
	mux.HandleFunc("POST /api/cart", s.withToken(s.asCustomer(addToCart)))
	mux.HandleFunc("GET /login", s.loginPage)
	mux.HandleFunc("POST /login", s.asVisitor(withCSRF(s.logIn)))
	mux.HandleFunc("GET /account", s.asCustomer(accountPage))
	mux.HandleFunc("POST /logout", s.asCustomer(withCSRF(s.logOut)))
	mux.HandleFunc("GET /checkout", s.asCustomer(checkoutPage))
	mux.HandleFunc("POST /checkout", s.asCustomer(withCSRF(s.placeOrder)))
	return mux
}

func writeJSON(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // it fails only when the client has gone
}

const (
	clientID     = "storefront"
	clientSecret = "demo-secret"
)

// issueToken implements the client credentials grant of OAuth 2.
func (s *shop) issueToken(w http.ResponseWriter, r *http.Request) {
	if id, secret, _ := r.BasicAuth(); id != clientID || secret != clientSecret {
		writeJSON(w, http.StatusUnauthorized, map[string]string{"error": "invalid_client"})
		return
	}
	if r.PostFormValue("grant_type") != "client_credentials" {
		writeJSON(w, http.StatusBadRequest, map[string]string{"error": "unsupported_grant_type"})
		return
	}
	token, ok := s.tokens.issue(struct{}{})
	if !ok {
		http.Error(w, "too many tokens", http.StatusServiceUnavailable)
		return
	}
	writeJSON(w, http.StatusOK, map[string]any{
		"access_token": token, "token_type": "Bearer", "expires_in": tokenTTL.Seconds(),
	})
}

func (s *shop) withToken(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, ok := s.tokens.find(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); !ok {
			writeJSON(w, http.StatusUnauthorized, map[string]string{"error": "invalid_token"})
			return
		}
		next(w, r)
	}
}

const maxKeys = 200_000

// tokenStore issues random keys that expire, and stores a value under each.
type tokenStore[T any] struct {
	now func() time.Time
	ttl time.Duration

	mu        sync.Mutex
	entries   map[string]entry[T]
	lastSweep time.Time
}

type entry[T any] struct {
	value   T
	expires time.Time
}

func newTokenStore[T any](now func() time.Time, ttl time.Duration) *tokenStore[T] {
	return &tokenStore[T]{now: now, ttl: ttl, entries: map[string]entry[T]{}}
}

// issue stores the value under a new key. It fails if the store is full.
func (s *tokenStore[T]) issue(value T) (key string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if now.Sub(s.lastSweep) >= time.Minute {
		maps.DeleteFunc(s.entries, func(_ string, e entry[T]) bool { return !now.Before(e.expires) })
		s.lastSweep = now
	}
	if len(s.entries) >= maxKeys {
		return "", false
	}
	key = rand.Text()
	s.entries[key] = entry[T]{value, now.Add(s.ttl)}
	return key, true
}

func (s *tokenStore[T]) find(key string) (value T, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[key]
	return e.value, s.now().Before(e.expires)
}

func (s *tokenStore[T]) revoke(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, key)
}

const (
	cookieName = "visit"
	password   = "demo-password"
)

// visit is the server-side session that a cookie identifies. User is empty until someone logs in.
type visit struct {
	User, CSRF string

	mu   sync.Mutex
	cart map[int]int // product id to quantity
}

type visitHandler func(http.ResponseWriter, *http.Request, *visit)

var pages = template.Must(template.New("").Parse(`
{{define "csrf"}}<input type="hidden" name="csrf" value="{{.CSRF}}">{{end}}

{{define "login"}}<!doctype html><title>Log in</title>
<form method="post" action="/login">{{template "csrf" .}}
<input name="user"><input name="password" type="password"><button>Log in</button></form>{{end}}

{{define "account"}}<!doctype html><title>Account</title><h1>{{.User}}</h1>
<form method="post" action="/logout">{{template "csrf" .}}<button>Log out</button></form>{{end}}

{{define "checkout"}}<!doctype html><title>Checkout</title>
<form method="post" action="/checkout">{{template "csrf" .}}<button>Buy</button></form>{{end}}`))

func writePage(w http.ResponseWriter, name string, v *visit) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_ = pages.ExecuteTemplate(w, name, v) // it fails only when the client has gone
}

// beginVisit starts a visit, replacing the request's current one. If the store is full, it sends 503 and returns nil.
func (s *shop) beginVisit(w http.ResponseWriter, r *http.Request, user string) *visit {
	s.visits.revoke(visitKey(r))
	v := &visit{User: user, CSRF: rand.Text(), cart: map[int]int{}}
	key, ok := s.visits.issue(v)
	if !ok {
		http.Error(w, "too many visitors", http.StatusServiceUnavailable)
		return nil
	}
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: key, Path: "/", HttpOnly: true})
	return v
}

func visitKey(r *http.Request) string {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (s *shop) loginPage(w http.ResponseWriter, r *http.Request) {
	v := s.beginVisit(w, r, "")
	if v != nil {
		writePage(w, "login", v)
	}
}

func (s *shop) logIn(w http.ResponseWriter, r *http.Request, _ *visit) {
	user := r.PostFormValue("user")
	if user == "" || r.PostFormValue("password") != password {
		http.Error(w, "wrong user or password", http.StatusUnauthorized)
		return
	}
	v := s.beginVisit(w, r, user)
	if v != nil {
		http.Redirect(w, r, "/account", http.StatusSeeOther)
	}
}

func accountPage(w http.ResponseWriter, _ *http.Request, v *visit) { writePage(w, "account", v) }

func (s *shop) logOut(w http.ResponseWriter, r *http.Request, _ *visit) {
	s.visits.revoke(visitKey(r))
	http.SetCookie(w, &http.Cookie{Name: cookieName, Path: "/", MaxAge: -1})
	w.WriteHeader(http.StatusNoContent)
}

func (s *shop) asVisitor(next visitHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, ok := s.visits.find(visitKey(r))
		if !ok {
			http.Error(w, "no visit; open /login", http.StatusUnauthorized)
			return
		}
		next(w, r, v)
	}
}

func (s *shop) asCustomer(next visitHandler) http.HandlerFunc {
	return s.asVisitor(func(w http.ResponseWriter, r *http.Request, v *visit) {
		if v.User == "" {
			http.Error(w, "log in first", http.StatusUnauthorized)
			return
		}
		next(w, r, v)
	})
}

func withCSRF(next visitHandler) visitHandler {
	return func(w http.ResponseWriter, r *http.Request, v *visit) {
		if r.PostFormValue("csrf") != v.CSRF {
			http.Error(w, "wrong CSRF token", http.StatusForbidden)
			return
		}
		next(w, r, v)
	}
}

const pageSize = 3

type product struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

// catalog holds the products, indexed by ID.
var catalog = func() (products []product) {
	for _, material := range []string{"oak", "steel", "glass", "bamboo", "copper", "stone", "cork"} {
		for _, thing := range []string{"lamp", "table", "bowl", "shelf", "clock", "stool", "café tray"} {
			products = append(products, product{len(products), material + " " + thing, 900 + 250*len(products)})
		}
	}
	return products
}()

// results is one page of a search. NextPage is null on the last.
type results struct {
	Products []product `json:"products"`
	NextPage *int      `json:"next_page"`
}

func searchProducts(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	page, err := strconv.Atoi(cmp.Or(query.Get("page"), "1"))
	if err != nil || page < 1 || page > len(catalog) {
		http.Error(w, "no such page", http.StatusBadRequest)
		return
	}
	matches := []product{}
	for _, p := range catalog {
		if strings.Contains(p.Name, strings.ToLower(query.Get("q"))) {
			matches = append(matches, p)
		}
	}
	found := results{Products: matches[min((page-1)*pageSize, len(matches)):min(page*pageSize, len(matches))]}
	if page*pageSize < len(matches) {
		found.NextPage = new(page + 1)
	}
	writeJSON(w, http.StatusOK, found)
}

func showProduct(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(r.PathValue("id"))
	if err != nil || !inCatalog(id) {
		http.Error(w, "no such product", http.StatusNotFound)
		return
	}
	writeJSON(w, http.StatusOK, catalog[id])
}

func inCatalog(id int) bool { return id >= 0 && id < len(catalog) }

type order struct {
	ID    int64 `json:"id"`
	Items int   `json:"items"`
	Cents int   `json:"cents"`
}

func addToCart(w http.ResponseWriter, r *http.Request, v *visit) {
	var in struct{ Product *int }
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil || in.Product == nil || !inCatalog(*in.Product) {
		http.Error(w, "product must be the id of a product", http.StatusBadRequest)
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.cart[*in.Product]++
	w.WriteHeader(http.StatusNoContent)
}

func checkoutPage(w http.ResponseWriter, _ *http.Request, v *visit) { writePage(w, "checkout", v) }

func (s *shop) placeOrder(w http.ResponseWriter, _ *http.Request, v *visit) {
	o := v.emptyCart()
	if o.Items == 0 {
		http.Error(w, "the cart is empty", http.StatusConflict)
		return
	}
	o.ID = s.lastOrder.Add(1)
	writeJSON(w, http.StatusCreated, o)
}

func (v *visit) emptyCart() (o order) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id, quantity := range v.cart {
		o.Items += quantity
		o.Cents += quantity * catalog[id].Cents
	}
	clear(v.cart)
	return o
}
