package wire

import (
	"fmt"
	"strings"
	"testing"
	"time"

	protobuf "google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/plugins/proto"
)

// Lengths cross the sizes at which a length takes two and three bytes.
var text = rapid.Custom(func(t *rapid.T) string {
	return strings.Repeat(rapid.StringN(0, 4, -1).Draw(t, "unit"), rapid.SampledFrom([]int{1, 60, 9000}).Draw(t, "times"))
})

func expectEncoding(t *rapid.T, encoded []byte, want protobuf.Message) {
	got := want.ProtoReflect().New().Interface()
	if err := protobuf.Unmarshal(encoded, got); err != nil || !protobuf.Equal(got, want) {
		t.Fatalf("generated code read %v (%v), want %v", got, err, want)
	}
}

func TestBatchAgreesWithGeneratedCode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOf(rapid.Uint64())
		want := &proto.Batch{
			Cancel: ids.Draw(t, "cancel"), EndedClients: ids.Draw(t, "ended"),
			ForgetTemplates: rapid.SliceOf(rapid.Uint32()).Draw(t, "forget"), StartByUnixMs: rapid.Int64().Draw(t, "by"),
		}
		for _, id := range rapid.SliceOfN(rapid.Uint64(), 0, 4).Draw(t, "calls") {
			want.Calls = append(want.Calls, &proto.Call{
				Id: id, Template: uint32(id / 3), Client: id / 5, TimeoutNs: int64(id / 7), Trace: id%2 == 1,
				Args: []byte(text.Draw(t, "args")),
			})
			if id%3 == 1 {
				want.Calls[len(want.Calls)-1].Span = &proto.SpanContext{
					TraceId: fmt.Appendf(nil, "%016x", id), SpanId: fmt.Appendf(nil, "%08x", uint32(id/3)), Sampled: id%2 == 0,
				}
			}
		}
		generated, _ := protobuf.Marshal(want)
		var b call.Batch
		startBy, err := ParseBatch(generated, &b)
		if err != nil {
			t.Fatal(err)
		}
		encoded := AppendCleanup(AppendStartBy(nil, startBy), &b)
		for i, c := range b.Calls {
			if c.ID != want.Calls[i].Id || c.Client != c.ID/5 || c.Timeout != time.Duration(c.ID/7) {
				t.Fatalf("call %d is %+v", i, c)
			}
			encoded = AppendCall(encoded, &c)
		}
		expectEncoding(t, encoded, want)
	})
}

func TestRepliesAgreeWithGeneratedCode(t *testing.T) {
	secret := rapid.Custom(func(t *rapid.T) *proto.Secret {
		return &proto.Secret{Name: text.Draw(t, "name"), Value: []byte(text.Draw(t, "value"))}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := &proto.Replies{}
		for _, id := range rapid.SliceOfN(rapid.Uint64(), 0, 4).Draw(t, "replies") {
			want.Replies = append(want.Replies, &proto.Reply{
				Id: id, Status: proto.Status(id % 6), ServiceNs: int64(id / 3), QueuedNs: int64(id / 5),
				Result: []byte(text.Draw(t, "result")), TimingsNs: rapid.SliceOf(rapid.Int64()).Draw(t, "timings"),
				ErrorKind: text.Draw(t, "kind"), Error: text.Draw(t, "error"), Trace: text.Draw(t, "trace"),
				Secrets:  rapid.SliceOfN(secret, 0, 2).Draw(t, "secrets"),
				Counters: rapid.SliceOf(rapid.Int64()).Draw(t, "counters"),
				Details:  &proto.Details{Url: []byte(text.Draw(t, "url")), Status: new(int64(id % 600))},
			})
		}
		generated, _ := protobuf.Marshal(want)
		replies, err := ParseReplies(generated, nil)
		if err != nil {
			t.Fatal(err)
		}
		var encoded []byte
		for _, r := range replies {
			encoded = AppendReply(encoded, &r)
		}
		expectEncoding(t, encoded, want)
	})
}

func TestTruncatedMessageIsAnError(t *testing.T) {
	whole := AppendReply(nil, &call.Reply{ID: 300, Result: "{}", Timings: []time.Duration{1, 1000}})
	for n := 1; n < len(whole); n++ {
		if _, err := ParseReplies(whole[:n], nil); err == nil {
			t.Errorf("the first %d of %d bytes were accepted", n, len(whole))
		}
	}
}
