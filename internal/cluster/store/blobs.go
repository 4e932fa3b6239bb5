package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/load/pool"
)

// A blob is data that a record names by its digest. One that holds a secret is stored as sealedHeader,
// a line of JSON for those who have no key, and an age file. No JSON begins like the header, so the
// first release fails on such a blob, where it might otherwise take it for an empty configuration.
const (
	blobPrefix   = "blob/"
	sealedHeader = "simload sealed 1\n"
)

// An object's metadata lists the ids of the keys that open it. The first release wrote no list.
const (
	keysField = "keys"
	noKeys    = "none"
)

func metadataFor(keys keyring.Keys) map[string]string {
	if len(keys) == 0 {
		return map[string]string{keysField: noKeys}
	}
	return map[string]string{keysField: strings.Join(keys.IDs(), ",")}
}

// keyIDs is empty for an object that is not sealed.
func (o *object) keyIDs() []string {
	if list := o.Metadata[keysField]; list != "" && list != noKeys {
		return strings.Split(list, ",")
	}
	return nil
}

// ErrSourcesLost is what reading a blob fails with when the store does not have it.
var ErrSourcesLost = errors.New("what was applied is missing")

// PutBlob stores data that holds no secret under its digest, and returns that.
func (s *Store) PutBlob(ctx context.Context, data []byte) (digest string, err error) {
	sum := sha256.Sum256(data)
	digest = hex.EncodeToString(sum[:])
	return digest, s.putIfAbsent(ctx, blobPrefix+digest, metadataFor(nil), bytes.NewReader(data), nil)
}

// PutSealedBlob stores data that only a key opens, with a line of JSON that anyone can read.
// The digest that it returns depends on the key, since a plain one would let a secret be guessed.
func (s *Store) PutSealedBlob(ctx context.Context, data, public []byte) (digest string, err error) {
	keys, err := s.keys.Keys()
	if err != nil {
		return "", err
	}
	stored, err := sealBlob(keys, data, public)
	if err != nil {
		return "", err
	}
	digest = keys.Digest(data)
	return digest, s.putIfAbsent(ctx, blobPrefix+digest, metadataFor(keys), bytes.NewReader(stored), nil)
}

func sealBlob(keys keyring.Keys, data, public []byte) ([]byte, error) {
	sealed, err := keys.Seal(data)
	return bytes.Join([][]byte{[]byte(sealedHeader), public, []byte("\n"), sealed}, nil), err
}

// splitBlob returns what anyone can read of a blob, and the rest if it is sealed.
func splitBlob(stored []byte) (public, sealed []byte) {
	rest, isSealed := bytes.CutPrefix(stored, []byte(sealedHeader))
	if !isSealed {
		return stored, nil
	}
	public, sealed, _ = bytes.Cut(rest, []byte("\n"))
	return public, sealed
}

// Blob fetches data by its digest. If it is sealed and no key fits, the error is a *keyring.KeyError.
func (s *Store) Blob(ctx context.Context, digest string) ([]byte, error) {
	public, sealed, err := s.blobParts(ctx, digest)
	if sealed == nil {
		return public, err
	}
	data, err := s.keys.Open(sealed)
	if err != nil {
		return nil, sealedError(err)
	}
	return data, nil
}

func sealedError(err error) error { return fmt.Errorf("what was applied is sealed, and %w", err) }

// PublicBlob needs no key. It fetches what was given as public for a sealed blob, and all of any other.
func (s *Store) PublicBlob(ctx context.Context, digest string) ([]byte, error) {
	public, _, err := s.blobParts(ctx, digest)
	return public, err
}

func (s *Store) blobParts(ctx context.Context, digest string) (public, sealed []byte, err error) {
	stored, err := s.readObject(ctx, blobPrefix+digest)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, nil, fmt.Errorf("the store is damaged: %w (%w); run `simload repair`", ErrSourcesLost, err)
	} else if err != nil {
		return nil, nil, fmt.Errorf("reading what was applied: %w", err)
	}
	public, sealed = splitBlob(stored)
	return public, sealed, nil
}

// IsSealed reports whether a blob needs a key. One that is missing does not.
func (s *Store) IsSealed(ctx context.Context, digest string) (bool, error) {
	ids, err := s.blobKeyIDs(ctx, digest)
	return len(ids) > 0, err
}

func (s *Store) blobKeyIDs(ctx context.Context, digest string) ([]string, error) {
	o, err := s.findObject(ctx, blobPrefix+digest)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return o.keyIDs(), nil
}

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

// saltPrefix begins the name of a pool's salt, which is sealed like a blob and never expires.
const saltPrefix = "salt/"

// Salt returns what a pool's ledger hides its secrets with. If the pool has none that a key here
// opens, it makes one if that is needed, and otherwise returns nil.
func (s *Store) Salt(ctx context.Context, poolName string, needed bool) (pool.Salt, error) {
	name := saltPrefix + keyHash(poolName)
	salt, err := s.readSealedObject(ctx, name)
	missing := errors.Is(err, jetstream.ErrObjectNotFound)
	if !missing && !keyring.IsKeyError(err) {
		return salt, err
	}
	if !needed {
		return nil, nil
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil, err
	}
	content, err := sealBlob(keys, []byte(rand.Text()), nil)
	if err != nil {
		return nil, err
	}
	if missing { // another keeper may be making it too
		err = s.putIfAbsent(ctx, name, metadataFor(keys), bytes.NewReader(content), nil)
	} else {
		err = s.putObject(ctx, name, metadataFor(keys), bytes.NewReader(content), func([]byte) error { return nil })
	}
	if err != nil {
		return nil, err
	}
	return s.readSealedObject(ctx, name)
}

func (s *Store) readSealedObject(ctx context.Context, name string) ([]byte, error) {
	stored, err := s.readObject(ctx, name)
	if err != nil {
		return nil, err
	}
	_, sealed := splitBlob(stored)
	return s.keys.Open(sealed)
}
