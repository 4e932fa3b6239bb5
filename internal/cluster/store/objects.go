package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/streams"
)

// An object is a stored file of any size. Its name is one of these prefixes and an id.
const (
	blobPrefix   = "blob/"   // the digest of a configuration, or of a part of one
	binaryPrefix = "binary/" // the checksum of an outside provider's binary
	totalsPrefix = "totals/" // the id of a run
	saltPrefix   = "salt/"   // the keyHash of a pool's name
)

// chunkSize limits the memory that a consumer's batch of chunks takes.
const chunkSize = 256 << 10

// object is an object's metadata and its revision. The content is in chunks, on a subject named by a random id (NUID).
type object struct {
	jetstream.ObjectInfo
	revision uint64
}

func (s *Store) metaSubject(name string) string {
	return s.layout.ObjectMetaPrefix + base64.URLEncoding.EncodeToString([]byte(name))
}

func (s *Store) chunkSubject(o *object) string { return s.layout.ObjectChunkPrefix + o.NUID }

func decodeObject(m *message) (*object, error) {
	o := &object{revision: m.Sequence}
	err := json.Unmarshal(m.Data, &o.ObjectInfo)
	o.ModTime = m.Time
	return o, err
}

func (s *Store) findObject(ctx context.Context, name string) (*object, error) {
	m, err := s.objects.latest(ctx, s.metaSubject(name))
	if err != nil {
		return nil, err
	} else if m == nil {
		return nil, jetstream.ErrObjectNotFound
	}
	return decodeObject(m)
}

func (s *Store) listObjects(ctx context.Context) (objects []*object, err error) {
	err = s.objects.each(ctx, s.layout.ObjectMetaPrefix+">", func(m *message) error {
		o, err := decodeObject(m)
		objects = append(objects, o)
		return err
	})
	return objects, err
}

// putObject uploads the content, and then switches the name to it atomically. Before the switch it
// calls approve, unless that is nil, with the content's SHA-256; an error from it cancels the write.
func (s *Store) putObject(
	ctx context.Context, name string, metadata map[string]string, content io.Reader, approve func(sum []byte) error,
) error {
	meta := jetstream.ObjectMeta{Name: name, Metadata: metadata}
	o := &object{ObjectInfo: jetstream.ObjectInfo{ObjectMeta: meta, Bucket: s.layout.Name + "_objects", NUID: newID()}}
	sum, err := s.putChunks(ctx, o, content)
	for err == nil {
		var old *object
		old, err = s.findObject(ctx, name)
		if errors.Is(err, jetstream.ErrObjectNotFound) {
			old, err = new(object), nil
		}
		if err == nil && approve != nil {
			err = approve(sum)
		}
		if err == nil {
			if err := s.replaceObject(ctx, old, o); !errors.Is(err, errConflict) {
				return err
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, shortAttemptTimeout)
	defer cancel()
	_ = s.objects.purge(ctx, s.chunkSubject(o), 0) // at worst the chunks waste space
	return err
}

func (s *Store) putChunks(ctx context.Context, o *object, content io.Reader) (sum []byte, err error) {
	limit := streams.SoftLimit // an apply must not take the space that running load needs for its totals
	if strings.HasPrefix(o.Name, totalsPrefix) {
		limit = streams.HardLimit
	}
	hash := sha256.New()
	for revision := uint64(0); ; o.Chunks++ {
		m := nats.NewMsg(s.chunkSubject(o))
		m.Data, err = io.ReadAll(io.LimitReader(content, int64(min(chunkSize, s.maxDataBytes()))))
		if err != nil || len(m.Data) == 0 {
			o.Digest = jetstream.GetObjectDigestValue(hash)
			return hash.Sum(nil), err
		}
		if err := s.objects.checkStreamSpace(ctx, limit, len(m.Data)); err != nil {
			return nil, err
		}
		hash.Write(m.Data)
		o.Size += uint64(len(m.Data))
		if revision, _, err = s.objects.compareAndSwap(ctx, m, revision); err != nil {
			return nil, err
		}
	}
}

// replaceObject switches a name from old to o by compare-and-set, and then removes the chunks of old.
func (s *Store) replaceObject(ctx context.Context, old, o *object) (err error) {
	m := nats.NewMsg(s.metaSubject(o.Name))
	m.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	if m.Data, err = json.Marshal(o.ObjectInfo); err != nil {
		return err
	}
	_, _, err = s.objects.compareAndSwap(ctx, m, old.revision)
	if err != nil || old.NUID == "" || old.NUID == o.NUID {
		return err
	}
	if len(o.keyIDs()) > 0 {
		err = s.eraseChunks(ctx, old)
	}
	_ = s.objects.purge(ctx, s.chunkSubject(old), 0) // at worst the chunks waste space
	return err
}

// eraseChunks makes the server overwrite an object's content on its disk, which a purge does not do.
func (s *Store) eraseChunks(ctx context.Context, o *object) error {
	for after := uint64(0); ; {
		m, err := s.objects.next(ctx, s.chunkSubject(o), after)
		if m == nil {
			return err
		}
		after = m.Sequence
		if err := s.objects.SecureDeleteMsg(ctx, after); err != nil {
			return fmt.Errorf("erasing the old copy of %s: %w", o.Name, err)
		}
	}
}

// copyObject writes an object's content to a writer, and fails at the end if its digest does not match.
func (s *Store) copyObject(ctx context.Context, to io.Writer, o *object) error {
	hash := sha256.New()
	err := s.objects.each(ctx, s.chunkSubject(o), func(m *message) error {
		_, err := io.MultiWriter(to, hash).Write(m.Data)
		return err
	})
	if err == nil && jetstream.GetObjectDigestValue(hash) != o.Digest {
		return fmt.Errorf("%s in the store is damaged (%w); run `simload repair`", o.Name, jetstream.ErrDigestMismatch)
	}
	return err
}

// readObject returns an object's content. It starts again if a concurrent putObject removes the chunks being read.
func (s *Store) readObject(ctx context.Context, name string) ([]byte, error) {
	var failedNUID string
	var readErr error
	for {
		o, err := s.findObject(ctx, name)
		if err != nil {
			return nil, err
		} else if readErr != nil && o.NUID == failedNUID {
			return nil, readErr
		}
		var data bytes.Buffer
		readErr = s.copyObject(ctx, &data, o)
		if readErr == nil {
			return data.Bytes(), nil
		}
		failedNUID = o.NUID
	}
}

// removeObject deletes this revision of an object, without a tombstone. It leaves a newer revision alone.
func (s *Store) removeObject(ctx context.Context, o *object) error {
	if err := s.marks.Forget(s.metaSubject(o.Name), o.revision); err != nil {
		return err
	}
	if err := s.objects.purge(ctx, s.metaSubject(o.Name), o.revision+1); err != nil {
		return err
	}
	current, err := s.findObject(ctx, o.Name)
	if !errors.Is(err, jetstream.ErrObjectNotFound) && (err != nil || current.NUID == o.NUID) {
		return err // putIfAbsent has refreshed the object, which keeps its chunks
	}
	return s.objects.purge(ctx, s.chunkSubject(o), 0)
}

// putIfAbsent uploads the content only if the object is missing, and otherwise keeps the object from expiring. Unless
// checksum is nil, the content must have that SHA-256.
func (s *Store) putIfAbsent(
	ctx context.Context, name string, metadata map[string]string, content io.Reader, checksum *string,
) error {
	o, err := s.findObject(ctx, name)
	if err == nil && time.Since(o.ModTime) > blobRefreshAge {
		err = s.replaceObject(ctx, o, o)
	}
	if !errors.Is(err, jetstream.ErrObjectNotFound) && !errors.Is(err, errConflict) {
		return err
	}
	err = s.putObject(ctx, name, metadata, content, func(sum []byte) error {
		if got := hex.EncodeToString(sum); checksum != nil && got != *checksum {
			return fmt.Errorf("its SHA-256 checksum is %s, and should be %s", got, *checksum)
		}
		// Replacing the object with the same content would disrupt its readers.
		if _, err := s.findObject(ctx, name); err == nil {
			return errAlreadyStored
		}
		return nil
	})
	return ignore(err, errAlreadyStored)
}

var errAlreadyStored = errors.New("another writer has stored the same")
