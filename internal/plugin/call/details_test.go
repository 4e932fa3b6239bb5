package call

import (
	"strings"
	"testing"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/simload/simload/internal/testing/fuzztest"
	"github.com/simload/simload/plugins/proto"
)

var example = Exchange{
	Method: "GET", URL: "http://shop.test/é?a=1", Status: 503, HasStatus: true, RequestID: "r-1", Reply: "try\nlater",
}

func TestDetailsKeepAnExchange(t *testing.T) {
	for _, x := range []Exchange{example, {}, {HasStatus: true}, {Status: -1, HasStatus: true}} {
		if got := x.Details().Exchange(); got != x {
			t.Errorf("%+v became %+v", x, got)
		}
	}
}

func TestLongTextsAreCut(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	want := Exchange{
		Method: long[:MaxMethodBytes], URL: long[:MaxURLBytes], RequestID: long[:MaxRequestIDBytes],
		Reply: long[:MaxReplyBytes],
	}
	if (Exchange{Method: long, URL: long, RequestID: long, Reply: long}).Details() != want.Details() {
		t.Error("encoding did not cut the texts")
	}
	text := []byte(long)
	foreign, _ := protobuf.Marshal(&proto.Details{Method: text, Url: text, RequestId: text, Reply: text})
	if Details(foreign).Exchange() != want {
		t.Error("decoding did not cut the texts")
	}
}

// FuzzDetails checks that details are read as generated code reads them.
func FuzzDetails(f *testing.F) {
	seeds := []string{string(example.Details()), string(example.Details() + Exchange{URL: "\xff"}.Details())}
	fuzztest.Run(f, 2000, seeds, func(t *testing.T, message string) {
		got := Details(message).Exchange()
		var d proto.Details
		if protobuf.Unmarshal([]byte(message), &d) != nil || len(message) > MaxMethodBytes {
			return
		}
		text := func(b []byte) string { return strings.ToValidUTF8(string(b), "\uFFFD") }
		want := Exchange{
			text(d.GetMethod()), text(d.GetUrl()), int(d.GetStatus()), d.Status != nil, text(d.GetRequestId()),
			text(d.GetReply()),
		}
		if got != want {
			t.Fatalf("read %+v, and generated code %+v", got, want)
		}
	})
}
