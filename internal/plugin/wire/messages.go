// Package wire is the fast path of the Run stream, for both of its ends: it
// reads and writes Batch and Replies without reflection or an allocation for
// each call, and gathers what is queued into few messages. It also holds the
// rule on names that both ends enforce.
//
// It serves simload and package sdk, and is no part of the public API.
package wire

import (
	"errors"
	"math"
	"slices"
	"time"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/simload/simload/internal/plugin/call"
)

// The Append functions each add to one message, since protobuf reads
// concatenated messages as one. Field numbers are those of provider.proto.

// AppendCall adds a call to a Batch.
func AppendCall(dst []byte, c *call.Call) []byte {
	dst, start := openMessage(dst, 1)
	dst = appendNumber(dst, 1, c.ID)
	dst = appendNumber(dst, 2, uint64(c.Template))
	dst = appendNumber(dst, 3, c.Client)
	dst = appendText(dst, 4, UnsafeString(c.Args))
	dst = appendNumber(dst, 5, uint64(c.Timeout))
	dst = appendNumber(dst, 6, protowire.EncodeBool(c.Trace))
	return closeMessage(dst, start)
}

// AppendCleanup adds all of b but its calls to a Batch.
func AppendCleanup(dst []byte, b *call.Batch) []byte {
	dst = appendList(dst, 2, b.Cancel)
	dst = appendList(dst, 3, b.EndedClients)
	return appendList(dst, 4, b.ForgetTemplates)
}

// AppendStartBy sets a Batch's start_by_unix_ms.
func AppendStartBy(dst []byte, unixMilli int64) []byte {
	return appendNumber(dst, 5, uint64(unixMilli))
}

// AppendReply adds a reply to a Replies.
func AppendReply(dst []byte, r *call.Reply) []byte {
	dst, start := openMessage(dst, 1)
	dst = appendNumber(dst, 1, r.ID)
	dst = appendNumber(dst, 2, uint64(r.Status))
	dst = appendText(dst, 3, r.Result)
	dst = appendNumber(dst, 4, uint64(r.Service))
	dst = appendNumber(dst, 5, uint64(r.Queued))
	dst = appendList(dst, 6, r.Timings)
	dst = appendText(dst, 7, r.ErrorKind)
	dst = appendText(dst, 8, r.Error)
	dst = appendText(dst, 9, r.Trace)
	for _, s := range r.Secrets {
		dst = appendSecret(dst, s)
	}
	return closeMessage(dst, start)
}

func appendSecret(dst []byte, s call.Secret) []byte {
	dst, start := openMessage(dst, 10)
	dst = appendText(dst, 1, s.Name)
	dst = appendText(dst, 2, s.Value)
	return closeMessage(dst, start)
}

// ParseBatch replaces b with the Batch in msg, which its calls then refer to.
func ParseBatch(msg []byte, b *call.Batch) (startByUnixMilli int64, err error) {
	b.Reset()
	for f := (fields{rest: msg, err: &err}); f.next(); {
		switch f.tag {
		case sized | 1:
			b.Calls = append(b.Calls, parseCall(f.nested()))
		case sized | 2, number | 2:
			b.Cancel = parseList(b.Cancel, &f)
		case sized | 3, number | 3:
			b.EndedClients = parseList(b.EndedClients, &f)
		case sized | 4, number | 4:
			b.ForgetTemplates = parseList(b.ForgetTemplates, &f)
		case number | 5:
			startByUnixMilli = int64(f.value)
		}
	}
	return startByUnixMilli, err
}

func parseCall(f fields) (c call.Call) {
	for f.next() {
		switch f.tag {
		case number | 1:
			c.ID = f.value
		case number | 2:
			c.Template = uint32(f.value)
		case number | 3:
			c.Client = f.value
		case sized | 4:
			c.Args = f.bytes
		case number | 5:
			c.Timeout = time.Duration(f.value)
		case number | 6:
			c.Trace = f.value != 0
		}
	}
	return c
}

// ParseReplies appends the replies in msg to dst. Their strings share msg's
// memory, so it must never change afterwards.
func ParseReplies(msg []byte, dst []call.Reply) ([]call.Reply, error) {
	var err error
	for f := (fields{rest: msg, err: &err}); f.next(); {
		if f.tag == sized|1 {
			dst = append(dst, parseReply(f.nested()))
		}
	}
	return dst, err
}

func parseReply(f fields) (r call.Reply) {
	for f.next() {
		switch f.tag {
		case number | 1:
			r.ID = f.value
		case number | 2:
			r.Status = call.Status(min(f.value, math.MaxUint8)) // cut short, an unknown one could pass for success
		case sized | 3:
			r.Result = UnsafeString(f.bytes)
		case number | 4:
			r.Service = time.Duration(f.value)
		case number | 5:
			r.Queued = time.Duration(f.value)
		case sized | 6, number | 6:
			r.Timings = parseList(r.Timings, &f)
		case sized | 7:
			// Copied, since a kind or a sample that is kept would pin the whole message.
			r.ErrorKind = string(f.bytes)
		case sized | 8:
			r.Error = string(f.bytes)
		case sized | 9:
			r.Trace = UnsafeString(f.bytes)
		case sized | 10:
			r.Secrets = append(r.Secrets, parseSecret(f.nested()))
		}
	}
	return r
}

func parseSecret(f fields) (s call.Secret) {
	for f.next() {
		switch f.tag {
		case sized | 1:
			s.Name = string(f.bytes)
		case sized | 2:
			s.Value = string(f.bytes)
		}
	}
	return s
}

// UnsafeString views b as a string. b must not change while the string is in use.
func UnsafeString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

type integer interface{ ~uint32 | ~uint64 | ~int64 }

func appendNumber(dst []byte, field protowire.Number, v uint64) []byte {
	if v == 0 {
		return dst
	}
	return protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.VarintType), v)
}

func appendText(dst []byte, field protowire.Number, s string) []byte {
	if s == "" {
		return dst
	}
	return protowire.AppendString(protowire.AppendTag(dst, field, protowire.BytesType), s)
}

func appendList[T integer](dst []byte, field protowire.Number, list []T) []byte {
	if len(list) == 0 {
		return dst
	}
	dst, start := openMessage(dst, field)
	for _, v := range list {
		dst = protowire.AppendVarint(dst, uint64(v))
	}
	return closeMessage(dst, start)
}

// openMessage leaves one byte for a length, which closeMessage widens if it must.
func openMessage(dst []byte, field protowire.Number) (_ []byte, start int) {
	dst = append(protowire.AppendTag(dst, field, protowire.BytesType), 0)
	return dst, len(dst)
}

func closeMessage(dst []byte, start int) []byte {
	length := uint64(len(dst) - start)
	if extra := protowire.SizeVarint(length) - 1; extra > 0 {
		dst = append(dst, make([]byte, extra)...)
		copy(dst[start+extra:], dst[start:])
	}
	protowire.AppendVarint(dst[:start-1], length)
	return dst
}

var errMalformed = errors.New("malformed protobuf message")

// tag is a field's wire type and number, as in sized | 3. A known number of
// another type matches no case, and is passed over as protobuf prescribes.
type tag uint64

const (
	number = tag(protowire.VarintType) << 32
	sized  = tag(protowire.BytesType) << 32
)

// fields walks the fields of one message.
type fields struct {
	rest  []byte
	err   *error
	tag   tag
	value uint64
	bytes []byte
}

func (f *fields) nested() fields { return fields{rest: f.bytes, err: f.err} }

func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	field, kind, n := protowire.ConsumeTag(f.rest)
	if !f.skip(n) {
		return false
	}
	f.tag = tag(kind)<<32 | tag(field)
	switch kind {
	case protowire.VarintType:
		f.value, n = protowire.ConsumeVarint(f.rest)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(f.rest)
	default:
		n = protowire.ConsumeFieldValue(field, kind, f.rest)
	}
	return f.skip(n)
}

func (f *fields) skip(n int) bool {
	if n < 0 {
		*f.err = errMalformed
		return false
	}
	f.rest = f.rest[n:]
	return true
}

// parseList reads a repeated number, packed or not.
func parseList[T integer](dst []T, f *fields) []T {
	if f.tag&sized == 0 {
		return append(dst, T(f.value))
	}
	packed := f.nested()
	dst = slices.Grow(dst, countVarints(packed.rest))
	for len(packed.rest) > 0 {
		v, n := protowire.ConsumeVarint(packed.rest)
		if !packed.skip(n) {
			break
		}
		dst = append(dst, T(v))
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
