package call

import (
	"encoding/binary"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// The most bytes of each text that a provider passes on. That is more than is shown, so that a secret is masked before
// the text is cut.
const (
	MaxMethodBytes    = 256
	MaxURLBytes       = 4096
	MaxRequestIDBytes = 256
	MaxReplyBytes     = 1024
)

// Exchange describes one attempt, so that a user can find it in the target's logs. Nothing in it is masked.
type Exchange struct {
	// Method is such as "GET". URL is absolute, and has no user name or password.
	Method, URL string
	// Status is the protocol's number for the answer, if HasStatus is set.
	Status    int
	HasStatus bool
	RequestID string
	// Reply is the start of the reply's content. It is given for a failure, and where the configuration reads the result.
	Reply string
}

// Details is an Exchange that has not been decoded. Nearly every reply has one, and few are ever read. It holds the
// protocol's message Details, and its memory is used again for later replies, so it must be copied to be kept.
type Details string

// The tags of the fields of the protocol's message Details.
const (
	methodTag    = 1<<3 | uint64(protowire.BytesType)
	urlTag       = 2<<3 | uint64(protowire.BytesType)
	statusTag    = 3<<3 | uint64(protowire.VarintType)
	requestIDTag = 4<<3 | uint64(protowire.BytesType)
	replyTag     = 5<<3 | uint64(protowire.BytesType)
)

// Exchange decodes the details, up to the first malformed field. Its texts are copies, cut to their limits, in which
// invalid UTF-8 is replaced. They may hold control characters.
func (d Details) Exchange() (x Exchange) {
	for rest := []byte(d); len(rest) > 0; {
		number, kind, length := protowire.ConsumeField(rest)
		if length < 0 {
			break
		}
		_, _, tagLength := protowire.ConsumeTag(rest)
		x.set(protowire.EncodeTag(number, kind), rest[tagLength:length])
		rest = rest[length:]
	}
	return x
}

func (x *Exchange) set(tag uint64, value []byte) {
	switch tag {
	case methodTag:
		x.Method = decodeText(value, MaxMethodBytes)
	case urlTag:
		x.URL = decodeText(value, MaxURLBytes)
	case statusTag:
		status, _ := protowire.ConsumeVarint(value)
		x.Status, x.HasStatus = int(status), true //nolint:gosec // protobuf writes a negative number in this way
	case requestIDTag:
		x.RequestID = decodeText(value, MaxRequestIDBytes)
	case replyTag:
		x.Reply = decodeText(value, MaxReplyBytes)
	}
}

func decodeText(value []byte, limit int) string {
	text, _ := protowire.ConsumeBytes(value)
	return strings.ToValidUTF8(string(text[:min(len(text), limit)]), "\uFFFD")
}

// Details encodes the exchange.
func (x Exchange) Details() Details {
	encoded, _ := x.Append(nil)
	return Details(encoded)
}

// Append appends the encoded exchange to dst. encoded[:replyStart] is the same exchange without its Reply.
func (x *Exchange) Append(dst []byte) (encoded []byte, replyStart int) {
	dst = appendText(dst, methodTag, x.Method, MaxMethodBytes)
	dst = appendText(dst, urlTag, x.URL, MaxURLBytes)
	if x.HasStatus {
		dst = binary.AppendUvarint(append(dst, byte(statusTag)), uint64(x.Status)) //nolint:gosec // as in set
	}
	dst = appendText(dst, requestIDTag, x.RequestID, MaxRequestIDBytes)
	return appendText(dst, replyTag, x.Reply, MaxReplyBytes), len(dst)
}

func appendText(dst []byte, tag uint64, text string, limit int) []byte {
	if text == "" {
		return dst
	}
	text = text[:min(len(text), limit)]
	dst = binary.AppendUvarint(append(dst, byte(tag)), uint64(len(text))) //nolint:gosec // a tag is one byte
	return append(dst, text...)
}
