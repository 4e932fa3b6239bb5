package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"testing"
	"testing/iotest"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/testing/fuzztest"
	"github.com/simload/simload/plugins/proto"
)

// expectSameMeaning checks that parsing and rewriting a message does not change what generated code reads in it.
func expectSameMeaning(t *testing.T, want protobuf.Message, original, rewritten []byte, err error) {
	t.Helper()
	got, read := protobuf.Clone(want), protobuf.UnmarshalOptions{DiscardUnknown: true}
	if read.Unmarshal(original, want) != nil {
		return
	}
	if err != nil || read.Unmarshal(rewritten, got) != nil || !protobuf.Equal(got, want) {
		t.Fatalf("read %v (%v), and generated code %v", got, err, want)
	}
}

// hasOddSpan reports whether a batch has a span that call.SpanContext cannot hold, and which simload never sends.
func hasOddSpan(message []byte) bool {
	var b proto.Batch
	_ = protobuf.Unmarshal(message, &b)
	return slices.ContainsFunc(b.GetCalls(), func(c *proto.Call) bool {
		s := c.GetSpan()
		return s != nil && (len(s.GetTraceId()) != 16 || len(s.GetSpanId()) != 8 || [16]byte(s.GetTraceId()) == [16]byte{})
	})
}

func FuzzBatch(f *testing.F) {
	sent := AppendCall(nil, &call.Call{ID: 300, Template: 2, Client: 3, Args: []byte(`{}`), Timeout: 1e9, Trace: true})
	sent = AppendCall(sent, &call.Call{Span: call.SpanContext{TraceID: [16]byte{1}, SpanID: [8]byte{2}, Sampled: true}})
	endings := AppendCleanup(AppendStartBy(sent, 1e12), &call.Batch{
		Cancel: []uint64{1, 200}, EndedClients: []uint64{4}, ForgetTemplates: []uint32{5},
	})
	fuzztest.Run(f, 1000, [][]byte{sent, endings}, func(t *testing.T, message []byte) {
		var b call.Batch
		startBy, err := ParseBatch(message, &b)
		if hasOddSpan(message) {
			return
		}
		rewritten := AppendCleanup(AppendStartBy(nil, startBy), &b)
		for _, c := range b.Calls {
			rewritten = AppendCall(rewritten, &c)
		}
		expectSameMeaning(t, &proto.Batch{}, message, rewritten, err)
	})
}

// hasEmptyDetails reports whether a reply has details with no fields, which call.Reply does not tell from none.
func hasEmptyDetails(message []byte) bool {
	var replies proto.Replies
	_ = protobuf.Unmarshal(message, &replies)
	return slices.ContainsFunc(replies.GetReplies(), func(r *proto.Reply) bool {
		return r.GetDetails() != nil && protobuf.Size(r.GetDetails()) == 0
	})
}

func FuzzReplies(f *testing.F) {
	first := AppendReply(nil, &call.Reply{
		ID: 300, Status: 1, Result: `{}`, ServiceTime: 1e6, Queued: 5, Secrets: []call.Secret{{Name: "n", Value: "v"}},
	})
	both := AppendReply(first, &call.Reply{
		ID: 2, Status: 2, Timings: append(call.Reply{}.Timings, 1, 900), ErrorKind: "k", Error: "e", Trace: "t",
		Counters: []int64{0, 300}, Details: call.Exchange{Method: "GET", HasStatus: true}.Details(),
	})
	fuzztest.Run(f, 1000, [][]byte{first, both}, func(t *testing.T, message []byte) {
		replies, err := ParseReplies(message, nil)
		var rewritten []byte
		for _, r := range replies {
			if r.Status == math.MaxUint8 {
				return // it stands for every status that is too large to hold
			}
			rewritten = AppendReply(rewritten, &r)
		}
		if !hasEmptyDetails(message) {
			expectSameMeaning(t, &proto.Replies{}, message, rewritten, err)
		}
	})
}

func appendFrame(dst, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(message))), message...)
}

// FuzzFrames checks that the messages read are the input's, however it is split, and that only a whole input ends well.
func FuzzFrames(f *testing.F) {
	three := appendFrame(appendFrame(appendFrame(nil, []byte("first")), nil), make([]byte, 300))
	fuzztest.Run(f, 300, [][]byte{three, {0xff, 0, 0, 0}}, func(t *testing.T, input []byte) {
		for _, source := range []io.Reader{bytes.NewReader(input), iotest.OneByteReader(bytes.NewReader(input))} {
			var rewritten []byte
			reader := NewFrameReader(source)
			message, err := reader.Receive()
			for ; err == nil; message, err = reader.Receive() {
				rewritten = appendFrame(rewritten, message)
			}
			if !bytes.HasPrefix(input, rewritten) || errors.Is(err, io.EOF) != (len(rewritten) == len(input)) {
				t.Fatalf("read %q, and then %v", rewritten, err)
			}
			if rest := input[len(rewritten):]; len(rest) >= 4 && int64(binary.BigEndian.Uint32(rest)) <= int64(len(rest)-4) {
				t.Fatalf("the whole frame at %d gave %v", len(rewritten), err)
			}
		}
	})
}
