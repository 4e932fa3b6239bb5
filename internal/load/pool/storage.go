package pool

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/simload/simload/internal/base/redact"
)

// PageSize is the number of slots that are stored together.
const PageSize = 256

// State is where an item is in its life.
type State uint8

// The states of a slot. They are stored, so their order is fixed.
const (
	// Vacant slots have no item. They keep their Epoch for the next item.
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
	// Digest is the digest of the item's row.
	Digest uint64
	State  State
	// Epoch counts the slot's grants.
	Epoch uint64
	// Holder is an agent's name, or the id of an outside lease.
	Holder string
	// Sequence numbers the holder's request for which the item was granted.
	Sequence uint64
	// Expires, in Unix nanoseconds, is set for an outside lease only.
	Expires int64
	// Reason is set in quarantine, and for an item that counts as spent only because the ledger was damaged.
	Reason string
	// These take effect when a held item comes back. Removed: it has left the pool.
	// Stale: its row or the checks have changed. Once: it was leased under reuse = false.
	Removed, Stale, Once bool
}

// Valid reports whether the slot's state is a known one. In a damaged slot it may not be.
func (s Slot) Valid() bool { return s.State < numStates }

// Settings are what a ledger stores of the definition that was last applied to it.
type Settings struct {
	// Checks is a digest of the pool's definition without its items, and Opened the revision that created or reopened the
	// pool. A change to either makes the items be checked again.
	Checks string `cbor:"1,keyasint"`
	Opened int    `cbor:"2,keyasint"`
	// Checked is set if the pool has checks.
	Checked        bool `cbor:"3,keyasint"`
	Reuse          bool `cbor:"4,keyasint"`
	KeyIsSensitive bool `cbor:"5,keyasint"`
	// Damaged is set if changes to the ledger were lost. The next Apply handles that, and clears it.
	Damaged bool `cbor:"6,keyasint,omitempty"`
	// SaltID identifies the salt in the slots' digests. It is empty if there is none.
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

// Salt is a secret that goes into the digests which a ledger stores of its rows, and of its
// keys if those are sensitive. Without it, a guess at a password could be tested against them.
type Salt []byte

// hiddenPrefix begins the digest that replaces a sensitive key. No key from a text file can contain it.
const hiddenPrefix = "\x00"

// hasher computes the digests under one salt. The zero hasher has no salt, and hides nothing.
type hasher struct {
	mac hash.Hash
	sum [sha256.Size]byte
}

func newHasher(salt Salt) hasher {
	if len(salt) == 0 {
		return hasher{}
	}
	return hasher{mac: hmac.New(sha256.New, salt)}
}

func (h *hasher) digest(kind byte, data []byte) []byte {
	h.mac.Reset()
	h.mac.Write([]byte{kind})
	h.mac.Write(data)
	return h.mac.Sum(h.sum[:0])
}

// id identifies the salt, or is empty without one.
func (h *hasher) id() string {
	if h.mac == nil {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(h.digest('i', nil)[:9])
}

func (h *hasher) key(key string) string {
	if h.mac == nil || isHidden(key) {
		return key
	}
	return hiddenPrefix + base64.RawURLEncoding.EncodeToString(h.digest('k', []byte(key))[:15])
}

func isHidden(key string) bool { return strings.HasPrefix(key, hiddenPrefix) }

// row salts the row's plain digest, so that a stored ledger can be salted without its rows.
func (h *hasher) row(row string) uint64 { return h.salted(xxhash.Sum64String(row)) }

func (h *hasher) salted(digest uint64) uint64 {
	if h.mac == nil {
		return digest
	}
	return binary.BigEndian.Uint64(h.digest('r', binary.BigEndian.AppendUint64(nil, digest)))
}

// ApplySalt switches to a salt, which may be nil, and uses it to hide what the ledger has stored in clear. Keys that
// another salt has hidden can no longer be matched with their items, so the ledger then counts as damaged.
func (l *Ledger) ApplySalt(salt Salt, keyIsSensitive bool) {
	l.hasher = newHasher(salt)
	oldID, id := l.settings.SaltID, l.hasher.id()
	for i := range l.slots {
		s := &l.slots[i]
		if s.State == Vacant {
			continue
		}
		if oldID != "" && oldID != id && isHidden(s.Key) {
			l.settings.Damaged = true
		}
		if oldID == "" && id != "" {
			s.Digest = l.hasher.salted(s.Digest)
			l.markChanged(i)
		}
		if keyIsSensitive {
			l.setKey(i, l.hasher.key(s.Key))
		}
	}
	l.settings.SaltID = id
}

func (l *Ledger) setKey(i int, key string) {
	s := &l.slots[i]
	if s.Key != key {
		delete(l.byKey, s.Key)
		s.Key, l.byKey[key] = key, i
		l.markChanged(i)
	}
}

// find returns the slot of an item, whether its key is stored in clear or hidden.
func (l *Ledger) find(key string) (i int, found bool) {
	i, found = l.byKey[key]
	if !found {
		i, found = l.byKey[l.hasher.key(key)]
	}
	return i, found
}
