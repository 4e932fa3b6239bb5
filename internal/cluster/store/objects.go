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

// chunkSize keeps what a consumer has under way small.
const chunkSize = 256 << 10

// object is what the object bucket says of one, and where it says so.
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

// putObject names the content only once all of it is stored, and only if approve, given its SHA-256, agrees.
func (s *Store) putObject(
	ctx context.Context, name string, metadata map[string]string, content io.Reader, approve func(sum []byte) error,
) error {
	meta := jetstream.ObjectMeta{Name: name, Metadata: metadata}
	o := &object{ObjectInfo: jetstream.ObjectInfo{ObjectMeta: meta, Bucket: s.layout.Name + "_objects", NUID: newID()}}
	sum, err := s.putChunks(ctx, o, content)
	for err == nil {
		var old *object
		if old, err = s.findObject(ctx, name); errors.Is(err, jetstream.ErrObjectNotFound) {
			old, err = new(object), nil
		}
		if err == nil {
			err = approve(sum)
		}
		if err == nil {
			if err := s.replaceObject(ctx, old, o); !errors.Is(err, errConflict) {
				return err
			}
		}
	}
	try, cancel := context.WithTimeout(ctx, quickTry)
	defer cancel()
	_ = s.objects.purge(try, s.chunkSubject(o), 0) // at worst they take up room
	return err
}

func (s *Store) putChunks(ctx context.Context, o *object, content io.Reader) (sum []byte, err error) {
	hash := sha256.New()
	for revision := uint64(0); ; o.Chunks++ {
		m := nats.NewMsg(s.chunkSubject(o))
		if m.Data, err = io.ReadAll(io.LimitReader(content, int64(min(chunkSize, s.maxDataBytes())))); err != nil || len(m.Data) == 0 {
			o.Digest = jetstream.GetObjectDigestValue(hash)
			return hash.Sum(nil), err
		}
		if err := s.objects.checkStreamSpace(ctx, capacityShare(o), len(m.Data)); err != nil {
			return nil, err
		}
		hash.Write(m.Data)
		o.Size += uint64(len(m.Data))
		if revision, _, err = s.objects.compareAndSwap(ctx, m, revision); err != nil {
			return nil, err
		}
	}
}

// capacityShare keeps what an apply brings from taking the room that running load needs for its totals.
func capacityShare(o *object) float64 {
	if strings.HasPrefix(o.Name, "totals/") {
		return streams.HardLimit
	}
	return streams.SoftLimit
}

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
	_ = s.objects.purge(ctx, s.chunkSubject(old), 0) // at worst they take up room
	return err
}

// eraseChunks has the server overwrite an object's content on its disk, which a purge does not do.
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

// copyObject fails at the end unless what it wrote is what was stored.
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

// readObject reads an object. Putting one removes its earlier content from under a
// reader, which then starts over.
func (s *Store) readObject(ctx context.Context, name string) ([]byte, error) {
	for read, failure := "", error(nil); ; {
		o, err := s.findObject(ctx, name)
		if err != nil {
			return nil, err
		}
		if failure != nil && o.NUID == read {
			return nil, failure
		}
		var data bytes.Buffer
		if failure = s.copyObject(ctx, &data, o); failure == nil {
			return data.Bytes(), nil
		}
		read = o.NUID
	}
}

// removeObject removes the very content that was listed, and leaves no marker.
func (s *Store) removeObject(ctx context.Context, o *object) error {
	if err := s.marks.Forget(s.metaSubject(o.Name), o.revision); err != nil {
		return err
	}
	if err := s.objects.purge(ctx, s.metaSubject(o.Name), o.revision+1); err != nil {
		return err
	}
	if present, err := s.findObject(ctx, o.Name); !errors.Is(err, jetstream.ErrObjectNotFound) && (err != nil || present.NUID == o.NUID) {
		return err // it was renewed
	}
	return s.objects.purge(ctx, s.chunkSubject(o), 0)
}

// putIfAbsent reads the content only if the store lacks the object, and otherwise keeps that from
// expiring. Unless checksum is nil, the content must have that SHA-256.
func (s *Store) putIfAbsent(ctx context.Context, name string, metadata map[string]string, content io.Reader, checksum *string) error {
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
		// Replacing the same content would take it from under those who are reading it.
		if _, err := s.findObject(ctx, name); err == nil {
			return errAlreadyStored
		}
		return nil
	})
	if errors.Is(err, errAlreadyStored) {
		return nil
	}
	return err
}

var errAlreadyStored = errors.New("another writer has stored the same")
