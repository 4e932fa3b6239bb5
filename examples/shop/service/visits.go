package main

import (
	"crypto/rand"
	"html/template"
	"net/http"
	"sync"
)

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
