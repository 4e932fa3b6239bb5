package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	marksFile = "marks"
	// spareMarks is how many outdated lines the file may have before it is written afresh.
	spareMarks = 4096
)

// marks holds, by subject, the sequence number of the last write that the embedded store acknowledged.
// The server syncs a write before it acknowledges it, so no crash leaves a store behind its marks: only
// damage does. The marks may be behind the store, and so need no sync of their own.
//
// The file has a line for each write, with a checksum, the sequence number and the subject.
type marks map[string]uint64

// holesKey stands in the marks for a stream of the history. Up to its sequence number, a
// hole among a subject's records is no news: they were dropped on purpose, or it was reported.
func holesKey(prefix string) string { return "holes:" + prefix }

func markLine(subject string, sequence uint64) []byte {
	text := fmt.Appendf(nil, "%d %s", sequence, subject)
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(text), text)
}

// markLines counts the lines of the file.
type markLines struct{ all, intact int }

// readMarks skips the lines that are damaged.
func (f Folder) readMarks() (m marks, lines markLines, err error) {
	data, err := os.ReadFile(f.path(marksFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, lines, err
	}
	m = marks{}
	for line := range bytes.Lines(data) {
		lines.all++
		fields := strings.Fields(string(line))
		if len(fields) != 3 {
			continue
		}
		sequence, err := strconv.ParseUint(fields[1], 10, 64)
		if subject := fields[2]; err == nil && bytes.Equal(markLine(subject, sequence), line) {
			m[subject] = max(m[subject], sequence)
			lines.intact++
		}
	}
	return m, lines, nil
}

func (f Folder) writeMarks(m marks) error {
	var data []byte
	for subject, sequence := range m {
		data = append(data, markLine(subject, sequence)...)
	}
	return writeSynced(f.path(marksFile), data)
}

// writeSynced replaces a file whole or not at all, in a way that outlasts a power cut.
func writeSynced(path string, data []byte) error {
	temporary := path + ".tmp"
	file, err := os.OpenFile(temporary, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary) }() // it is gone unless something failed
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // not every system can sync a folder
		dir.Close()
	}
	return nil
}

// markLog adds to a folder's marks. The holder of the store and the commands that are connected to it each
// have one. A nil markLog, which a shared store has, does nothing.
type markLog struct {
	folder Folder
	// lock identifies the folder. One that was deleted may hold another store by now.
	lock fs.FileInfo

	mu    sync.Mutex
	added int
}

func (f Folder) openMarkLog() (*markLog, error) {
	lock, err := os.Stat(f.path(lockFile))
	return &markLog{folder: f, lock: lock}, err
}

// sameFolder reports whether the folder is still the one that the store was opened in.
func (l *markLog) sameFolder() bool {
	if l == nil {
		return false
	}
	lock, err := os.Stat(l.folder.path(lockFile))
	return err == nil && os.SameFile(lock, l.lock)
}

// add reports no failure, since a mark may be behind and the write itself was made. It opens the file each
// time, as another process may have replaced it. Under an agent of an earlier release there is none.
func (l *markLog) add(subject string, sequence uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sameFolder() {
		return
	}
	file, err := os.OpenFile(l.folder.path(marksFile), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return
	}
	_, _ = file.Write(markLine(subject, sequence))
	file.Close()
	l.added++
	if l.added >= spareMarks {
		l.added = 0
		_ = l.rewrite(func(marks) bool { return true })
	}
}

// forget must come before messages are removed on purpose. It drops the marks
// of the subjects that begin with prefix, up to and including a sequence number.
func (l *markLog) forget(prefix string, through uint64) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rewrite(func(m marks) bool {
		before := len(m)
		maps.DeleteFunc(m, func(subject string, sequence uint64) bool {
			return strings.HasPrefix(subject, prefix) && sequence <= through
		})
		return len(m) < before
	})
}

// allowHoles must come before part of a subject is dropped from the history. The server
// may remove some of those records from its files long before the others.
func (l *markLog) allowHoles(prefix string, through uint64) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rewrite(func(m marks) bool {
		m[holesKey(prefix)] = max(m[holesKey(prefix)], through)
		return true
	})
}

// rewrite writes the file afresh, if edit reports that it should.
func (l *markLog) rewrite(edit func(marks) bool) error {
	if !l.sameFolder() {
		return nil
	}
	m, _, err := l.folder.readMarks()
	if err != nil {
		return err
	}
	if wanted := edit(m); !wanted {
		return nil
	}
	return l.folder.writeMarks(m)
}

// markingJetStream marks each write that must last, before its writer learns that it was made.
type markingJetStream struct {
	jetstream.JetStream
	store *Store
}

func (js markingJetStream) PublishMsg(
	ctx context.Context, m *nats.Msg, options ...jetstream.PublishOpt,
) (*jetstream.PubAck, error) {
	ack, err := js.JetStream.PublishMsg(ctx, m, options...)
	if err == nil && js.store.lasting(m.Subject) {
		js.store.marks.add(m.Subject, ack.Sequence)
	}
	return ack, err
}

// lasting is false for heartbeats and the like, whose loss is harmless, and for
// an object's chunks, which its description counts.
func (s *Store) lasting(subject string) bool {
	if key, isControl := strings.CutPrefix(subject, s.control.prefix); isControl {
		return key == workspaceKey || strings.HasPrefix(key, runKey) || strings.HasPrefix(key, poolKey)
	}
	return !strings.HasPrefix(subject, s.objects.prefix+"C.")
}
