package pool

import "github.com/simload/simload/internal/base/redact"

// PageSize is the number of slots that are stored together.
const PageSize = 256

// State is where an item is in its life.
type State uint8

// The states of a slot. They are stored, so their order is fixed.
const (
	// Vacant slots have no item, and keep their epoch for the next one.
	Vacant State = iota
	Dirty
	Restoring
	Free
	Leased
	Quarantined
	Spent
	// Retired items are spent and have left the pool. Their keys are remembered.
	Retired
	numStates
)

// Slot is what is stored about one item, as an array. To add, remove or move a field is to change the store's format.
type Slot struct {
	_ struct{} `cbor:",toarray"`
	// Key is a digest if the item's key is sensitive.
	Key string
	// Digest is that of the item's row.
	Digest uint64
	State  State
	// Epoch counts the slot's grants.
	Epoch uint64
	// Holder is an agent's name, or the id of an outside lease.
	Holder string
	// Sequence is that of the agent's request which the item answered.
	Sequence uint64
	// Expires, in Unix nanoseconds, is set for an outside lease only.
	Expires int64
	// Reason is set in quarantine, and for an item that is only possibly spent.
	Reason string
	// These take effect when a held item comes back. Removed: it has left the pool.
	// Stale: its row or the checks have changed. Once: it was leased under reuse = false.
	Removed, Stale, Once bool
}

// Valid reports whether the slot is in one of the states, as a damaged one may not be.
func (s Slot) Valid() bool { return s.State < numStates }

// Settings are what a ledger remembers of the pool that was last applied to it.
type Settings struct {
	// Checks and Opened are the order's.
	Checks string `cbor:"1,keyasint"`
	Opened int    `cbor:"2,keyasint"`
	// Checked is set if the pool has checks.
	Checked        bool `cbor:"3,keyasint"`
	Reuse          bool `cbor:"4,keyasint"`
	KeyIsSensitive bool `cbor:"5,keyasint"`
	// Damaged is set if changes to the ledger were lost. The next Edit deals with that, and clears it.
	Damaged bool `cbor:"6,keyasint,omitempty"`
	// SaltID tells which salt is in the slots' digests. It is empty for none.
	SaltID string `cbor:"7,keyasint,omitempty"`
}

// Page is PageSize slots, or fewer at the end, from slot Number × PageSize on.
type Page struct {
	Number int    `cbor:"1,keyasint"`
	Slots  []Slot `cbor:"2,keyasint"`
}

// QuarantinedItems lists the quarantined items in a ledger's pages, with a sensitive key masked.
func QuarantinedItems(settings Settings, pages []Page) []QuarantinedItem {
	var found []QuarantinedItem
	for _, page := range pages {
		for _, s := range page.Slots {
			if s.State != Quarantined {
				continue
			}
			if settings.KeyIsSensitive {
				s.Key = redact.Masked
			}
			found = append(found, QuarantinedItem{Key: s.Key, Reason: s.Reason})
		}
	}
	return found
}
