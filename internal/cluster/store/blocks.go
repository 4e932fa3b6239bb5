package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"strconv"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats.go/jetstream"
)

// The NATS server keeps a stream's messages in block files, and exports no reader for them. A block is
// a series of records, with little-endian numbers:
//
//	length (4) sequence (8) time (8) subject length (2) subject [header length (4) header] data checksum (8)
const (
	recordStart   = 22
	checksumBytes = 8
	// hasHeaderBit is in the length.
	hasHeaderBit = 1 << 31
	// deletedBits are in the sequence of a record that stands for a deleted message.
	deletedBits = 1<<63 | 1<<62
	// maxSequence is past any real one. It spares most checksums in the search for a record among damaged bytes.
	maxSequence = 1 << 48
)

var headerEnd = []byte("\r\n\r\n")

// blockRecord points into the block that it was read from.
type blockRecord struct {
	raw, subject, header, data []byte
	sequence                   uint64
	deleted                    bool
}

// follows returns the sequence number that the record's writer expected its subject to end with, or 0.
func (r blockRecord) follows() uint64 {
	_, rest, _ := bytes.Cut(r.header, []byte(jetstream.ExpectedLastSubjSeqHeader+": "))
	number, _, _ := bytes.Cut(rest, []byte("\r"))
	sequence, _ := strconv.ParseUint(string(number), 10, 64)
	return sequence
}

// checksummer computes the checksums of one block, or of a stream's other files.
type checksummer struct{ hash hash.Hash64 }

func blockChecksummer(stream string, block int) checksummer {
	return newChecksummer(stream + "-" + strconv.Itoa(block))
}

func newChecksummer(stream string) checksummer {
	key := sha256.Sum256([]byte(stream))
	h, _ := highwayhash.New64(key[:]) // the key has the right length
	return checksummer{h}
}

func (c checksummer) sum(parts ...[]byte) []byte {
	c.hash.Reset()
	for _, part := range parts {
		c.hash.Write(part)
	}
	return c.hash.Sum(nil)
}

// metaSum is what meta.sum holds for a meta.inf.
func (c checksummer) metaSum(meta []byte) []byte { return hex.AppendEncode(nil, c.sum(meta)) }

// readBlock visits every intact record, also those after damage, where the server would stop.
// It returns how many bytes belong to no record, and whether all of those are at the end.
func (c checksummer) readBlock(block []byte, visit func(blockRecord)) (unreadable int, atEnd bool) {
	atEnd = true
	for len(block) > 0 {
		r, intact := c.readRecord(block)
		if !intact {
			unreadable++
			block = block[1:]
			continue
		}
		atEnd = unreadable == 0
		visit(r)
		block = block[len(r.raw):]
	}
	return unreadable, atEnd
}

// cutShort reports whether bytes are the start of a record that would be longer.
func cutShort(rest []byte) bool {
	return len(rest) < recordStart || int(binary.LittleEndian.Uint32(rest)&^hasHeaderBit) > len(rest)
}

func (c checksummer) readRecord(block []byte) (r blockRecord, intact bool) {
	if len(block) < recordStart+checksumBytes {
		return r, false
	}
	length, sequence := binary.LittleEndian.Uint32(block), binary.LittleEndian.Uint64(block[4:])
	size, subjectEnd := int(length&^hasHeaderBit), recordStart+int(binary.LittleEndian.Uint16(block[20:]))
	r.sequence, r.deleted = sequence&^deletedBits, sequence&deletedBits != 0
	if size > len(block) || size < subjectEnd+checksumBytes || r.sequence > maxSequence {
		return r, false
	}
	r.raw, r.subject = block[:size], block[recordStart:subjectEnd]
	body := block[subjectEnd : size-checksumBytes]
	r.data = body
	if length&hasHeaderBit != 0 {
		if len(body) < 4 {
			return r, false
		}
		// The checksum leaves the header's length out.
		headerLength := int(binary.LittleEndian.Uint32(body))
		body = body[4:]
		if headerLength != bytes.Index(body, headerEnd)+len(headerEnd) || headerLength > len(body) {
			return r, false
		}
		r.header, r.data = body[:headerLength], body[headerLength:]
	}
	return r, bytes.Equal(c.sum(block[4:20], r.subject, body), r.raw[size-checksumBytes:])
}

// blank fills a record's data with zeros in its block, and corrects its checksum.
func (c checksummer) blank(r blockRecord) {
	clear(r.data)
	copy(r.raw[len(r.raw)-checksumBytes:], c.sum(r.raw[4:20], r.subject, r.header, r.data))
}

// readIndex returns the last sequence number that a stream's index.db knows of. The file has two bytes
// of version; as varints the count, the size, the first sequence, its time and the last sequence; more; and a checksum.
func (c checksummer) readIndex(index []byte) (last uint64, intact bool) {
	end := len(index) - checksumBytes
	if end < 2 || !bytes.Equal(c.sum(index[:end]), index[end:]) {
		return 0, false
	}
	fields := bytes.NewReader(index[2:end])
	for range 5 {
		var err error
		if last, err = binary.ReadUvarint(fields); err != nil {
			return 0, false
		}
	}
	return last, true
}
