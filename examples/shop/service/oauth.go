package main

import (
	"net/http"
	"strings"
)

const (
	clientID     = "storefront"
	clientSecret = "demo-secret"
)

// issueToken is OAuth 2's client credentials grant.
func (s *shop) issueToken(w http.ResponseWriter, r *http.Request) {
	if id, secret, _ := r.BasicAuth(); id != clientID || secret != clientSecret {
		answerJSON(w, http.StatusUnauthorized, map[string]string{"error": "invalid_client"})
		return
	}
	if r.PostFormValue("grant_type") != "client_credentials" {
		answerJSON(w, http.StatusBadRequest, map[string]string{"error": "unsupported_grant_type"})
		return
	}
	token, ok := s.tokens.issue(struct{}{})
	if !ok {
		http.Error(w, "too many tokens", http.StatusServiceUnavailable)
		return
	}
	answerJSON(w, http.StatusOK, map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": tokenLife.Seconds()})
}

func (s *shop) withToken(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, ok := s.tokens.find(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); !ok {
			answerJSON(w, http.StatusUnauthorized, map[string]string{"error": "invalid_token"})
			return
		}
		next(w, r)
	}
}
