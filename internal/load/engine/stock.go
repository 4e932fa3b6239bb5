package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/load/pool"
)

const (
	// stockTime is how much of a pool's recent use the engine keeps in hand, so
	// that clients do not wait for the store. What goes unused for that long is
	// given back.
	stockTime = 200 * time.Millisecond

	// scarceFor is how long an agent keeps no spare items after a pool was seen empty.
	scarceFor = 2 * time.Second

	// largestBlock bounds the items of one request.
	largestBlock = 4096
)

// item is one row of a pool, in this agent's hands.
type item struct {
	pool.Ticket
	row value.Value
}

// stock is this agent's dealings with one pool.
type stock struct {
	timer
	name string
	// idle are leased from the ledger and not yet given to a client, oldest first.
	idle    []*item
	returns []pool.Return
	// takers wait for an item for one invocation.
	takers []*invocation
	// taken counts the items given out in this stockTime, and takenBefore in the last.
	taken, takenBefore int
	// restorer is nil while the pool is not being restored here.
	restorer *restorer
	// news is set when the ledger has something to hear; told is the last idle count that it heard.
	news bool
	told int
	// asking is set while a request for items, made at askedAt, has no answer.
	asking  bool
	askedAt time.Duration
	// scarceUntil is when it may hold items ready again.
	scarceUntil time.Duration
}

func (e *Engine) stockOf(name string) *stock {
	s := e.stocks[name]
	if s == nil {
		s = &stock{name: name}
		s.owner, e.stocks[name] = s, s
	}
	return s
}

// take returns an item, or nil if there is none in hand.
func (e *Engine) take(s *stock) *item {
	e.tell(s)
	if len(s.idle) == 0 {
		return nil
	}
	it := s.idle[0]
	s.idle[0], s.idle = nil, s.idle[1:]
	s.taken++
	return it
}

func (e *Engine) giveBack(s *stock, r pool.Return) {
	s.returns = append(s.returns, r)
	e.tell(s)
}

func (e *Engine) tell(s *stock) { s.news, e.borrowing = true, true }

// wake gives back what has not been needed, and asks again for what was denied:
// a pool's record does not tell when another agent gives back its spare items.
func (s *stock) wake(e *Engine, _ time.Duration) {
	s.taken, s.takenBefore = 0, s.taken
	waiting, ahead := e.need(s)
	if e.shed(s, waiting+ahead); waiting > len(s.idle) && e.together() {
		e.tell(s)
	}
	if len(s.idle)+s.takenBefore > 0 {
		e.timers.set(&s.timer, e.now+stockTime)
	}
}

func (e *Engine) shed(s *stock, keep int) {
	for len(s.idle) > keep {
		last := len(s.idle) - 1
		e.giveBack(s, pool.Return{Ticket: s.idle[last].Ticket, Outcome: pool.Unused})
		s.idle[last], s.idle = nil, s.idle[:last]
	}
}

// need is how many items clients are waiting for, and how many more to hold ready.
func (e *Engine) need(s *stock) (waiting, ahead int) {
	s.takers = slices.DeleteFunc(s.takers, e.dropIfOver)
	waiting, users := len(s.takers), false
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.ended || p.paused {
				continue
			}
			if slices.Contains(p.script.TakesFrom, s.name) {
				ahead, users = ahead+1, true
			}
			if p.stock == s {
				now, soon := p.needs(e.now)
				waiting, ahead, users = waiting+now, ahead+soon, true
			}
		}
	}
	if e.now < s.scarceUntil {
		return waiting, 0
	}
	if users {
		ahead = max(ahead, s.taken, s.takenBefore)
	}
	return waiting, ahead
}

// NotePoolEmpty tells that a pool has no free item. An agent that shares a run then
// gives back those that no client of its own is waiting for, as another's may be.
func (e *Engine) NotePoolEmpty(now time.Duration, name string) {
	e.begin(now)
	if s := e.stocks[name]; s != nil && e.together() {
		s.scarceUntil = e.now + scarceFor
		waiting, _ := e.need(s)
		e.shed(s, waiting)
	}
}

func (e *Engine) together() bool {
	return slices.ContainsFunc(e.runs, func(r *run) bool { return r.together })
}

// PoolRequests returns what the engine has to say to the pools' ledgers: of every
// pool if all is set, as after a ledger has changed, or else of those with news.
// Lend must bring the replies before the next PoolRequests.
func (e *Engine) PoolRequests(now time.Duration, all bool) (requests []pool.Request) {
	e.begin(now)
	for _, name := range slices.Sorted(maps.Keys(e.stocks)) {
		s := e.stocks[name]
		if !s.news && !all {
			continue
		}
		waiting, ahead := e.need(s)
		if waiting+ahead == 0 {
			e.shed(s, 0)
		}
		r := pool.Request{Pool: name, Cached: len(s.idle), Waiting: waiting}
		// Asking only when half is gone makes the blocks larger and fewer.
		if len(s.idle) < waiting+(ahead+1)/2 {
			r.Lease = min(waiting+ahead-len(s.idle), largestBlock)
		}
		s.asking, s.askedAt = r.Lease > 0, e.now
		if waiting > len(s.idle) && s.place == 0 && e.together() {
			e.timers.set(&s.timer, e.now+stockTime)
		}
		n := min(len(s.returns), largestBlock)
		r.Returns, s.returns = s.returns[:n:n], s.returns[n:]
		s.restorer.ask(e.now, &r)
		if s.news = len(s.returns) > 0; len(r.Returns)+r.Lease+r.Restore > 0 || r.Cached != s.told || r.Sent > 0 {
			requests, s.told = append(requests, r), r.Cached
		}
	}
	e.borrowing = false
	for _, s := range e.stocks {
		e.borrowing = e.borrowing || s.news
	}
	return requests
}

// ApplyPoolReplies takes in the ledgers' replies.
func (e *Engine) ApplyPoolReplies(now time.Duration, replies []pool.Reply) {
	e.begin(now)
	for _, reply := range replies {
		s := e.stockOf(reply.Pool)
		if s.asking {
			e.noteAnswer(s)
		}
		for _, g := range reply.Leased {
			s.idle = append(s.idle, &item{g.Ticket, value.Parse(g.Item)})
		}
		if len(reply.Leased) > 0 {
			e.tell(s)
			e.restock(s)
		}
		for _, g := range reply.Restore {
			e.restore(s, &item{g.Ticket, value.Parse(g.Item)})
		}
	}
}

// noteAnswer makes any further wait for a pool's items count as shortfall.
func (e *Engine) noteAnswer(s *stock) {
	s.asking = false
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.stock == s && p.change.excusedUntil > 0 && p.change.at <= s.askedAt {
				p.countDemand(e.now)
				p.change.excusedUntil = 0
			}
		}
	}
}

// dropIfOver lets go of an invocation that no longer waits for its item.
func (e *Engine) dropIfOver(v *invocation) bool {
	over := v.over
	if over {
		v.queued = false
		e.recycle(v)
	}
	return over
}

// restock lets those who wait for a pool's items go on.
func (e *Engine) restock(s *stock) {
	if s.place == 0 {
		e.timers.set(&s.timer, e.now+stockTime)
	}
	for len(s.takers) > 0 && len(s.idle) > 0 {
		v := s.takers[0]
		if s.takers[0], s.takers = nil, s.takers[1:]; !e.dropIfOver(v) {
			e.resumeTaking(v)
		}
	}
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.stock == s {
				e.refill(p)
			}
		}
	}
}
