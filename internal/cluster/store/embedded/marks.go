package embedded

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/simload/simload/internal/cluster/store/datadir"
)

// maxStaleMarks is how many superseded lines the marks file may have before it is compacted.
const maxStaleMarks = 4096

// marks holds each subject's high-water mark: the sequence number of its last acknowledged write. The server
// syncs a write before it acknowledges it, so a store that is behind its marks is damaged; no crash can cause that.
// The marks may be behind the store, and so are not synced.
//
// The file has a line for each write, with a checksum, the sequence number and the subject.
type marks map[string]uint64

// holesKey is the key in the marks for the holes (missing messages) of a history stream, which holds metrics. Holes up
// to its sequence number are expected: the messages were dropped on purpose, or their loss was already reported.
func holesKey(prefix string) string { return "holes:" + prefix }

func (m marks) raise(subject string, sequence uint64) { m[subject] = max(m[subject], sequence) }

func formatMark(subject string, sequence uint64) []byte {
	text := fmt.Appendf(nil, "%d %s", sequence, subject)
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(text), text)
}

type lineCounts struct{ total, intact int }

func readMarks(f datadir.Folder) (m marks, lines lineCounts, err error) {
	data, err := datadir.ReadIfPresent(f.Path(datadir.MarksFile))
	m = marks{}
	for line := range bytes.Lines(data) {
		lines.total++
		fields := strings.Fields(string(line))
		if len(fields) != 3 { // a damaged line
			continue
		}
		sequence, err := strconv.ParseUint(fields[1], 10, 64)
		if subject := fields[2]; err == nil && bytes.Equal(formatMark(subject, sequence), line) {
			m.raise(subject, sequence)
			lines.intact++
		}
	}
	return m, lines, err
}

func writeMarks(f datadir.Folder, m marks) error {
	var data []byte
	for subject, sequence := range m {
		data = append(data, formatMark(subject, sequence)...)
	}
	return datadir.WriteAtomic(f.Path(datadir.MarksFile), data)
}

// MarkLog records acknowledged writes in a data folder, so that Inspect can find the writes that the server has lost.
// Every process connected to the embedded store has a MarkLog. For a shared store it is nil, and records nothing.
type MarkLog struct {
	folder       datadir.Folder
	isSameFolder func() bool

	mu         sync.Mutex
	linesAdded int
}

// OpenMarkLog returns the log of a folder whose server is running.
func OpenMarkLog(f datadir.Folder) (*MarkLog, error) {
	isSame, err := f.TrackIdentity()
	return &MarkLog{folder: f, isSameFolder: isSame}, err
}

// IsSameFolder reports whether the folder is still the one that the log was opened in.
func (l *MarkLog) IsSameFolder() bool { return l != nil && l.isSameFolder() }

// Add records a write. It ignores failures, since the write itself succeeded and marks may be behind. It opens the
// file each time, as another process may have replaced it. Under an agent of an earlier release there is no file.
func (l *MarkLog) Add(subject string, sequence uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.IsSameFolder() {
		return
	}
	file, err := os.OpenFile(l.folder.Path(datadir.MarksFile), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return
	}
	_, _ = file.Write(formatMark(subject, sequence))
	file.Close()
	l.linesAdded++
	if l.linesAdded >= maxStaleMarks {
		l.linesAdded = 0
		_ = l.rewriteLocked(func(marks) bool { return true })
	}
}

// Forget drops the marks of the subjects that begin with prefix, up to and including a sequence number.
// Call it before deleting messages, or the deletion counts as damage.
func (l *MarkLog) Forget(prefix string, through uint64) error {
	return l.rewrite(func(m marks) bool {
		before := len(m)
		maps.DeleteFunc(m, func(subject string, sequence uint64) bool {
			return strings.HasPrefix(subject, prefix) && sequence <= through
		})
		return len(m) < before
	})
}

// AllowHoles must be called before the older part of a subject is dropped from a history stream.
// The server may remove some of those records from its files long before the others.
func (l *MarkLog) AllowHoles(prefix string, through uint64) error {
	return l.rewrite(func(m marks) bool {
		m.raise(holesKey(prefix), through)
		return true
	})
}

// rewrite applies edit to the marks, and replaces the file if edit returns true.
func (l *MarkLog) rewrite(edit func(marks) bool) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rewriteLocked(edit)
}

func (l *MarkLog) rewriteLocked(edit func(marks) bool) error {
	if !l.IsSameFolder() {
		return nil
	}
	m, _, err := readMarks(l.folder)
	if err != nil {
		return err
	}
	changed := edit(m)
	if !changed {
		return nil
	}
	return writeMarks(l.folder, m)
}
