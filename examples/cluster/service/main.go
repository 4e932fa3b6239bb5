// Command service answers each visitor of a run once, and refuses one that it
// has seen before. It listens on loopback only.
package main

import (
	"net/http"
	"sync"

	"github.com/simload/simload/examples/internal/loopback"
)

// maxVisits bounds memory. Past it, the service forgets all that it has seen.
const maxVisits = 1_000_000

func main() { loopback.Main("cluster", &door{seen: map[visit]bool{}}) }

type visit struct{ run, id string }

type door struct {
	mu   sync.Mutex
	seen map[visit]bool
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !d.admit(visit{r.Header.Get("X-Simload-Run"), r.FormValue("id")}) {
		http.Error(w, "this visitor has come before", http.StatusConflict)
	}
}

func (d *door) admit(v visit) bool {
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
