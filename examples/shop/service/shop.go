package main

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	maxBodyBytes = 4096
	// tokenLife is short, so that even a brief run fails without refreshing.
	tokenLife = 5 * time.Second
	visitLife = time.Hour
)

type shop struct {
	tokens    *keyring[struct{}]
	visits    *keyring[*visit]
	lastOrder atomic.Int64
}

func newShop(now func() time.Time) http.Handler {
	s := &shop{tokens: newKeyring[struct{}](now, tokenLife), visits: newKeyring[*visit](now, visitLife)}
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

func answerJSON(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // it fails only when the client has gone
}
