// Command service is a shop with a billing service. It refuses to invoice an order twice, and listens on loopback only.
package main

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/simload/simload/examples/internal/loopback"
)

// maxOpenOrders bounds memory.
const maxOpenOrders = 1_000_000

func main() {
	c := &company{open: map[int]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /sessions", signIn)
	mux.HandleFunc("GET /products", forRole("shopper", listProducts))
	mux.HandleFunc("POST /orders", forRole("shopper", c.order))
	mux.HandleFunc("POST /orders/{number}/invoice", forRole("clerk", c.invoice))
	mux.HandleFunc("GET /totals", c.totals)
	loopback.Main("company", mux)
}

type company struct {
	mu               sync.Mutex
	orders, invoices int
	// open holds the numbers of the orders that have no invoice yet.
	open map[int]bool
}

func reply[T string | int | []string](w http.ResponseWriter, body map[string]T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func signIn(w http.ResponseWriter, r *http.Request) {
	var person struct{ User, Role string }
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1024)).Decode(&person); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply(w, map[string]string{"token": person.Role + ".token-of." + person.User})
}

func forRole(role string, handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer "+role+".") {
			http.Error(w, "sign in as a "+role, http.StatusUnauthorized)
			return
		}
		handle(w, r)
	}
}

func listProducts(w http.ResponseWriter, _ *http.Request) {
	reply(w, map[string][]string{"products": {"kettle", "toaster"}})
}

func (c *company) order(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.open) == maxOpenOrders {
		http.Error(w, "too many orders have no invoice", http.StatusServiceUnavailable)
		return
	}
	c.orders++
	c.open[c.orders] = true
	reply(w, map[string]int{"number": c.orders})
}

func (c *company) invoice(w http.ResponseWriter, r *http.Request) {
	number, _ := strconv.Atoi(r.PathValue("number")) // no order has the number 0
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open[number] {
		http.Error(w, "there is no such order, or it has an invoice", http.StatusConflict)
		return
	}
	delete(c.open, number)
	c.invoices++
}

func (c *company) totals(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply(w, map[string]int{"orders": c.orders, "invoices": c.invoices})
}
