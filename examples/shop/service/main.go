// Command service is a small shop to put load on. It keeps everything in memory
// and listens on loopback only.
package main

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/examples/internal/loopback"
)

func main() { loopback.Main("shop", newShop(time.Now)) }

const (
	maxBodyBytes = 4096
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
	return http.MaxBytesHandler(mux, maxBodyBytes)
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
