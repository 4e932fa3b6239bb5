package wire

import (
	"math"
	"testing"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/fuzztest"
	"github.com/simload/simload/plugins/proto"
)

// expectSameMeaning holds a message that generated code can read to what was parsed from it and written again.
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

func FuzzBatch(f *testing.F) {
	call := AppendCall(nil, &state.Call{ID: 300, Template: 2, Client: 3, Args: []byte(`{}`), Timeout: 1e9, Trace: true})
	endings := AppendEndings(AppendStartBy(call, 1e12), &state.Batch{Cancel: []uint64{1, 200}, EndedClients: []uint64{4}, ForgetTemplates: []uint32{5}})
	fuzztest.Run(f, 1000, [][]byte{call, endings}, func(t *testing.T, message []byte) {
		var b state.Batch
		startBy, err := ParseBatch(message, &b)
		rewritten := AppendEndings(AppendStartBy(nil, startBy), &b)
		for _, c := range b.Calls {
			rewritten = AppendCall(rewritten, &c)
		}
		expectSameMeaning(t, &proto.Batch{}, message, rewritten, err)
	})
}

func FuzzReplies(f *testing.F) {
	first := AppendReply(nil, &state.Reply{ID: 300, Status: 1, Result: `{}`, Service: 1e6, Queued: 5, Secrets: []state.Secret{{Name: "n", Value: "v"}}})
	both := AppendReply(first, &state.Reply{ID: 2, Status: 2, Timings: append(state.Reply{}.Timings, 1, 900), ErrorKind: "k", Error: "e", Trace: "t"})
	fuzztest.Run(f, 1000, [][]byte{first, both}, func(t *testing.T, message []byte) {
		replies, err := ParseReplies(message, nil)
		var rewritten []byte
		for _, r := range replies {
			if r.Status == math.MaxUint8 {
				return // it stands for every status that is too large to hold
			}
			rewritten = AppendReply(rewritten, &r)
		}
		expectSameMeaning(t, &proto.Replies{}, message, rewritten, err)
	})
}
