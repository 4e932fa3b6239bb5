package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/keyring"
)

// SealInventory says which of a store's objects may not be sealed as they should be.
type SealInventory struct {
	store *Store
	// Unclassified are the digests of the blobs that the first release stored, in clear and whatever they held.
	Unclassified []string
	sealed       []*object
}

// SealInventory lists the objects, and reads none.
func (s *Store) SealInventory(ctx context.Context) (*SealInventory, error) {
	objects, err := s.listObjects(ctx)
	sealing := &SealInventory{store: s}
	for _, o := range objects {
		digest, isBlob := strings.CutPrefix(o.Name, blobPrefix)
		if len(o.keyIDs()) > 0 {
			sealing.sealed = append(sealing.sealed, o)
		} else if isBlob && o.Metadata[keysField] == "" {
			sealing.Unclassified = append(sealing.Unclassified, digest)
		}
	}
	return sealing, err
}

// Reseal seals again, with exactly the current keys, whatever other keys have sealed. It leaves what it cannot open.
func (sl *SealInventory) Reseal(ctx context.Context) error {
	if len(sl.sealed) == 0 {
		return nil
	}
	s := sl.store
	keys, err := s.keys.Keys()
	if err != nil {
		return nil //nolint:nilerr // without a key, nothing can be opened
	}
	for _, o := range sl.sealed {
		if maps.Equal(o.Metadata, metadataFor(keys)) || s.keys.Require(o.keyIDs()) != nil {
			continue
		}
		stored, err := s.readObject(ctx, o.Name)
		if errors.Is(err, jetstream.ErrObjectNotFound) {
			continue // it has expired
		} else if err != nil {
			return err
		}
		public, sealed := splitBlob(stored)
		data, err := s.keys.Open(sealed)
		if err == nil {
			err = s.sealObject(ctx, o.Name, keys, data, public)
		}
		if err != nil {
			return fmt.Errorf("sealing %s with the new keys: %w", o.Name, err)
		}
	}
	return nil
}

// SealBlob replaces an unjudged blob that holds a secret, under the same digest.
func (s *Store) SealBlob(ctx context.Context, digest string, data, public []byte) error {
	keys, err := s.keys.Keys()
	if err != nil {
		return err
	}
	return s.sealObject(ctx, blobPrefix+digest, keys, data, public)
}

// MarkBlobPublic records that an unjudged blob holds no secret.
func (s *Store) MarkBlobPublic(ctx context.Context, digest string) error {
	o, err := s.findObject(ctx, blobPrefix+digest)
	if err != nil || len(o.keyIDs()) > 0 {
		return err
	}
	passed := *o
	passed.Metadata = metadataFor(nil)
	if err := s.replaceObject(ctx, o, &passed); !errors.Is(err, errConflict) {
		return err
	}
	return nil // another command has judged it
}

// sealObject stores an object, and has the server overwrite any earlier content on its disk.
func (s *Store) sealObject(ctx context.Context, name string, keys keyring.Keys, data, public []byte) error {
	stored, err := sealBlob(keys, data, public)
	if err != nil {
		return err
	}
	if err := s.marks.RequestScrub(); err != nil {
		return err
	}
	return s.putObject(ctx, name, metadataFor(keys), bytes.NewReader(stored), func([]byte) error { return nil })
}
