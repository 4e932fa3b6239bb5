package engine

import (
	"fmt"
	"testing"
	"time"
)

func TestActionsBeyondTheLimitWaitForRoom(t *testing.T) {
	const beyond = 50
	w := start(t, arrivals(maxInFlight/1000+1, fmt.Sprintf(`
		action "http_request" "get" {
			for_each = range(self.id == 0 ? %d : 1000)
			parallel = 1000
			path     = "/"
		}
		behavior "b" {
			step "get" { do = [action.get] }
		}`, beyond)), takes(5*time.Second))
	w.until(4 * time.Second)
	equal(t, "sent before any answer", len(w.times("get")), 100_000)
	w.finish()
	equal(t, "sent in all", len(w.times("get")), 100_000+beyond)
}
