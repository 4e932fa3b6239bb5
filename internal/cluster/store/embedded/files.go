package embedded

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

	"github.com/simload/simload/internal/cluster/store/blockfile"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/cluster/store/streams"
)

// Where the NATS server keeps its files. streamsDir is relative to the data folder, the rest to a stream's folder.
const (
	streamsDir  = datadir.StoreDir + "/jetstream/$G/streams"
	metaFile    = "meta.inf"
	metaSumFile = "meta.sum"
	blocksDir   = "msgs"
	indexFile   = blocksDir + "/index.db"
	blockSuffix = ".blk"
)

// maxAlwaysScanned is the size in bytes up to which a stream is scanned even if its files look unmodified.
const maxAlwaysScanned = 32 << 20

// streamFiles is the content of one stream's files, as read without a server.
type streamFiles struct {
	streams.Definition
	dir string

	missing, badMeta, badIndex bool
	// lastIndexed is the last sequence number in the index file, or 0.
	lastIndexed uint64
	blocks      []*blockFile // the files of messages, oldest first

	// scanSkipped is set if the blocks were not scanned. The fields below are then empty.
	scanSkipped bool
	subjects    map[string]*subjectRecords
	// first is the lowest sequence number of a message, and last the highest of a message or tombstone.
	first, last uint64
}

type blockFile struct {
	name            string // relative to the stream's folder
	number          int
	stat            blockStat
	unreadableBytes int // bytes that are in no intact record
	// damageAtEnd means that no record follows the unreadable bytes, and truncated that they start a longer record.
	damageAtEnd, truncated bool
}

// subjectRecords summarizes the messages on one subject.
type subjectRecords struct {
	count int
	last  uint64
	// beforeHole is the sequence number before the last range of missing messages. It is only set in history streams.
	beforeHole uint64
	object     *jetstream.ObjectInfo // set if the last message is an object's metadata
}

func newStreamFiles(f datadir.Folder, definition streams.Definition) *streamFiles {
	dir := filepath.Join(f.Path(streamsDir), definition.Config.Name)
	return &streamFiles{Definition: definition, dir: dir, subjects: map[string]*subjectRecords{}}
}

func (sf *streamFiles) path(name string) string { return filepath.Join(sf.dir, name) }

func (sf *streamFiles) codec(b *blockFile) blockfile.Codec {
	return blockfile.ForBlock(sf.Config.Name, b.number)
}

// scan reads the files. atShutdown describes the blocks at the last clean shutdown, and may be nil.
func (sf *streamFiles) scan(atShutdown blockStats) error {
	if _, err := os.Stat(sf.dir); errors.Is(err, fs.ErrNotExist) {
		sf.missing = true
		return nil
	}
	meta, metaErr := datadir.ReadIfPresent(sf.path(metaFile))
	sum, sumErr := datadir.ReadIfPresent(sf.path(metaSumFile))
	index, indexErr := datadir.ReadIfPresent(sf.path(indexFile))
	if err := cmp.Or(metaErr, sumErr, indexErr, sf.listBlocks()); err != nil {
		return err
	}
	codec := blockfile.ForStream(sf.Config.Name)
	sf.badMeta = !bytes.Equal(codec.MetaChecksum(meta), sum)
	if index != nil {
		last, intact := codec.ReadIndex(index)
		sf.lastIndexed, sf.badIndex = last, !intact
	}
	sf.scanSkipped = sf.size() > maxAlwaysScanned && maps.Equal(sf.stats(), atShutdown)
	if sf.scanSkipped {
		return nil
	}
	for _, b := range sf.blocks {
		data, err := os.ReadFile(sf.path(b.name))
		if err != nil {
			return err
		}
		b.unreadableBytes, b.damageAtEnd = sf.codec(b).ReadBlock(data, sf.addRecord)
		b.truncated = b.damageAtEnd && blockfile.IsTruncated(data[len(data)-b.unreadableBytes:])
	}
	return nil
}

func (sf *streamFiles) listBlocks() error {
	entries, err := os.ReadDir(sf.path(blocksDir))
	if datadir.IgnoreNotExist(err) != nil {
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
		stat := blockStat{Size: info.Size(), Modified: info.ModTime().UnixNano()}
		sf.blocks = append(sf.blocks, &blockFile{name: blocksDir + "/" + entry.Name(), number: number, stat: stat})
	}
	slices.SortFunc(sf.blocks, func(a, b *blockFile) int { return a.number - b.number })
	return nil
}

func (sf *streamFiles) size() (total int64) {
	for _, b := range sf.blocks {
		total += b.stat.Size
	}
	return total
}

func (sf *streamFiles) addRecord(r blockfile.Record) {
	sf.last = max(sf.last, r.Sequence)
	if r.Deleted {
		return
	}
	sf.first = cmp.Or(sf.first, r.Sequence)
	records := sf.subjects[string(r.Subject)]
	if records == nil {
		records = new(subjectRecords)
		sf.subjects[string(r.Subject)] = records
	}
	if sf.isHistory() && r.PreviousSequence() > records.last {
		records.beforeHole = records.last
	}
	records.count++
	records.last = max(records.last, r.Sequence)
	if bytes.HasPrefix(r.Subject, []byte(Layout.ObjectMetaPrefix)) {
		records.object = new(jetstream.ObjectInfo)
		_ = json.Unmarshal(r.Data, records.object) // reading the object reports the error
	}
}

// isHistory reports whether this is a stream of metrics, from which the server drops the oldest messages by itself.
func (sf *streamFiles) isHistory() bool { return sf.Config.MaxBytes > 0 }

// isExpired reports whether the server has dropped a message to keep a history stream within its age or size.
func (sf *streamFiles) isExpired(sequence uint64) bool {
	return sf.isHistory() && sequence <= sf.last && (sf.first == 0 || sequence < sf.first)
}

// hasWrite reports whether a write, or a later one to its subject, is readable. An object needs all of its chunks.
func (sf *streamFiles) hasWrite(subject string, sequence uint64) bool {
	records := sf.subjects[subject]
	if records == nil || records.last < sequence {
		return false
	}
	if o := records.object; o != nil && o.Chunks > 0 {
		chunks := sf.subjects[Layout.ObjectChunkPrefix+o.NUID]
		return chunks != nil && chunks.count >= int(o.Chunks)
	}
	return true
}

// removeIndex makes the server rebuild the index from the blocks.
func (sf *streamFiles) removeIndex() error {
	return datadir.IgnoreNotExist(os.Remove(sf.path(indexFile)))
}

// blockStats describes a stream's block files, by name.
type blockStats map[string]blockStat

type blockStat struct {
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
}

func (sf *streamFiles) stats() blockStats {
	stats := blockStats{}
	for _, b := range sf.blocks {
		stats[b.name] = b.stat
	}
	return stats
}

// readShutdownRecord returns each stream's blocks as of the last shutdown, or nil after a crash or if it is damaged.
func readShutdownRecord(f datadir.Folder) (byStream map[string]blockStats) {
	data, _ := os.ReadFile(f.Path(datadir.ShutdownFile)) // no data is invalid JSON
	if err := json.Unmarshal(data, &byStream); err != nil {
		return nil
	}
	return byStream
}

// writeShutdownRecord runs after the server has stopped. A failure is harmless: the next start assumes a crash.
func writeShutdownRecord(f datadir.Folder) {
	byStream := map[string]blockStats{}
	for _, definition := range Layout.All() {
		files := newStreamFiles(f, definition)
		if err := files.listBlocks(); err != nil {
			return
		}
		byStream[definition.Config.Name] = files.stats()
	}
	if data, err := json.Marshal(byStream); err == nil {
		_ = os.WriteFile(f.Path(datadir.ShutdownFile), data, 0o600)
	}
}
