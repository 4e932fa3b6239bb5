// Package wire carries calls to a provider, and replies back. It encodes and decodes Batch and Replies messages without
// reflection or an allocation per call, combines queued calls or replies into few messages, and sends those over a
// worker's own pipes or the gRPC stream. It also checks the field names that a provider may not use.
//
// simload and package sdk use it. It is not part of the public API.
package wire

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/plugins/proto"
)

// Each Append function extends an encoded message, which works because protobuf merges concatenated messages.
// Throughout this file, the literal numbers are the field numbers of plugins/proto/provider.proto.

// AppendCall adds a call to a Batch.
func AppendCall(dst []byte, c *call.Call) []byte {
	dst, m := openMessage(dst, 1, len(c.Args))
	dst = appendVarint(dst, 1, c.ID)
	dst = appendVarint(dst, 2, uint64(c.Template))
	dst = appendVarint(dst, 3, c.Client)
	dst = appendString(dst, 4, UnsafeString(c.Args))
	dst = appendVarint(dst, 5, uint64(c.Timeout))
	dst = appendVarint(dst, 6, protowire.EncodeBool(c.Trace))
	if c.Span != (call.SpanContext{}) {
		dst = appendSpan(dst, &c.Span)
	}
	return m.close(dst)
}

// encodedSpan is a SpanContext with placeholders for its ids, without its last field. Every call of a traced run
// has one, so it is written and read in place.
const (
	encodedSpan         = "\x0a\x10" + "0123456789abcdef" + "\x12\x08" + "01234567"
	encodedSampled      = "\x18\x01"
	traceIDAt, spanIDAt = 2, 20
)

func appendSpan(dst []byte, s *call.SpanContext) []byte {
	dst, m := openMessage(dst, 7, 0)
	at := len(dst)
	dst = append(dst, encodedSpan...)
	*(*[16]byte)(dst[at+traceIDAt:]), *(*[8]byte)(dst[at+spanIDAt:]) = s.TraceID, s.SpanID
	if s.Sampled {
		dst = append(dst, encodedSampled...)
	}
	return m.close(dst)
}

// AppendCleanup adds b's cancellations, ended clients and unused templates to a Batch.
func AppendCleanup(dst []byte, b *call.Batch) []byte {
	dst = appendList(dst, 2, b.Cancel)
	dst = appendList(dst, 3, b.EndedClients)
	return appendList(dst, 4, b.ForgetTemplates)
}

// AppendStartBy sets a Batch's start_by_unix_ms: the send deadline, after which its calls must not begin.
func AppendStartBy(dst []byte, unixMilli int64) []byte {
	return appendVarint(dst, 5, uint64(unixMilli))
}

// AppendReply adds a reply to a Replies message.
func AppendReply(dst []byte, r *call.Reply) []byte {
	dst, m := openMessage(dst, 1, len(r.Result)+len(r.Details))
	dst = appendVarint(dst, 1, r.ID)
	dst = appendVarint(dst, 2, uint64(r.Status))
	dst = appendString(dst, 3, r.Result)
	dst = appendVarint(dst, 4, uint64(r.ServiceTime))
	dst = appendVarint(dst, 5, uint64(r.Queued))
	dst = appendList(dst, 6, r.Timings)
	dst = appendString(dst, 7, r.ErrorKind)
	dst = appendString(dst, 8, r.Error)
	dst = appendString(dst, 9, r.Trace)
	for _, s := range r.Secrets {
		dst = appendSecret(dst, s)
	}
	dst = appendList(dst, 11, r.Counters)
	dst = appendString(dst, 12, string(r.Details))
	return m.close(dst)
}

func appendSecret(dst []byte, s call.Secret) []byte {
	dst, m := openMessage(dst, 10, 0)
	dst = appendString(dst, 1, s.Name)
	dst = appendString(dst, 2, s.Value)
	return m.close(dst)
}

// ParseBatch decodes the Batch in msg into b. The arguments of b's calls share msg's memory.
func ParseBatch(msg []byte, b *call.Batch) (startByUnixMilli int64, err error) {
	b.Reset()
	f := fieldReader{rest: msg, err: &err}
	for f.next() {
		switch f.tag {
		case wireBytes | 1:
			b.Calls = append(b.Calls, call.Call{})
			parseCall(&b.Calls[len(b.Calls)-1], f.bytes, &err)
		case wireBytes | 2, wireVarint | 2:
			b.Cancel = parseList(b.Cancel, &f)
		case wireBytes | 3, wireVarint | 3:
			b.EndedClients = parseList(b.EndedClients, &f)
		case wireBytes | 4, wireVarint | 4:
			b.ForgetTemplates = parseList(b.ForgetTemplates, &f)
		case wireVarint | 5:
			startByUnixMilli = int64(f.varint)
		}
	}
	return startByUnixMilli, err
}

func parseCall(c *call.Call, msg []byte, err *error) {
	f := fieldReader{rest: msg, err: err}
	for f.next() {
		switch f.tag {
		case wireVarint | 1:
			c.ID = f.varint
		case wireVarint | 2:
			c.Template = uint32(f.varint)
		case wireVarint | 3:
			c.Client = f.varint
		case wireBytes | 4:
			c.Args = f.bytes
		case wireVarint | 5:
			c.Timeout = time.Duration(f.varint)
		case wireVarint | 6:
			c.Trace = f.varint != 0
		case wireBytes | 7:
			parseSpan(&c.Span, f.bytes, err)
		}
	}
}

func parseSpan(s *call.SpanContext, msg []byte, err *error) {
	if len(msg) == len(encodedSpan) && string(msg[:traceIDAt]) == encodedSpan[:traceIDAt] &&
		string(msg[spanIDAt-2:spanIDAt]) == encodedSpan[spanIDAt-2:spanIDAt] {
		s.TraceID, s.SpanID = [16]byte(msg[traceIDAt:]), [8]byte(msg[spanIDAt:])
		return
	}
	f := fieldReader{rest: msg, err: err}
	for f.next() {
		switch f.tag {
		case wireBytes | 1:
			copy(s.TraceID[:], f.bytes)
		case wireBytes | 2:
			copy(s.SpanID[:], f.bytes)
		case wireVarint | 3:
			s.Sampled = f.varint != 0
		}
	}
}

// ParseReplies appends the replies in msg to dst. Their strings share msg's memory, so it must never change afterwards.
func ParseReplies(msg []byte, dst []call.Reply) ([]call.Reply, error) {
	var err error
	var lists listMemory
	f := fieldReader{rest: msg, err: &err}
	for f.next() {
		if f.tag == wireBytes|1 {
			dst = append(dst, call.Reply{})
			lists.replies = min(1+len(f.rest)/max(len(f.bytes), 1), maxRepliesPerAllocation)
			parseReply(&dst[len(dst)-1], f.bytes, &lists, &err)
		}
	}
	return dst, err
}

// maxRepliesPerAllocation bounds the memory that is wasted if one reply's lists are far longer than the others'.
const maxRepliesPerAllocation = 64

// listMemory is the unused memory for the lists of a message's replies, which share their allocations.
type listMemory struct {
	timings  []time.Duration
	counters []int64
	replies  int // an estimate of the replies that are still to be read
}

// parseSharedList is parseList for a reply. It takes a new list's memory from free, which it refills for that many
// replies if needed.
func parseSharedList[T integer](dst []T, f *fieldReader, free *[]T, replies int) []T {
	const maxSharedBytes = 256
	if dst != nil || f.tag&wireBytes == 0 || len(f.bytes) > maxSharedBytes {
		return parseList(dst, f)
	}
	count := countVarints(f.bytes)
	if len(*free) < count {
		*free = make([]T, count*replies)
	}
	dst, *free = (*free)[:0:count], (*free)[count:]
	return parsePacked(dst, f)
}

func parseReply(r *call.Reply, msg []byte, lists *listMemory, err *error) {
	f := fieldReader{rest: msg, err: err}
	for f.next() {
		switch f.tag {
		case wireVarint | 1:
			r.ID = f.varint
		case wireVarint | 2:
			r.Status = call.Status(min(f.varint, math.MaxUint8)) // truncating an unknown status could make it StatusOK
		case wireBytes | 3:
			r.Result = UnsafeString(f.bytes)
		case wireVarint | 4:
			r.ServiceTime = time.Duration(f.varint)
		case wireVarint | 5:
			r.Queued = time.Duration(f.varint)
		case wireBytes | 6, wireVarint | 6:
			r.Timings = parseSharedList(r.Timings, &f, &lists.timings, lists.replies)
		case wireBytes | 7:
			// Copied, because the engine keeps error kinds and texts, which would pin the whole message in memory.
			r.ErrorKind = string(f.bytes)
		case wireBytes | 8:
			r.Error = string(f.bytes)
		case wireBytes | 9:
			r.Trace = UnsafeString(f.bytes)
		case wireBytes | 10:
			r.Secrets = append(r.Secrets, parseSecret(f.nested()))
		case wireBytes | 11, wireVarint | 11:
			r.Counters = parseSharedList(r.Counters, &f, &lists.counters, lists.replies)
		case wireBytes | 12:
			r.Details = mergeDetails(r.Details, f.bytes)
		}
	}
}

// mergeDetails concatenates, which is how protobuf merges a message that is sent in several parts.
func mergeDetails(earlier call.Details, part []byte) call.Details {
	if earlier == "" {
		return call.Details(UnsafeString(part))
	}
	return earlier + call.Details(part)
}

func parseSecret(f fieldReader) (s call.Secret) {
	for f.next() {
		switch f.tag {
		case wireBytes | 1:
			s.Name = string(f.bytes)
		case wireBytes | 2:
			s.Value = string(f.bytes)
		}
	}
	return s
}

// Paths converts the paths into a result that an action reads, such as ["json", "id"], to their protocol form.
func Paths(reads [][]string) (paths []*proto.Path) {
	for _, keys := range reads {
		paths = append(paths, &proto.Path{Keys: keys})
	}
	return paths
}

// UnsafeString returns b as a string without copying. b must not change while the string is in use.
func UnsafeString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

type integer interface{ ~uint32 | ~uint64 | ~int64 }

// maxShortTagField is the highest field number whose tag is one byte. No field of a batch or a reply has a higher one.
const maxShortTagField = 15

func shortTag(field protowire.Number, kind protowire.Type) byte { return byte(field)<<3 | byte(kind) }

func appendVarint(dst []byte, field protowire.Number, v uint64) []byte {
	if v == 0 {
		return dst
	}
	return binary.AppendUvarint(append(dst, shortTag(field, protowire.VarintType)), v)
}

func appendString(dst []byte, field protowire.Number, s string) []byte {
	if s == "" {
		return dst
	}
	return append(binary.AppendUvarint(append(dst, shortTag(field, protowire.BytesType)), uint64(len(s))), s...)
}

func appendList[T integer](dst []byte, field protowire.Number, list []T) []byte {
	if len(list) == 0 {
		return dst
	}
	dst, m := openMessage(dst, field, 0)
	for _, v := range list {
		dst = binary.AppendUvarint(dst, uint64(v))
	}
	return m.close(dst)
}

// nestedMessage is a message that is being appended. Its content begins at start, after the bytes for its length.
type nestedMessage struct{ start, lengthBytes int }

// openMessage starts a nested message of at least minLength bytes. If the length turns out to need more bytes than
// that one does, close has to move the content.
func openMessage(dst []byte, field protowire.Number, minLength int) ([]byte, nestedMessage) {
	dst = append(dst, shortTag(field, protowire.BytesType))
	lengthStart := len(dst)
	dst = binary.AppendUvarint(dst, uint64(minLength))
	return dst, nestedMessage{len(dst), len(dst) - lengthStart}
}

func (m nestedMessage) close(dst []byte) []byte {
	length := uint64(len(dst) - m.start)
	if extra := protowire.SizeVarint(length) - m.lengthBytes; extra > 0 {
		dst = append(dst, make([]byte, extra)...)
		copy(dst[m.start+extra:], dst[m.start:])
	}
	binary.PutUvarint(dst[m.start-m.lengthBytes:], length)
	return dst
}

var errMalformed = errors.New("malformed protobuf message")

// tag is a field's wire type and number, as in wireBytes | 3. A known field number with an unexpected wire type matches
// no case, and so is skipped, as protobuf requires.
type tag uint64

const (
	wireVarint = tag(protowire.VarintType) << 32
	wireBytes  = tag(protowire.BytesType) << 32
)

// fieldReader iterates over the fields of one message.
type fieldReader struct {
	rest   []byte
	err    *error
	tag    tag
	varint uint64
	bytes  []byte
}

func (f *fieldReader) nested() fieldReader { return fieldReader{rest: f.bytes, err: f.err} }

func (f *fieldReader) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	field, kind, n := protowire.Number(f.rest[0]>>3), protowire.Type(f.rest[0]&7), 1
	if field == 0 || field > maxShortTagField {
		field, kind, n = protowire.ConsumeTag(f.rest)
	}
	ok := f.advance(n)
	if !ok {
		return false
	}
	f.tag = tag(kind)<<32 | tag(field)
	switch kind {
	case protowire.VarintType:
		f.varint, n = protowire.ConsumeVarint(f.rest)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(f.rest)
	default:
		n = protowire.ConsumeFieldValue(field, kind, f.rest)
	}
	return f.advance(n)
}

// advance consumes n bytes and returns true. A negative n is protowire's error code, which it records.
func (f *fieldReader) advance(n int) bool {
	if n < 0 {
		*f.err = errMalformed
		return false
	}
	f.rest = f.rest[n:]
	return true
}

// parseList reads a repeated number, packed or not.
func parseList[T integer](dst []T, f *fieldReader) []T {
	if f.tag&wireBytes == 0 {
		return append(dst, T(f.varint))
	}
	return parsePacked(slices.Grow(dst, countVarints(f.bytes)), f)
}

func parsePacked[T integer](dst []T, f *fieldReader) []T {
	for packed := f.bytes; len(packed) > 0; {
		v, n := protowire.ConsumeVarint(packed)
		if n < 0 {
			*f.err = errMalformed
			break
		}
		dst, packed = append(dst, T(v)), packed[n:]
	}
	return dst
}

// countVarints counts the bytes that end a varint, so that a list is allocated once.
func countVarints(packed []byte) (count int) {
	for _, b := range packed {
		if b < 0x80 {
			count++
		}
	}
	return count
}
