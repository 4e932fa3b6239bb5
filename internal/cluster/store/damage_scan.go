package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// Where the server keeps a stream's files. The first is inside storeFolder, and the others in a stream's own folder.
const (
	streamsFolder = "jetstream/$G/streams"
	metaFile      = "meta.inf"
	metaSumFile   = "meta.sum"
	blocksFolder  = "msgs"
	indexFile     = blocksFolder + "/index.db"
	blockSuffix   = ".blk"
)

// alwaysRead is the size up to which a stream is read although its files look untouched.
const alwaysRead = 32 << 20

// streamFiles is what the files of one stream of the embedded store hold, as read without a server.
type streamFiles struct {
	config jetstream.StreamConfig
	// prefix begins the stream's subjects.
	prefix string
	dir    string
	sums   checksummer

	missing, badMeta, badIndex bool
	// indexed is the last sequence number that the index knows of, or 0.
	indexed uint64
	// blocks are oldest first.
	blocks []*blockFile

	// unread is set if the blocks were taken on trust, so that the fields below are empty.
	unread   bool
	subjects map[string]*subjectRecords
	// first is the lowest sequence number of a message, and last the highest of any record.
	first, last uint64
}

type blockFile struct {
	// name is relative to the stream's folder.
	name   string
	number int
	stamp  blockStamp
	// unreadable counts the bytes that are in no intact record, and atEnd tells that no record follows them.
	unreadable int
	atEnd      bool
	// cutShort tells that they are the start of one record.
	cutShort bool
}

type subjectRecords struct {
	count int
	last  uint64
	// beforeHole is, in the history, the last record whose successor is missing although a later one is there.
	beforeHole uint64
	// object is set if the last record describes one.
	object *jetstream.ObjectInfo
}

func (f Folder) streamFiles(st *stream, config jetstream.StreamConfig) *streamFiles {
	return &streamFiles{
		config: config, prefix: st.prefix, sums: newChecksummer(config.Name), subjects: map[string]*subjectRecords{},
		dir: filepath.Join(f.path(storeFolder), streamsFolder, config.Name),
	}
}

func (sf *streamFiles) path(name string) string { return filepath.Join(sf.dir, name) }

// read fills in what the files hold. closed is how its blocks were when the store was closed, or nil.
func (sf *streamFiles) read(closed map[string]blockStamp) error {
	if _, err := os.Stat(sf.dir); errors.Is(err, fs.ErrNotExist) {
		sf.missing = true
		return nil
	}
	meta, noMeta := readIfPresent(sf.path(metaFile))
	sum, noSum := readIfPresent(sf.path(metaSumFile))
	index, noIndex := readIfPresent(sf.path(indexFile))
	if err := cmp.Or(noMeta, noSum, noIndex, sf.list()); err != nil {
		return err
	}
	sf.badMeta = !bytes.Equal(sf.sums.metaSum(meta), sum)
	if index != nil {
		last, intact := sf.sums.readIndex(index)
		sf.indexed, sf.badIndex = last, !intact
	}
	sf.unread = sf.size() > alwaysRead && maps.Equal(sf.stamps(), closed)
	if sf.unread {
		return nil
	}
	for _, b := range sf.blocks {
		data, err := os.ReadFile(sf.path(b.name))
		if err != nil {
			return err
		}
		b.unreadable, b.atEnd = blockChecksummer(sf.config.Name, b.number).readBlock(data, sf.count)
		b.cutShort = b.atEnd && cutShort(data[len(data)-b.unreadable:])
	}
	return nil
}

// readIfPresent returns nil for a missing file.
func readIfPresent(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// list finds the blocks.
func (sf *streamFiles) list() error {
	entries, err := os.ReadDir(sf.path(blocksFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		digits, isBlock := strings.CutSuffix(entry.Name(), blockSuffix)
		number, err := strconv.Atoi(digits)
		if !isBlock || err != nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		stamp := blockStamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
		sf.blocks = append(sf.blocks, &blockFile{name: blocksFolder + "/" + entry.Name(), number: number, stamp: stamp})
	}
	slices.SortFunc(sf.blocks, func(a, b *blockFile) int { return a.number - b.number })
	return nil
}

func (sf *streamFiles) size() (total int64) {
	for _, b := range sf.blocks {
		total += b.stamp.Size
	}
	return total
}

func (sf *streamFiles) stamps() map[string]blockStamp {
	stamps := map[string]blockStamp{}
	for _, b := range sf.blocks {
		stamps[b.name] = b.stamp
	}
	return stamps
}

func (sf *streamFiles) count(r blockRecord) {
	sf.last = max(sf.last, r.sequence)
	if r.deleted {
		return
	}
	sf.first = cmp.Or(sf.first, r.sequence)
	records := sf.subjects[string(r.subject)]
	if records == nil {
		records = new(subjectRecords)
		sf.subjects[string(r.subject)] = records
	}
	if sf.isHistory() && r.follows() > records.last {
		records.beforeHole = records.last
	}
	records.count++
	records.last = max(records.last, r.sequence)
	if bytes.HasPrefix(r.subject, []byte("$O.")) && bytes.HasPrefix(r.subject, []byte(sf.prefix+"M.")) {
		records.object = new(jetstream.ObjectInfo)
		_ = json.Unmarshal(r.data, records.object) // reading the object reports it
	}
}

// isHistory tells the streams from which the server drops the oldest messages by itself.
func (sf *streamFiles) isHistory() bool { return sf.config.MaxBytes > 0 }

// expired reports whether the server has dropped a message for the history's age or size.
func (sf *streamFiles) expired(sequence uint64) bool {
	return sf.isHistory() && sequence <= sf.last && (sf.first == 0 || sequence < sf.first)
}

// holds reports whether a write, or a later one to its subject, can be read.
func (sf *streamFiles) holds(subject string, sequence uint64) bool {
	records := sf.subjects[subject]
	if records == nil || records.last < sequence {
		return false
	}
	if o := records.object; o != nil && o.Chunks > 0 {
		chunks := sf.subjects[sf.prefix+"C."+o.NUID]
		return chunks != nil && chunks.count >= int(o.Chunks)
	}
	return true
}
