package wire

import (
	"math"
	"testing"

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

func FuzzBatch(f *testing.F) {
	sent := AppendCall(nil, &call.Call{ID: 300, Template: 2, Client: 3, Args: []byte(`{}`), Timeout: 1e9, Trace: true})
	endings := AppendCleanup(AppendStartBy(sent, 1e12), &call.Batch{
		Cancel: []uint64{1, 200}, EndedClients: []uint64{4}, ForgetTemplates: []uint32{5},
	})
	fuzztest.Run(f, 1000, [][]byte{sent, endings}, func(t *testing.T, message []byte) {
		var b call.Batch
		startBy, err := ParseBatch(message, &b)
		rewritten := AppendCleanup(AppendStartBy(nil, startBy), &b)
		for _, c := range b.Calls {
			rewritten = AppendCall(rewritten, &c)
		}
		expectSameMeaning(t, &proto.Batch{}, message, rewritten, err)
	})
}

func FuzzReplies(f *testing.F) {
	first := AppendReply(nil, &call.Reply{
		ID: 300, Status: 1, Result: `{}`, ServiceTime: 1e6, Queued: 5, Secrets: []call.Secret{{Name: "n", Value: "v"}},
	})
	both := AppendReply(first, &call.Reply{
		ID: 2, Status: 2, Timings: append(call.Reply{}.Timings, 1, 900), ErrorKind: "k", Error: "e", Trace: "t",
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
		expectSameMeaning(t, &proto.Replies{}, message, rewritten, err)
	})
}
