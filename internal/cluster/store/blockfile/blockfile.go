// Package blockfile parses the files in which a NATS server keeps a stream. The server exports no reader for them.
//
// A block file is a series of records, with little-endian numbers and these sizes in bytes:
//
//	length (4) sequence (8) time (8) subject length (2) subject [header length (4) header] data checksum (8)
package blockfile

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

const (
	subjectOffset = 22
	checksumBytes = 8
	// hasHeaderBit is set in the length of a record that has a header.
	hasHeaderBit = 1 << 31
	// deletedBits are set in the sequence number of a tombstone.
	deletedBits = 1<<63 | 1<<62
	// maxSequence is above any real one. Checking it saves most checksums when searching damaged bytes for a record.
	maxSequence = 1 << 48
)

var headerEnd = []byte("\r\n\r\n")

// Record is one message or tombstone. Its slices point into the block that it was read from.
type Record struct {
	Raw, Subject, Header, Data []byte
	Sequence                   uint64
	Deleted                    bool
}

// PreviousSequence returns the sequence number that the writer expected the subject's last message to have, or 0.
func (r Record) PreviousSequence() uint64 {
	_, rest, _ := bytes.Cut(r.Header, []byte(jetstream.ExpectedLastSubjSeqHeader+": "))
	number, _, _ := bytes.Cut(rest, []byte("\r"))
	sequence, _ := strconv.ParseUint(string(number), 10, 64)
	return sequence
}

// Codec reads and checksums files. The checksums are keyed, so each block and each stream needs its own Codec.
type Codec struct{ hash hash.Hash64 }

// ForBlock returns the codec for a stream's block with the given number.
func ForBlock(stream string, block int) Codec { return ForStream(stream + "-" + strconv.Itoa(block)) }

// ForStream returns the codec for a stream's meta.inf and index.db.
func ForStream(stream string) Codec {
	key := sha256.Sum256([]byte(stream))
	h, _ := highwayhash.New64(key[:]) // the key has the right length
	return Codec{h}
}

func (c Codec) checksum(parts ...[]byte) []byte {
	c.hash.Reset()
	for _, part := range parts {
		c.hash.Write(part)
	}
	return c.hash.Sum(nil)
}

// MetaChecksum returns the content of meta.sum for the content of meta.inf.
func (c Codec) MetaChecksum(meta []byte) []byte { return hex.AppendEncode(nil, c.checksum(meta)) }

// ReadBlock visits every intact record, including those after damage, where the server would stop.
// It returns how many bytes belong to no record, and whether all of those are at the end of the block.
func (c Codec) ReadBlock(block []byte, visit func(Record)) (unreadable int, atEnd bool) {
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
		block = block[len(r.Raw):]
	}
	return unreadable, atEnd
}

// IsTruncated reports whether data is the start of a record that should be longer.
func IsTruncated(data []byte) bool {
	return len(data) < subjectOffset || int(binary.LittleEndian.Uint32(data)&^hasHeaderBit) > len(data)
}

func (c Codec) readRecord(block []byte) (r Record, intact bool) {
	if len(block) < subjectOffset+checksumBytes {
		return r, false
	}
	length, sequence := binary.LittleEndian.Uint32(block), binary.LittleEndian.Uint64(block[4:])
	size, subjectEnd := int(length&^hasHeaderBit), subjectOffset+int(binary.LittleEndian.Uint16(block[20:]))
	r.Sequence, r.Deleted = sequence&^deletedBits, sequence&deletedBits != 0
	if size > len(block) || size < subjectEnd+checksumBytes || r.Sequence > maxSequence {
		return r, false
	}
	r.Raw, r.Subject, r.Data = block[:size], block[subjectOffset:subjectEnd], block[subjectEnd:size-checksumBytes]
	if length&hasHeaderBit != 0 {
		if len(r.Data) < 4 {
			return r, false
		}
		// The checksum does not cover the header's length, so it is verified here.
		headerLength, body := int(binary.LittleEndian.Uint32(r.Data)), r.Data[4:]
		if headerLength != bytes.Index(body, headerEnd)+len(headerEnd) || headerLength > len(body) {
			return r, false
		}
		r.Header, r.Data = body[:headerLength], body[headerLength:]
	}
	return r, bytes.Equal(c.recordChecksum(r), r.Raw[size-checksumBytes:])
}

func (c Codec) recordChecksum(r Record) []byte {
	return c.checksum(r.Raw[4:20], r.Subject, r.Header, r.Data)
}

// UpdateChecksum corrects a record's checksum in place, after its data was modified.
func (c Codec) UpdateChecksum(r Record) { copy(r.Raw[len(r.Raw)-checksumBytes:], c.recordChecksum(r)) }

// ReadIndex returns the last sequence number recorded in a stream's index.db. The file starts with two bytes of
// version and five varints (count, size, first sequence, its time, last sequence), and ends with a checksum.
func (c Codec) ReadIndex(index []byte) (last uint64, intact bool) {
	end := len(index) - checksumBytes
	if end < 2 || !bytes.Equal(c.checksum(index[:end]), index[end:]) {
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
