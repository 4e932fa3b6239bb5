// Command service refuses a visitor id that it has already seen in the same run. It listens on loopback only.
package main

import (
	"net/http"
	"sync"

	"github.com/simload/simload/examples/internal/loopback"
)

// maxVisits bounds memory. When it is reached, the service forgets all visits.
const maxVisits = 1_000_000

func main() { loopback.Main("cluster", &deduplicator{seen: map[visit]bool{}}) }

type visit struct{ run, id string }

type deduplicator struct {
	mu   sync.Mutex
	seen map[visit]bool
}

func (d *deduplicator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	isNew := d.admit(visit{r.Header.Get("X-Simload-Run"), r.FormValue("id")})
	if !isNew {
		http.Error(w, "this visitor has come before", http.StatusConflict)
	}
}

func (d *deduplicator) admit(v visit) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seen[v] {
		return false
	}
	if len(d.seen) == maxVisits {
		clear(d.seen)
	}
	d.seen[v] = true
	return true
}
