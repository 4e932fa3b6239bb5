package main

import (
	"encoding/json"
	"net/http"
)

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

func checkoutPage(w http.ResponseWriter, _ *http.Request, v *visit) { answerPage(w, "checkout", v) }

func (s *shop) placeOrder(w http.ResponseWriter, _ *http.Request, v *visit) {
	o := v.emptyCart()
	if o.Items == 0 {
		http.Error(w, "the cart is empty", http.StatusConflict)
		return
	}
	o.ID = s.lastOrder.Add(1)
	answerJSON(w, http.StatusCreated, o)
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
