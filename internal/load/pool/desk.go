package pool

import (
	"fmt"
	"iter"
	"maps"
	"strings"
	"time"

	"github.com/simload/simload/internal/state"
)

// Allocator serves agents for one keeper's term: each request once, however often and
// however late it comes, and none of a holder whose items were taken back.
type Allocator struct {
	ledgers iter.Seq2[string, *Ledger]
	last    map[string]lastRequest
	// expired holds the agents whose items were taken back in this term.
	expired map[string]bool
}

// lastRequest is the last that a borrower had, kept in case it asks again.
type lastRequest struct {
	sequence  uint64
	replies   []Reply
	forfeited bool
	// inherited marks the first that this keeper saw, which may be a stray copy of an older one.
	inherited bool
}

// NewAllocator begins a term. ledgers yields, by pool, those that have been read so far.
func NewAllocator(ledgers iter.Seq2[string, *Ledger]) *Allocator {
	return &Allocator{ledgers: ledgers, last: map[string]lastRequest{}, expired: map[string]bool{}}
}

// HolderID names one of an agent's borrowers.
func HolderID(agent, borrower string) string { return agent + "." + borrower }

func agentOf(holder string) string {
	id, _, _ := strings.Cut(holder, ".")
	return id
}

// Borrow answers a holder's requests, which it numbers.
func (al *Allocator) Borrow(now time.Time, holder string, sequence uint64, requests []Request) ([]Reply, error) {
	last, known := al.last[holder]
	switch {
	case last.forfeited || al.expired[agentOf(holder)] || known && sequence < last.sequence:
		return nil, fmt.Errorf("request %d of %s to the pools came too late", sequence, holder)
	case known && sequence == last.sequence:
		return last.replies, nil
	}
	replies := make([]Reply, len(requests))
	for i, r := range requests {
		replies[i].Pool, r.Sequence = r.Pool, sequence
		for name, l := range al.ledgers {
			if name == r.Pool {
				replies[i] = l.serve(now, holder, r, !known || last.inherited)
			}
		}
	}
	al.last[holder] = lastRequest{sequence: sequence, replies: replies, inherited: !known}
	return replies, nil
}

// serve is Borrow, unless an earlier keeper stored its answer and died before it was heard.
func (l *Ledger) serve(now time.Time, holder string, r Request, maybeServed bool) Reply {
	if maybeServed {
		if reply, served := l.replay(holder, r); served {
			// A large save may have been cut short, and a return counts only once.
			l.Borrow(now, holder, Request{Returns: r.Returns, Cached: r.Cached})
			return reply
		}
	}
	return l.Borrow(now, holder, r)
}

// Forfeit takes back all that a holder has, and lends it nothing more.
func (al *Allocator) Forfeit(now time.Time, holder string) {
	al.last[holder] = lastRequest{forfeited: true}
	for _, l := range al.ledgers {
		l.Forfeit(now, holder)
	}
}

// Expire is Forfeit for every holder of some agents.
func (al *Allocator) Expire(now time.Time, agents []string) {
	if len(agents) == 0 {
		return
	}
	for _, id := range agents {
		al.expired[id] = true
	}
	gone := func(holder string) bool { return al.expired[agentOf(holder)] }
	maps.DeleteFunc(al.last, func(holder string, _ lastRequest) bool { return gone(holder) })
	for _, l := range al.ledgers {
		l.forfeitIf(now, gone)
	}
}

// ForfeitOrphans takes back, in a ledger that was just read, the items of agents that are
// past using them. An agent's record is removed only once it has expired.
func (al *Allocator) ForfeitOrphans(now time.Time, l *Ledger, agents map[string]*state.Agent) {
	l.forfeitIf(now, func(holder string) bool {
		a := agents[agentOf(holder)]
		return a == nil || a.Gone || al.expired[a.ID]
	})
}

// AwaitsHeartbeat reports whether a holder's agent has no heartbeat, and must ask again once it has.
// If it expired in an earlier term, nobody would take back what it was lent.
func (al *Allocator) AwaitsHeartbeat(holder string, agents map[string]*state.Agent) bool {
	id := agentOf(holder)
	return agents[id] == nil && !al.expired[id]
}
