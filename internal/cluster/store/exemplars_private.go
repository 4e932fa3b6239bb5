package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/simload/simload/internal/metrics/exemplar"
)

// The URLs and replies in exemplars are encrypted if they come from a sealed configuration. Their key is an object
// that is sealed like a salt, so changing the user's keys covers them without rewriting the history.
const privateKeyName = saltPrefix + "exemplars"

// SealExemplarsOf has the URLs and replies of all later exemplars encrypted, if a configuration is sealed. After an
// error they are encrypted all the same, though perhaps with a key that nobody has.
func (s *Store) SealExemplarsOf(ctx context.Context, config string) error {
	sealed, err := s.IsSealed(ctx, config)
	if err == nil && !sealed {
		return nil
	}
	var key []byte
	if err == nil {
		key, err = s.sealedRandom(ctx, privateKeyName, true)
	}
	if err != nil {
		s.privateCipher.CompareAndSwap(nil, new(newCipher([]byte(rand.Text()))))
		return fmt.Errorf("samples may lack their URLs and replies, since their key could not be read or stored: %w", err)
	}
	s.privateCipher.Store(new(newCipher(key)))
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

// sealPrivate returns the exemplars as they are stored. It does not change its argument.
func (s *Store) sealPrivate(exemplars []exemplar.Exemplar) []exemplar.Exemplar {
	aead := s.privateCipher.Load()
	if aead == nil {
		return exemplars
	}
	exemplars = slices.Clone(exemplars)
	for i := range exemplars {
		x := &exemplars[i]
		if parts := (sealedParts{x.URL, x.Query, x.Reply}); parts != (sealedParts{}) {
			data, _ := cbor.Marshal(parts) // it holds only strings
			x.URL, x.Private = "", exemplar.Private{Sealed: (*aead).Seal(nil, nil, data, nil)}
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
