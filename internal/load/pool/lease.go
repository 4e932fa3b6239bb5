package pool

import (
	"encoding/json"
	"errors"
	"time"
)

// Lease is an item that another tool holds.
type Lease struct {
	// ID is all that it takes to renew or release the lease.
	ID      string          `json:"id"`
	Item    json.RawMessage `json:"item"`
	Expires time.Time       `json:"expires"`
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
