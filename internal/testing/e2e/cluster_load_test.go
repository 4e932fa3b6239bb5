//go:build unix

package e2e

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

const (
	// steadyLoad is arrivals that are due steadyInterval apart.
	steadyLoad     = "arrivals = 100"
	steadyInterval = 10 * time.Millisecond
)

// arrival is one request of steadyLoad.
type arrival struct {
	request
	due time.Time
}

// arrivals is the target's log of steadyLoad, by id.
type arrivals map[int]arrival

// arrivals fails the test if one came twice. None is early, so the most punctual shows when they were due.
func (f *fleet) arrivals() arrivals {
	f.t.Helper()
	seen, zero := arrivals{}, time.Now()
	for _, r := range f.target.requests("/visit") {
		id, err := strconv.Atoi(r.query.Get("id"))
		must(f.t, err)
		if first, twice := seen[id]; twice {
			f.t.Fatalf("arrival %d came from %s, and %v later from %s", id, first.sender(), r.at.Sub(first.at), r.sender())
		}
		seen[id] = arrival{request: r}
		if at := r.at.Add(-time.Duration(id) * steadyInterval); at.Before(zero) {
			zero = at
		}
	}
	for id, a := range seen {
		seen[id] = arrival{a.request, zero.Add(time.Duration(id) * steadyInterval)}
	}
	return seen
}

// wholeSince is when the last 50 or more consecutive arrivals began to come, or false if there are not so many.
// It leaves out the last quarter second, where one agent may be ahead of another.
func (seen arrivals) wholeSince() (time.Time, bool) {
	last := slices.Max(slices.Collect(maps.Keys(seen))) - 25
	first := last
	for seen.has(first - 1) {
		first--
	}
	return seen[first].at, last-first >= 50
}

func (seen arrivals) has(id int) bool {
	_, ok := seen[id]
	return ok
}

// latest is the arrival that was most late, of those due after that time.
func (seen arrivals) latest(dueAfter time.Time) (id int, by time.Duration) {
	for k, a := range seen {
		if late := a.at.Sub(a.due); a.due.After(dueAfter) && late > by {
			id, by = k, late
		}
	}
	return id, by
}

// sender is the name of the agent that sent the request.
func (r request) sender() string { return r.query.Get("agent") }

// sentBy lists the arrivals of one agent, oldest first.
func (f *fleet) sentBy(m *member) []request {
	return slices.DeleteFunc(f.target.requests("/visit"), func(r request) bool { return r.sender() != m.name })
}

// awaitAllSending waits until every agent has its part in the load.
func (f *fleet) awaitAllSending() {
	f.t.Helper()
	for _, m := range f.members {
		await(f.t, "load from "+m.name, func() bool { return len(f.sentBy(m)) >= 10 })
	}
}

// mostWithin is the most requests that arrived within any span of that length.
func mostWithin(log []request, span time.Duration) (most int) {
	first := 0
	for last, r := range log {
		for r.at.Sub(log[first].at) >= span {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

// mostClients is the most clients that were between on_start and on_stop at once.
func (s *target) mostClients() (most int) {
	now := 0
	for _, r := range s.requests(everything) {
		switch r.path {
		case "/start":
			now++
		case "/stop":
			now--
		}
		most = max(most, now)
	}
	return most
}

// within logs how long something took, and requires that it took no longer than the limit.
func (f *fleet) within(limit time.Duration, what string, took time.Duration) {
	f.t.Helper()
	if f.t.Logf("%s: %v", what, took.Round(time.Millisecond)); took > limit {
		f.t.Errorf("%s: want at most %v", what, limit)
	}
}
