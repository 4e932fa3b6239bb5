package pool

import "time"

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
