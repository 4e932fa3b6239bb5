// Package pool keeps the ledger of a pool: which items are dirty, being restored, free, leased, quarantined or spent,
// and who holds them. Agents borrow items in batches through the Allocator. Other tools take "outside leases", which
// expire. A "holder" is an agent's engine or an outside lease. The package reads no clock and does no I/O.
package pool

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"strings"
	"time"

	"github.com/simload/simload/internal/state"
)

// Ticket identifies one grant of an item. It is void once the item has been granted again.
type Ticket struct {
	Slot  int    `json:"slot"`
	Epoch uint64 `json:"epoch"`
}

// Grant gives an item to an agent.
type Grant struct {
	Ticket
	// Item is its row, as a JSON object.
	Item string `json:"item"`
}

// Outcome is what became of a granted item.
type Outcome uint8

// The outcomes of a lease, and then those of a restoration.
const (
	// Unused items were only cached, and no client saw them.
	Unused Outcome = iota + 1
	Used
	Healthy
	Unhealthy
	// Inconclusive leaves the item dirty.
	Inconclusive
)

// Return gives an item back.
type Return struct {
	Ticket
	Outcome Outcome `json:"outcome"`
	// Reason is set for Unhealthy, and for a Inconclusive that the target caused.
	Reason string `json:"reason,omitempty"`
	// Fixed names the checks whose fixes ran.
	Fixed []string `json:"fixed,omitempty"`
}

// Request is an agent's message to one pool. Its returns are processed first.
type Request struct {
	Pool string `json:"pool"`
	// Sequence numbers its holder's requests. The allocator fills it in.
	Sequence uint64   `json:"-"`
	Returns  []Return `json:"returns,omitempty"`
	// Lease and Restore ask for up to that many free and dirty items.
	Lease   int `json:"lease,omitempty"`
	Restore int `json:"restore,omitempty"`
	// Revision is the pool's revision whose checks the agent would run.
	Revision int `json:"revision,omitempty"`
	// Cached is how many of the agent's leased items no client has yet. Waiting is how many of the requested items will go
	// to clients at once. The key "stocked" keeps the spelling of stored format 1.
	Cached  int `json:"stocked,omitempty"`
	Waiting int `json:"waiting,omitempty"`
	// Sent counts the attempts that checks and fixes have made since the last request.
	Sent int64 `json:"sent,omitempty"`
}

// Reply answers a Request. It may be sent only once the ledger's changes are stored.
type Reply struct {
	Pool    string  `json:"pool"`
	Leased  []Grant `json:"leased,omitempty"`
	Restore []Grant `json:"restore,omitempty"`
}

// Verb says what a Call asks for.
type Verb string

// The verbs, each sent by the method of the store's client that is named after it.
const (
	VerbBorrow  Verb = "borrow"
	VerbForfeit Verb = "forfeit"
	VerbAcquire Verb = "acquire"
	VerbRenew   Verb = "renew"
	VerbRelease Verb = "release"
	VerbRestore Verb = "restore"
	VerbUnspend Verb = "unspend"
)

// Call is a request to the allocator of the pools. Its verb says which fields count.
type Call struct {
	Verb     Verb          `json:"verb"`
	Holder   string        `json:"holder,omitempty"`
	Sequence uint64        `json:"sequence,omitempty"`
	Requests []Request     `json:"requests,omitempty"`
	Pool     string        `json:"pool,omitempty"`
	Count    int           `json:"count,omitempty"`
	For      time.Duration `json:"for_ns,omitempty"`
	Lease    string        `json:"lease,omitempty"`
	Keys     []string      `json:"keys,omitempty"`
	All      bool          `json:"all,omitempty"`
	// Epoch, unless 0, is the only leader term that may serve the call. A later one could not tell a late copy of an
	// answered call from a new call, and would lend items to nobody.
	Epoch int64 `json:"epoch,omitempty"`
}

// Answer is the allocator's response to a Call.
type Answer struct {
	Replies []Reply `json:"replies,omitempty"`
	Leases  []Lease `json:"leases,omitempty"`
	Count   int     `json:"count,omitempty"`
	Err     error   `json:"-"`
	// Secret says that the answer may hold items with sensitive columns.
	Secret bool `json:"-"`
}

// QuarantinedItem is an item that could not be fixed.
type QuarantinedItem struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// Why a pool refuses a request.
var (
	ErrUnknown   = errors.New("no such pool")
	ErrClosed    = errors.New("the pool is closed until it is applied again")
	ErrHalted    = errors.New("the workspace is halted")
	ErrExhausted = errors.New("too few items are free")
	ErrNoLease   = errors.New("no such lease: it has expired, was released, or was never given")
	ErrNoItem    = errors.New("no such item")
)

// Borrow serves an agent's request. It ignores a return whose ticket is void.
func (l *Ledger) Borrow(now time.Time, holder string, r Request) Reply {
	l.noteProgress(now)
	for _, returned := range r.Returns {
		l.acceptReturn(now, holder, returned)
	}
	l.status.Requests += r.Sent
	reply := Reply{Pool: r.Pool}
	// A run that is draining may still take from a pool that has been closed.
	if c := l.conditions; l.applied && !c.Halted && (!c.isClosed() || c.Running) {
		reply.Leased = l.lend(Free, Leased, holder, r.Sequence, r.Lease)
	}
	if l.grantsDirtyItems(now) && r.Revision >= l.checksRevision {
		reply.Restore = l.lend(Dirty, Restoring, holder, r.Sequence, r.Restore)
	}
	if b := l.borrowers[holder]; b != nil {
		b.cached = max(0, r.Cached) + max(0, len(reply.Leased)-r.Waiting)
	}
	return reply
}

// replay rebuilds the reply that an earlier term's allocator gave to a request. served is set if the slots show a grant
// for this request or a later one, in which case the request must not be served again.
func (l *Ledger) replay(holder string, r Request) (reply Reply, served bool) {
	reply.Pool = r.Pool
	for _, i := range l.queues.list(Leased, Restoring) {
		s := &l.slots[i]
		if s.Holder != holder || s.Expires != 0 || s.Sequence < r.Sequence {
			continue
		}
		served = true
		// An item whose row is unknown stays with its holder, until the holder's items are forfeited.
		if s.Sequence > r.Sequence || l.rows[i] == "" {
			continue
		}
		if g := (Grant{Ticket{Slot: i, Epoch: s.Epoch}, l.rows[i]}); s.State == Leased {
			reply.Leased = append(reply.Leased, g)
		} else {
			reply.Restore = append(reply.Restore, g)
		}
	}
	return reply, served
}

func (l *Ledger) lend(from, to State, holder string, sequence uint64, limit int) []Grant {
	var grants []Grant
	for range min(limit, l.queues.count[from]) {
		i := l.grant(from, to, holder, 0)
		l.slots[i].Sequence = sequence
		grants = append(grants, Grant{Ticket{Slot: i, Epoch: l.slots[i].Epoch}, l.rows[i]})
	}
	return grants
}

func (l *Ledger) acceptReturn(now time.Time, holder string, r Return) {
	if r.Slot < 0 || r.Slot >= len(l.slots) {
		return
	}
	switch s := &l.slots[r.Slot]; {
	case !s.isHeld() || s.Epoch != r.Epoch || s.Holder != holder || s.Expires != 0:
	case s.State == Restoring:
		l.finishRestoration(now, r)
	case r.Outcome == Unused:
		l.setState(r.Slot, Free)
	default:
		l.takeBack(r.Slot)
	}
}

func (l *Ledger) finishRestoration(now time.Time, r Return) {
	for _, check := range r.Fixed {
		if l.status.Fixes == nil {
			l.status.Fixes = map[string]int64{}
		}
		l.status.Fixes[check]++
	}
	switch r.Outcome {
	case Healthy:
		l.setState(r.Slot, Free)
		if l.slots[r.Slot].State == Free {
			l.status.Restored++
		}
	case Unhealthy:
		l.setState(r.Slot, Quarantined)
		if l.slots[r.Slot].State == Quarantined {
			l.slots[r.Slot].Reason = r.Reason
		}
	default:
		l.setState(r.Slot, Dirty)
		if r.Reason != "" {
			l.status.Problem = r.Reason
		}
		return
	}
	l.progressAt, l.status.Problem = now, ""
}

// forfeitIf takes back the items of each holder that is gone, and assumes that they were used. Outside leases stay.
func (l *Ledger) forfeitIf(now time.Time, isGone func(holder string) bool) {
	l.noteProgress(now)
	l.takeBackIf(func(s *Slot) bool { return s.Expires == 0 && isGone(s.Holder) })
}

// ForfeitAll takes back every item that an agent holds, as when no agent is alive.
func (l *Ledger) ForfeitAll() {
	l.takeBackIf(func(s *Slot) bool { return s.Expires == 0 })
}

func (l *Ledger) takeBackIf(isLost func(*Slot) bool) {
	for _, i := range l.queues.list(Leased, Restoring) {
		if isLost(&l.slots[i]) {
			l.takeBack(i)
		}
	}
}

// Allocator serves agents' requests for one leader term. It serves each request once, however often and however late it
// comes, and refuses a holder whose items were forfeited (taken back).
type Allocator struct {
	ledgers iter.Seq2[string, *Ledger]
	last    map[string]lastRequest
	// expired holds the agents whose items were forfeited in this term.
	expired map[string]bool
}

// lastRequest is a holder's latest request, kept in case the holder repeats it.
type lastRequest struct {
	sequence  uint64
	replies   []Reply
	forfeited bool
	// firstOfTerm marks the holder's first request in this term, which may be a stray copy of an older one.
	firstOfTerm bool
}

// NewAllocator begins a term. ledgers yields the ledgers that have been loaded so far, by pool.
func NewAllocator(ledgers iter.Seq2[string, *Ledger]) *Allocator {
	return &Allocator{ledgers: ledgers, last: map[string]lastRequest{}, expired: map[string]bool{}}
}

// HolderID returns the name under which one of an agent's engines holds items.
func HolderID(agent, borrower string) string { return agent + "." + borrower }

func agentOf(holder string) string {
	id, _, _ := strings.Cut(holder, ".")
	return id
}

// Borrow serves a holder's requests. sequence numbers the holder's calls.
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
				replies[i] = l.serve(now, holder, r, !known || last.firstOfTerm)
			}
		}
	}
	al.last[holder] = lastRequest{sequence: sequence, replies: replies, firstOfTerm: !known}
	return replies, nil
}

// serve is Borrow, except that it repeats the reply of an earlier allocator which died after storing it.
func (l *Ledger) serve(now time.Time, holder string, r Request, maybeServed bool) Reply {
	if maybeServed {
		if reply, served := l.replay(holder, r); served {
			// The returns may be only partly stored. Repeating them is harmless.
			l.Borrow(now, holder, Request{Returns: r.Returns, Cached: r.Cached})
			return reply
		}
	}
	return l.Borrow(now, holder, r)
}

// Forfeit takes back all of a holder's items, and grants that holder nothing more.
func (al *Allocator) Forfeit(now time.Time, holder string) {
	al.last[holder] = lastRequest{forfeited: true}
	for _, l := range al.ledgers {
		l.forfeitIf(now, func(h string) bool { return h == holder })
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
	isGone := func(holder string) bool { return al.expired[agentOf(holder)] }
	maps.DeleteFunc(al.last, func(holder string, _ lastRequest) bool { return isGone(holder) })
	for _, l := range al.ledgers {
		l.forfeitIf(now, isGone)
	}
}

// ForfeitOrphans takes back, in a ledger that was just loaded, the items of agents that can no longer use them. An
// agent's record is removed only once the agent has expired.
func (al *Allocator) ForfeitOrphans(now time.Time, l *Ledger, agents map[string]*state.Agent) {
	l.forfeitIf(now, func(holder string) bool {
		a := agents[agentOf(holder)]
		return a == nil || a.Gone || al.expired[a.ID]
	})
}

// AwaitsHeartbeat reports whether a holder's agent has no heartbeat, and must ask again once it has. If that agent
// expired in an earlier term, nobody would take back what it was granted.
func (al *Allocator) AwaitsHeartbeat(holder string, agents map[string]*state.Agent) bool {
	id := agentOf(holder)
	return agents[id] == nil && !al.expired[id]
}
