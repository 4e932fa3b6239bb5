// Package queue holds an agent's queues, which its runs and workers share, and the takers that wait for their values.
//
// A local Set keeps the values itself. In a remote Set a cluster keeps them: the Set collects what is put, reports how
// many values its takers want, and passes on those that the cluster delivers.
package queue

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/base/value"
)

// Item is a value in a queue.
type Item struct {
	Value value.Value
	// PutAt is on the engine's clock, and may be negative.
	PutAt time.Duration
	// Run is the id of the run that put it. It is empty in an item that a cluster has delivered.
	Run string
	// Generation is set in such an item instead. It is the id of the queue's generation that the item came from.
	Generation int64
	// Order rises with each put to a queue. In a remote Set the cluster assigns it.
	Order uint64
}

// Traffic is what a remote Set has to tell the cluster about one queue.
type Traffic struct {
	Name string
	// Puts are the new items, and Returned the delivered ones that no client has sent. Both are oldest first.
	Puts, Returned []Item
	// Waiting is the number of further items that takers want now.
	Waiting int
}

// The first byte of an encoded value. JSON would change a string that is not UTF-8, and the type of a whole float.
const (
	tagString = 's'
	tagFloat  = 'f'
	tagJSON   = 'j'
)

// AppendValue appends a value in the form in which it goes to another agent. The form does not hold its own length.
func AppendValue(dst []byte, v value.Value) []byte {
	switch v.Kind() {
	case value.KindString:
		text, _ := v.AsString()
		return append(append(dst, tagString), text...)
	case value.KindFloat:
		number, _ := v.AsFloat()
		return binary.BigEndian.AppendUint64(append(dst, tagFloat), math.Float64bits(number))
	default:
		return v.AppendJSON(append(dst, tagJSON))
	}
}

var errBadValue = errors.New("a queued value is damaged")

// ParseValue reads what AppendValue wrote. The value shares no memory with encoded.
func ParseValue(encoded []byte) (value.Value, error) {
	if len(encoded) == 0 {
		return value.Value{}, errBadValue
	}
	switch tag, rest := encoded[0], encoded[1:]; {
	case tag == tagString:
		return value.String(string(rest)), nil
	case tag == tagFloat && len(rest) == 8:
		return value.Float(math.Float64frombits(binary.BigEndian.Uint64(rest))), nil
	case tag == tagJSON && gjson.ValidBytes(rest):
		return value.Parse(string(rest)), nil
	}
	return value.Value{}, errBadValue
}
