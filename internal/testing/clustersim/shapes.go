package clustersim

import (
	"fmt"
	"slices"
	"time"
)

const (
	poolName       = "users"
	populationName = "visitors"
	grace          = time.Second
	pace           = 700 * ms
)

// shape is a configuration that can be applied at several levels.
type shape struct {
	name string
	// levels are arrivals a second if open is set, and otherwise clients.
	levels []int
	open   bool
	// items is the size of its pool, if it has one.
	items int
	// total is its total_sessions, and duration its own; each is 0 for none.
	total    int
	duration time.Duration
	paced    bool
	// more goes into the population's block.
	more string
}

var shapes = []shape{
	{name: "closed", levels: []int{3, 6, 9}},
	{name: "paced", levels: []int{3, 6, 9}, paced: true},
	{name: "counted", levels: []int{4, 6, 9}, total: 100},
	{name: "open", levels: []int{5, 8, 13}, open: true},
	{name: "timed", levels: []int{5, 8, 13}, open: true, duration: 9 * time.Second},
	{name: "closed with a pool", levels: []int{3, 5, 6}, items: 12, more: "sessions_per_client = 3"},
	{name: "closed with a tight pool", levels: []int{2, 3, 4}, items: 5},
	{name: "open with a pool", levels: []int{3, 4, 6}, open: true, items: 12, more: `max_wait = "500ms"`},
}

// countedShapes are played by a test of their own, so that each seed keeps the shape that it draws.
var countedShapes = []shape{
	{name: "counted and paced", levels: []int{4, 6, 9}, total: 80, paced: true},
	{name: "counted arrivals", levels: []int{5, 8, 13}, total: 60, open: true},
}

func (s shape) ends() bool { return s.total > 0 || s.duration > 0 }

func (s shape) config(level int) string { return fmt.Sprint(s.name, " at ", level) }

// sources returns the text of every configuration, by its name in orders.
func sources() map[string]string {
	all := map[string]string{}
	for _, s := range slices.Concat(shapes, countedShapes) {
		for _, level := range s.levels {
			all[s.config(level)] = s.source(level)
		}
	}
	return all
}

func (s shape) source(level int) string {
	when := func(set bool, format string, args ...any) string {
		if !set {
			return ""
		}
		return fmt.Sprintf(format, args...) + "\n"
	}
	item := "none"
	if s.items > 0 {
		item = "${self.item.id}"
	}
	simulation := when(true, "grace = %q", grace) + when(s.duration > 0, "duration = %q", s.duration)
	population := when(s.open, "arrivals = %d", level) + when(!s.open, "clients = %d", level) + when(s.paced, "pace = %q", pace) +
		when(s.total > 0, "total_sessions = %d", s.total) + when(s.items > 0, "pool = pool.%s", poolName) + s.more
	return fmt.Sprintf(visitors, item, simulation, population) + when(s.items > 0, users, poolName, s.items)
}

const visitors = `
provider "http" { base_url = "http://127.0.0.1:1" }
action "http_request" "enter" { path = "/${self.id}/%[1]s" }
action "http_request" "leave" { path = "/${self.id}/%[1]s" }
behavior "visit" {
  step "enter" {
    do    = [action.enter]
    think = "400ms"
    next  = step.leave
  }
  step "leave" { do = [action.leave] }
}
simulation "main" {
  %[2]s
  population "visitors" {
    behaviors = { visit = 1 }
    %[3]s
  }
}
`

const users = `
client "doctor" { state = { used = null } }
action "http_request" "examine" {
  path = "/0/${self.item.id}"
  set  = { used = result.json }
}
action "http_request" "cure" { path = "/0/${self.item.id}" }
pool %q {
  items  = [for n in range(%d) : { id = "u${n}" }]
  key    = "id"
  client = client.doctor
  check "unused" {
    do      = [action.examine]
    healthy = !state.used
    fix     = [action.cure]
  }
}
`
