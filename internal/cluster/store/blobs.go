package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/load/pool"
)

// A blob is an object (a stored file) that records refer to by its digest. A blob with secrets is stored as
// sealedHeader, a line of public JSON, and an age-encrypted file. The header is not valid JSON, so that simload's first
// release rejects such a blob instead of reading it as an empty configuration.
const sealedHeader = "simload sealed 1\n"

// An object's metadata lists the ids of the keys that can open it, or noKeys. The first release wrote neither.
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

// PutBlob stores data that holds no secret, and returns its digest.
func (s *Store) PutBlob(ctx context.Context, data []byte) (digest string, err error) {
	sum := sha256.Sum256(data)
	digest = hex.EncodeToString(sum[:])
	return digest, s.putIfAbsent(ctx, blobPrefix+digest, metadataFor(nil), bytes.NewReader(data), nil)
}

// PutSealedBlob stores data encrypted, together with a line of public JSON. The digest that it returns is keyed, since
// a plain hash would let a secret be guessed.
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
	return digest, s.putIfAbsent(ctx, blobPrefix+digest, metadataFor(keys), stored, nil)
}

func sealBlob(keys keyring.Keys, data, public []byte) (io.Reader, error) {
	sealed, err := keys.Seal(data)
	return bytes.NewReader(slices.Concat([]byte(sealedHeader), public, []byte("\n"), sealed)), err
}

// splitBlob returns the public part of a blob, and the encrypted part if it is sealed.
func splitBlob(stored []byte) (public, sealed []byte) {
	rest, isSealed := bytes.CutPrefix(stored, []byte(sealedHeader))
	if !isSealed {
		return stored, nil
	}
	public, sealed, _ = bytes.Cut(rest, []byte("\n"))
	return public, sealed
}

// Blob fetches data by its digest. If it is sealed and no key matches, the error is a *keyring.KeyError.
func (s *Store) Blob(ctx context.Context, digest string) ([]byte, error) {
	data, _, err := s.openBlob(ctx, digest)
	return data, err
}

func (s *Store) openBlob(ctx context.Context, digest string) (data []byte, wasSealed bool, err error) {
	public, sealed, err := s.blobParts(ctx, digest)
	if sealed == nil {
		return public, false, err
	}
	if data, err = s.keys.Open(sealed); err != nil {
		return nil, true, sealedError(err)
	}
	return data, true, nil
}

func sealedError(err error) error { return fmt.Errorf("what was applied is sealed, and %w", err) }

// PublicBlob fetches the public part of a sealed blob, or all of an unsealed one. It needs no key.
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

// IsSealed reports whether reading a blob needs a key. It is false for a missing blob.
func (s *Store) IsSealed(ctx context.Context, digest string) (bool, error) {
	ids, err := s.blobKeyIDs(ctx, digest)
	return len(ids) > 0, err
}

func (s *Store) blobKeyIDs(ctx context.Context, digest string) ([]string, error) {
	o, err := s.findObject(ctx, blobPrefix+digest)
	if err != nil {
		return nil, ignore(err, jetstream.ErrObjectNotFound)
	}
	return o.keyIDs(), nil
}

// SealInventory lists the objects that may need to be sealed, or sealed again with new keys.
type SealInventory struct {
	store *Store
	// Unclassified are the digests of the blobs that the first release stored in plaintext, with or without secrets.
	Unclassified []string
	sealed       []*object
}

// SealInventory builds the inventory from the objects' metadata, without reading their content.
func (s *Store) SealInventory(ctx context.Context) (*SealInventory, error) {
	objects, err := s.listObjects(ctx)
	inv := &SealInventory{store: s}
	for _, o := range objects {
		digest, isBlob := strings.CutPrefix(o.Name, blobPrefix)
		if len(o.keyIDs()) > 0 {
			inv.sealed = append(inv.sealed, o)
		} else if isBlob && o.Metadata[keysField] == "" {
			inv.Unclassified = append(inv.Unclassified, digest)
		}
	}
	return inv, err
}

// Reseal re-encrypts the objects whose keys differ from the current keys. It skips objects that it cannot open.
func (inv *SealInventory) Reseal(ctx context.Context) error {
	if len(inv.sealed) == 0 {
		return nil
	}
	s := inv.store
	keys, err := s.keys.Keys()
	if err != nil {
		return nil //nolint:nilerr // without a key, nothing can be opened
	}
	for _, o := range inv.sealed {
		if keyErr := s.keys.Require(o.keyIDs()); keyErr != nil || maps.Equal(o.Metadata, metadataFor(keys)) {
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

// SealBlob replaces a plaintext blob of SealInventory.Unclassified by a sealed blob, under the same digest.
func (s *Store) SealBlob(ctx context.Context, digest string, data, public []byte) error {
	keys, err := s.keys.Keys()
	if err != nil {
		return err
	}
	return s.sealObject(ctx, blobPrefix+digest, keys, data, public)
}

// MarkBlobPublic records that an unclassified blob holds no secret.
func (s *Store) MarkBlobPublic(ctx context.Context, digest string) error {
	o, err := s.findObject(ctx, blobPrefix+digest)
	if err != nil || len(o.keyIDs()) > 0 {
		return err
	}
	marked := *o
	marked.Metadata = metadataFor(nil)
	return ignore(s.replaceObject(ctx, o, &marked), errConflict) // another command has classified it
}

// sealObject stores an object encrypted, and has its earlier content overwritten on the server's disk.
func (s *Store) sealObject(ctx context.Context, name string, keys keyring.Keys, data, public []byte) error {
	stored, err := sealBlob(keys, data, public)
	if err != nil {
		return err
	}
	if err := s.marks.RequestScrub(); err != nil {
		return err
	}
	return s.putObject(ctx, name, metadataFor(keys), stored, nil)
}

// Salt returns the salt with which a pool's ledger hashes secrets. It is sealed like a blob, and never expires. If
// there is none that this process can open, Salt creates one if needed is set, and otherwise returns nil.
func (s *Store) Salt(ctx context.Context, poolName string, needed bool) (pool.Salt, error) {
	return s.sealedRandom(ctx, saltPrefix+keyHash(poolName), needed)
}

func (s *Store) sealedRandom(ctx context.Context, name string, needed bool) ([]byte, error) {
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
	if missing { // another agent may be creating it too
		err = s.putIfAbsent(ctx, name, metadataFor(keys), content, nil)
	} else {
		err = s.putObject(ctx, name, metadataFor(keys), content, nil)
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
