// Package pool keeps the ledger of a pool: which items are dirty, being restored, free, leased, quarantined or
// spent, and who holds them. Agents borrow items in blocks through the Allocator, and other tools take outside
// leases that expire. Requests and the time go in; it reads no clock and does no I/O.
package pool

import (
	"errors"
	"time"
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
	// NoVerdict leaves the item dirty.
	NoVerdict
)

// Return gives an item back.
type Return struct {
	Ticket
	Outcome Outcome `json:"outcome"`
	// Reason is set for Unhealthy, and for a NoVerdict that the target caused.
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
	// Revision is the one whose checks the agent would restore with.
	Revision int `json:"revision,omitempty"`
	// Cached is how many of the agent's leased items no client has yet. Waiting is how many of the requested items will
	// go to clients at once.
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

// The verbs, each sent by the method of Store that is named after it.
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
}

// Answer is the allocator's response to a Call.
type Answer struct {
	Replies []Reply `json:"replies,omitempty"`
	Leases  []Lease `json:"leases,omitempty"`
	Count   int     `json:"count,omitempty"`
	Err     error   `json:"-"`
	// Secret says that it may hold items with sensitive columns.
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
