package exchange

import "strings"

// requestIDHeaders are the headers that hold a request's id, in order of preference.
var requestIDHeaders = [...]string{
	"x-request-id", "x-correlation-id", "request-id", "x-amzn-requestid", "x-amz-request-id",
	"x-ms-request-id", "x-github-request-id", "x-amz-cf-id", "x-azure-ref", "cf-ray",
}

// idInitials has, for each length of a name in requestIDHeaders, a bit for the first letter of each such name. That
// rules out nearly every other header without comparing names.
var idInitials = func() (byLength [32]uint32) {
	for _, name := range requestIDHeaders {
		byLength[len(name)] |= initialBit(name[0])
	}
	return byLength
}()

// initialBit is the same for both cases of a letter.
func initialBit(letter byte) uint32 { return 1 << (letter % 32) }

// MayHoldID is a quick test that is true for every header that holds a request's id, and for few others.
func MayHoldID[S string | []byte](name S) bool {
	return len(name) > 0 && len(name) < len(idInitials) && idInitials[len(name)]&initialBit(name[0]) != 0
}

// RequestID chooses a request's id among the headers that it is offered.
type RequestID struct {
	Value string
	rank  int // higher for a header that is preferred, and zero while there is no value
}

// Offer takes a header's value if it is an id, and is preferred to the one so far. It reports whether it did.
func (id *RequestID) Offer(name, value string) bool {
	if !MayHoldID(name) || value == "" {
		return false
	}
	for i, header := range requestIDHeaders[:len(requestIDHeaders)-id.rank] {
		if len(name) == len(header) && strings.EqualFold(name, header) {
			id.Value, id.rank = value, len(requestIDHeaders)-i
			return true
		}
	}
	return false
}

// OfferAll offers the first value of each of a map's headers, as in an http.Header or gRPC's metadata.
func (id *RequestID) OfferAll(headers map[string][]string) {
	for name, values := range headers {
		if len(values) > 0 {
			id.Offer(name, values[0])
		}
	}
}

// Or returns the id of a request that has id itself, and whose reply has another. The request's own wins, unless the
// reply's is in a header that is preferred.
func (id RequestID) Or(ofReply RequestID) string {
	if ofReply.rank > id.rank {
		return ofReply.Value
	}
	return id.Value
}
