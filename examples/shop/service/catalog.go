package main

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
)

const pageSize = 3

type product struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

// catalog holds the products, indexed by ID.
var catalog = func() (all []product) {
	for _, material := range []string{"oak", "steel", "glass", "bamboo", "copper", "stone", "cork"} {
		for _, thing := range []string{"lamp", "table", "bowl", "shelf", "clock", "stool", "café tray"} {
			all = append(all, product{len(all), material + " " + thing, 900 + 250*len(all)})
		}
	}
	return all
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
