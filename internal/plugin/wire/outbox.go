package wire

import (
	"encoding/binary"
	"io"
	"runtime"
	"sync"

	"github.com/simload/simload/internal/plugin/call"
)

// noFrame is the start of an Outbox's open frame when it has none.
const noFrame = -1

// Outbox combines batches, or the replies of many goroutines, into frames for one sending goroutine. Adding never waits
// for the stream. The engine's limit on calls in flight bounds the queue, and streaming actions wait on Backpressure.
type Outbox struct {
	out  io.Writer
	wake chan struct{}

	mu         sync.Mutex
	queue      []byte // frames, of which the first may have been sent in part
	frameStart int    // where the frame that may still grow begins in queue, or noFrame
	startBy    int64  // that frame's send deadline
	draining   bool   // Drain has been woken, and has not yet sent everything
	closed     bool
	drained    chan struct{} // nil unless a writer waits
}

// tryWriter is a stream that can be written without waiting.
type tryWriter interface {
	// TryWrite writes as much as the stream has room for. It leaves errors for Write to report.
	TryWrite([]byte) int
}

// NewOutbox returns an empty Outbox for a stream. Its owner must run Drain.
func NewOutbox(out io.Writer) *Outbox {
	return &Outbox{out: out, wake: make(chan struct{}, 1), frameStart: noFrame}
}

// AddBatch sends a batch at once if the stream has room, and otherwise queues it. No call's arguments may be longer
// than MaxValueBytes. After Close it does nothing, and returns false.
func (o *Outbox) AddBatch(b *call.Batch, startByUnixMilli int64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return false
	}
	for i := range b.Calls {
		o.makeRoom(startByUnixMilli)
		o.queue = AppendCall(o.queue, &b.Calls[i])
	}
	o.makeRoom(startByUnixMilli)
	o.queue = AppendCleanup(o.queue, b)
	o.sendNow()
	return true
}

// sendNow sends as much of the queue as the stream has room for, and leaves the rest to Drain. If Drain is at work
// already, it leaves all of it.
func (o *Outbox) sendNow() {
	if direct, ok := o.out.(tryWriter); ok && !o.draining {
		o.endFrame()
		sent := direct.TryWrite(o.queue)
		if sent == len(o.queue) {
			o.queue = reuse(o.queue)
			return
		}
		o.queue = o.queue[sent:]
	}
	o.wakeDrain()
}

// reuse empties a buffer, or drops it if a rare large message has grown it.
func reuse(frames []byte) []byte {
	if cap(frames) > 2*splitBytes {
		return nil
	}
	return frames[:0]
}

// AddReply queues a reply. After Close it does nothing.
func (o *Outbox) AddReply(r *call.Reply) { o.addReply(r, false) }

// SendReply is AddReply for a reply that no other will join soon. It saves waking Drain.
func (o *Outbox) SendReply(r *call.Reply) { o.addReply(r, true) }

func (o *Outbox) addReply(r *call.Reply, now bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	o.makeRoom(0)
	o.queue = AppendReply(o.queue, r)
	if now {
		o.sendNow()
	} else {
		o.wakeDrain()
	}
}

// makeRoom begins a new frame, unless the open frame is short and has the same send deadline.
func (o *Outbox) makeRoom(startBy int64) {
	if o.frameStart == noFrame || len(o.queue)-o.frameStart >= splitBytes || startBy != o.startBy {
		o.beginFrame(startBy)
	}
}

func (o *Outbox) beginFrame(startBy int64) {
	o.endFrame()
	o.frameStart, o.startBy = len(o.queue), startBy
	o.queue = binary.BigEndian.AppendUint32(o.queue, 0)
	o.queue = AppendStartBy(o.queue, startBy)
}

// endFrame fills in the length of the open frame, if there is one.
func (o *Outbox) endFrame() {
	if o.frameStart != noFrame {
		frame := o.queue[o.frameStart:]
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-headerBytes))
		o.frameStart = noFrame
	}
}

func (o *Outbox) wakeDrain() {
	if !o.draining {
		o.draining = true
		o.wake <- struct{}{}
	}
}

// Backpressure returns nil while the queue is short, or else a channel that is closed when Drain empties the queue.
func (o *Outbox) Backpressure() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) < backpressureBytes {
		return nil
	}
	if o.drained == nil {
		o.drained = make(chan struct{})
	}
	return o.drained
}

// Close refuses further additions. Drain returns once the earlier ones are sent.
func (o *Outbox) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.wakeDrain()
}

// Drain sends what is queued, in order, until the Outbox is closed or sending fails.
func (o *Outbox) Drain() error {
	var frames []byte
	for {
		<-o.wake
		for more := true; more; more = o.keepDraining() {
			// The first reply wakes this goroutine. Yield to other writers, or every message would hold a single reply.
			runtime.Gosched()
			var closed bool
			frames, closed = o.swapQueue(frames)
			if _, err := o.out.Write(frames); err != nil || closed {
				return err
			}
			frames = reuse(frames)
		}
	}
}

// swapQueue takes all that is queued, and leaves the memory of spare in its place.
func (o *Outbox) swapQueue(spare []byte) (frames []byte, closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endFrame()
	frames, o.queue = o.queue, spare[:0]
	if o.drained != nil {
		close(o.drained)
		o.drained = nil
	}
	return frames, o.closed
}

// keepDraining reports whether Drain has more to do. If not, the next addition wakes it.
func (o *Outbox) keepDraining() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.draining = len(o.queue) > 0 || o.closed
	return o.draining
}
