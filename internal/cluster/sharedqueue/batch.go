package sharedqueue

import (
	"errors"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/simload/simload/internal/load/queue"
)

const (
	// maxBatchBytes bounds the items of a batch. With the rest, and encrypted, it fits in the 64 KiB that is the least
	// payload of a NATS server that simload accepts.
	maxBatchBytes = 48 << 10
	// itemBytes is the most that encoding adds to an item's data.
	itemBytes = 24
)

// Kind says what a batch's items are.
type Kind uint8

// The kinds of batch.
const (
	// Empty has no items.
	Empty Kind = iota
	// Puts are new values, for the owner.
	Puts
	// Returned values were in the queue before, and go back to their places. They are never dropped.
	Returned
	// Given values are from the owner, for clients that wait.
	Given
)

// Batch is a message from one agent to another about one queue.
type Batch struct {
	// Queue is the ID of the queue's status.
	Queue int64  `cbor:"1,keyasint"`
	From  string `cbor:"2,keyasint"`
	To    string `cbor:"-"`
	// Sequence numbers the batches from one agent to another, from 1.
	Sequence uint64 `cbor:"3,keyasint"`
	// Term is the owner's term, as the sender knows it.
	Term  int    `cbor:"4,keyasint"`
	Kind  Kind   `cbor:"5,keyasint,omitempty"`
	Items []Item `cbor:"6,keyasint,omitempty"`
	// Limit is how many Given values the sender wants from the receiver, including all that it has got.
	Limit int64 `cbor:"7,keyasint,omitempty"`
	// HandedOver says that a former owner has sent all its values.
	HandedOver bool `cbor:"8,keyasint,omitempty"`
	// Closing asks the receiver to send no more values, since the sender is about to leave.
	Closing bool `cbor:"9,keyasint,omitempty"`
	// Sealed says that the batch must be encrypted on its way.
	Sealed bool `cbor:"10,keyasint,omitempty"`
}

// Item is a value in a batch. It has an age in place of a time, so that the agents' clocks need not agree.
type Item struct {
	_     struct{} `cbor:",toarray"`
	Data  []byte
	Age   time.Duration
	Order uint64
}

// Answer is what the receiver of a batch did with it.
type Answer struct {
	// Accepted counts the first items, which the receiver now has. The rest were dropped, unless Refused is set: the
	// receiver is then not the owner, or not yet, and the sender still has them.
	Accepted int  `json:"accepted,omitempty"`
	Refused  bool `json:"refused,omitempty"`
	// Busy says that the receiver has values under way to the sender. Closing is as in a batch.
	Busy    bool `json:"busy,omitempty"`
	Closing bool `json:"closing,omitempty"`
}

// Encode returns the batch as it is sent.
func (b Batch) Encode() []byte {
	data, _ := cbor.Marshal(b) // it holds nothing that could fail
	return data
}

// These errors quote nothing, since a message may hold a secret.
var (
	errBadBatch  = errors.New("a batch of queued values is damaged")
	errBadAnswer = errors.New("the answer to a batch of queued values does not fit it")
)

// Decode reads what Encode wrote. Every value of the batch can then be parsed.
func Decode(data []byte) (b Batch, err error) {
	if err := cbor.Unmarshal(data, &b); err != nil {
		return Batch{}, errBadBatch
	}
	if b.From == "" || b.Sequence == 0 || b.Kind > Given || (b.Kind == Empty) != (len(b.Items) == 0) {
		return Batch{}, errBadBatch
	}
	for _, item := range b.Items {
		if _, err := queue.ParseValue(item.Data); err != nil {
			return Batch{}, errBadBatch
		}
	}
	return b, nil
}

// Check fails if this cannot be the answer to a batch.
func (a Answer) Check(b Batch) error {
	if a.Accepted < 0 || a.Accepted > len(b.Items) {
		return errBadAnswer
	}
	return nil
}

// withItems returns a copy of the batch with some values, as old as they are now.
func (b Batch) withItems(now time.Time, values []Value) Batch {
	for _, v := range values {
		b.Items = append(b.Items, Item{Data: v.Data, Age: max(now.Sub(v.PutAt), 0), Order: v.Order})
	}
	return b
}

// valuesAt returns the values of a batch that has come now.
func (b Batch) valuesAt(now time.Time) []Value {
	values := make([]Value, len(b.Items))
	for i, item := range b.Items {
		values[i] = Value{Data: item.Data, PutAt: now.Add(-item.Age), Order: item.Order}
	}
	return values
}

// batchSize is the encoded size of a batch's items so far.
type batchSize int

// add counts a value, and reports whether it fits. The first always does.
func (s *batchSize) add(v Value) (fits bool) {
	isFirst := *s == 0
	*s += batchSize(len(v.Data) + itemBytes)
	return isFirst || *s <= maxBatchBytes
}
