// Package pool is the ledger of a pool: which items are dirty, being restored,
// free, leased, quarantined or spent, and who holds them. Requests and the time
// go in; it reads no clock and does no I/O.
package pool

import "time"

// Ticket is the right to one item. It is void once the item's epoch has moved on.
type Ticket struct {
	Slot  int    `json:"slot"`
	Epoch uint64 `json:"epoch"`
}

// Grant hands an item over.
type Grant struct {
	Ticket
	// Item is its row, as a JSON object.
	Item string `json:"item"`
}

// Outcome is what became of a granted item.
type Outcome uint8

// The outcomes of a lease, and then those of a restoration.
const (
	// Unused items were held in stock, and no client saw them.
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

// Request is all that an agent has to say to one pool. Returns are taken first.
type Request struct {
	Pool string `json:"pool"`
	// Sequence numbers its holder's requests. The keeper fills it in.
	Sequence uint64   `json:"-"`
	Returns  []Return `json:"returns,omitempty"`
	// Lease and Restore ask for up to that many free and dirty items.
	Lease   int `json:"lease,omitempty"`
	Restore int `json:"restore,omitempty"`
	// Revision is the one whose checks the agent would restore with.
	Revision int `json:"revision,omitempty"`
	// Cached is how many of the agent's leased items no client has yet, and
	// Waiting how many of those asked for go to clients at once.
	Cached  int `json:"stocked,omitempty"`
	Waiting int `json:"waiting,omitempty"`
	// Sent counts the attempts that checks and fixes have made since the last request.
	Sent int64 `json:"sent,omitempty"`
}

// Reply answers a Request, once what it changed is in the store.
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

// Answer is the keeper's to a Call.
type Answer struct {
	Replies []Reply `json:"replies,omitempty"`
	Leases  []Lease `json:"leases,omitempty"`
	Count   int     `json:"count,omitempty"`
	Err     error   `json:"-"`
	// Secret says that it may hold items with sensitive columns.
	Secret bool `json:"-"`
}
