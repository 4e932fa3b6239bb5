package pool

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Salt is a secret that goes into the digests which a ledger stores of its rows, and of its
// keys if those are sensitive. Without it, a guess at a password could be tested against them.
type Salt []byte

// hiddenPrefix begins the digest that stands for a sensitive key. No text file has it.
const hiddenPrefix = "\x00"

// hasher computes the digests under one salt. The zero hasher has none, and hides nothing.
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

// id tells salts apart. It is empty for none.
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

// row is salted of the row's plain digest, so that a ledger can be salted without its rows.
func (h *hasher) row(row string) uint64 { return h.salted(xxhash.Sum64String(row)) }

func (h *hasher) salted(digest uint64) uint64 {
	if h.mac == nil {
		return digest
	}
	return binary.BigEndian.Uint64(h.digest('r', binary.BigEndian.AppendUint64(nil, digest)))
}

// ApplySalt takes up a salt, which may be nil, and with it hides what the ledger has stored in clear. Keys that
// another salt has hidden can no longer be matched with their items, so the ledger then counts as damaged.
func (l *Ledger) ApplySalt(salt Salt, keyIsSensitive bool) {
	l.hasher = newHasher(salt)
	former, id := l.settings.SaltID, l.hasher.id()
	for i := range l.slots {
		s := &l.slots[i]
		if s.State == Vacant {
			continue
		}
		if former != "" && former != id && isHidden(s.Key) {
			l.settings.Damaged = true
		}
		if former == "" && id != "" {
			s.Digest = l.hasher.salted(s.Digest)
			l.markChanged(i)
		}
		if keyIsSensitive {
			l.rename(i, l.hasher.key(s.Key))
		}
	}
	l.settings.SaltID = id
}

func (l *Ledger) rename(i int, key string) {
	s := &l.slots[i]
	if s.Key != key {
		delete(l.byKey, s.Key)
		s.Key, l.byKey[key] = key, i
		l.markChanged(i)
	}
}

// find returns the slot of an item, whether its key is stored in clear or hidden.
func (l *Ledger) find(key string) (i int, found bool) {
	if i, found = l.byKey[key]; !found {
		i, found = l.byKey[l.hasher.key(key)]
	}
	return i, found
}

// storedKey is a key as the ledger keeps it.
func (l *Ledger) storedKey(key string) string {
	if l.settings.KeyIsSensitive {
		return l.hasher.key(key)
	}
	return key
}
