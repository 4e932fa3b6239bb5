package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/simload/simload/internal/metrics/exemplar"
)

// The URLs and replies in exemplars are encrypted if they come from a sealed configuration. Their key is an object
// that is sealed like a salt, so changing the user's keys covers them without rewriting the history.
const privateKeyName = saltPrefix + "exemplars"

// cipherMaxAge is how long the key is used without being read again, which notices that the store has lost it.
const cipherMaxAge = time.Minute

type cachedCipher struct {
	cipher.AEAD
	readAt time.Time
}

// LoadSealingKey reads the key, and makes it if there is none. Storing exemplars does that too, but with little time.
func (s *Store) LoadSealingKey(ctx context.Context) error {
	key, err := s.sealedRandom(ctx, privateKeyName, true)
	if err == nil {
		s.privateCipher.Store(&cachedCipher{newCipher(key), time.Now()})
	}
	return err
}

// sealingCipher returns nil if the key has never been read or stored.
func (s *Store) sealingCipher(ctx context.Context) cipher.AEAD {
	if cached := s.privateCipher.Load(); cached == nil || time.Since(cached.readAt) > cipherMaxAge {
		ctx, cancel := context.WithTimeout(ctx, shortAttemptTimeout)
		defer cancel()
		_ = s.LoadSealingKey(ctx) // the last key stays in use
	}
	if cached := s.privateCipher.Load(); cached != nil {
		return cached.AEAD
	}
	return nil
}

// sealedParts is what Private.Sealed encrypts.
type sealedParts struct {
	URL   string `cbor:"1,keyasint,omitempty"`
	Query string `cbor:"2,keyasint,omitempty"`
	Reply string `cbor:"3,keyasint,omitempty"`
}

func newCipher(key []byte) cipher.AEAD {
	sum := sha256.Sum256(key)
	block, _ := aes.NewCipher(sum[:]) // the key's length is valid, so neither can fail
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// sealPrivate returns the exemplars as they are stored. It does not change its argument. Without the key it leaves out
// what it cannot encrypt, since an error would stop the load.
func (s *Store) sealPrivate(ctx context.Context, exemplars []exemplar.Exemplar) []exemplar.Exemplar {
	if !slices.ContainsFunc(exemplars, func(x exemplar.Exemplar) bool { return x.MustSeal }) {
		return exemplars
	}
	aead := s.sealingCipher(ctx)
	exemplars = slices.Clone(exemplars)
	for i := range exemplars {
		x := &exemplars[i]
		parts := sealedParts{x.URL, x.Query, x.Reply}
		if !x.MustSeal || parts == (sealedParts{}) {
			continue
		}
		x.URL, x.Private = "", exemplar.Private{Sealed: []byte("left out")}
		if aead != nil {
			data, _ := cbor.Marshal(parts) // it holds only strings
			x.Sealed = aead.Seal(nil, nil, data, nil)
		}
	}
	return exemplars
}

// openPrivate decrypts what it can of the exemplars, in place.
func (s *Store) openPrivate(ctx context.Context, exemplars []exemplar.Exemplar) error {
	if !slices.ContainsFunc(exemplars, func(x exemplar.Exemplar) bool { return len(x.Sealed) > 0 }) {
		return nil
	}
	key, err := s.sealedRandom(ctx, privateKeyName, false)
	if key == nil {
		return err
	}
	aead := newCipher(key)
	for i := range exemplars {
		var opened sealedParts
		data, err := aead.Open(nil, nil, exemplars[i].Sealed, nil)
		if err == nil && cbor.Unmarshal(data, &opened) == nil {
			exemplars[i].URL, exemplars[i].Private = opened.URL, exemplar.Private{Query: opened.Query, Reply: opened.Reply}
		}
	}
	return nil
}
