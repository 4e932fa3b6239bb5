package wire

import (
	"runtime"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

const (
	// maxMessageBytes is the size of the largest message that either side accepts.
	maxMessageBytes = 64 << 20
	// cutBytes is the size past which a message takes nothing more.
	cutBytes = 1 << 20
	// MaxValueBytes is the size of the largest arguments or result that fit in
	// a message, with room for what may be there already.
	MaxValueBytes = maxMessageBytes - 2*cutBytes
	// windowBytes is fixed, as gRPC otherwise pings after most messages to size it.
	windowBytes = 4 << 20
	// A reply waits behind the streams' messages that are under way, so these
	// two keep those few: what the engine has yet to read, and what is yet to be sent.
	replyWindowBytes = 128 << 10
	crowdedBytes     = 32 << 10
)

// Message is an encoded Batch or Replies. One that is received has memory of its own.
type Message []byte

// codec passes a *Message through as it is, and leaves the rest to protobuf.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if m, ok := v.(*Message); ok {
		return mem.BufferSlice{mem.Copy(*m, mem.DefaultBufferPool())}, nil
	}
	return c.CodecV2.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if m, ok := v.(*Message); ok {
		*m = data.Materialize()
		return nil
	}
	return c.CodecV2.Unmarshal(data, v)
}

// ServerOptions set up the provider's end of the connection.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.StaticStreamWindowSize(windowBytes),
		grpc.StaticConnWindowSize(windowBytes),
	}
}

// DialOptions set up the engine's end of the connection.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec()), grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithStaticStreamWindowSize(replyWindowBytes),
		grpc.WithStaticConnWindowSize(windowBytes),
	}
}

// Outbox gathers what many goroutines write into messages for one sender.
// Writing never waits for the stream; the engine's cap on calls bounds the queue,
// and a writer of messages without end waits on Crowded.
type Outbox struct {
	wake chan struct{}

	mu     sync.Mutex
	full   []Message
	open   Message
	key    int64
	closed bool
	room   chan struct{} // nil unless a writer waits
}

// NewOutbox returns an empty Outbox.
func NewOutbox() *Outbox { return &Outbox{wake: make(chan struct{}, 1)} }

// Write lets add append to the open message. Writes with different keys never
// share a message. It reports false, without calling add, after Close.
func (o *Outbox) Write(key int64, add func(message []byte) []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return false
	}
	switch {
	case len(o.open) == 0:
		o.signal()
	case len(o.open) >= cutBytes || key != o.key:
		o.full, o.open = append(o.full, o.open), nil
	}
	o.open, o.key = add(o.open), key
	return true
}

// Backpressure returns nil while little is queued. Otherwise it returns a channel
// that is closed when the sender has taken what is.
func (o *Outbox) Backpressure() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.full) == 0 && len(o.open) < crowdedBytes {
		return nil
	}
	if o.room == nil {
		o.room = make(chan struct{})
	}
	return o.room
}

// Close refuses further writes. Drain returns once the earlier ones are sent.
func (o *Outbox) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.signal()
}

func (o *Outbox) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// Drain sends messages, in order, until the Outbox is closed or sending fails.
func (o *Outbox) Drain(stream interface{ SendMsg(any) error }) error {
	var last Message
	for closed := false; !closed; {
		<-o.wake
		// The first writer's wake-up runs this goroutine next. Without
		// stepping back behind the other writers, every batch would hold one.
		runtime.Gosched()

		o.mu.Lock()
		full := o.full
		last, o.open, o.full, closed = o.open, last[:0], nil, o.closed
		if o.room != nil {
			close(o.room)
			o.room = nil
		}
		o.mu.Unlock()

		for i := range full {
			if err := stream.SendMsg(&full[i]); err != nil {
				return err
			}
		}
		if len(last) > 0 {
			if err := stream.SendMsg(&last); err != nil {
				return err
			}
		}
		if cap(last) > 2*cutBytes {
			last = nil
		}
	}
	return nil
}
