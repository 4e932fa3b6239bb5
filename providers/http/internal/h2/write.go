package h2

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

// batchBytes is the size past which no more of the streams' frames are added to one write.
const batchBytes = 64 << 10

// writeBuffers holds the buffers of the writers. A connection has none while it has nothing to send.
var writeBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// frameSink adds what the framer writes to the next write. It never fails, so the framer's errors can be ignored.
type frameSink struct{ conn *Conn }

func (s frameSink) Write(frame []byte) (int, error) {
	s.conn.startWriter()
	s.conn.bytes.Sent += int64(len(frame))
	return s.conn.out.Write(frame)
}

// runWriter writes until there is nothing left to send.
func (c *Conn) runWriter() {
	for {
		// Callers that are ready to run add their requests first, so that one system call and TLS record carry them all.
		runtime.Gosched()
		batch := c.takeBatch()
		if batch == nil {
			return
		}
		_, err := c.socket.Write(batch.Bytes())
		batch.Reset()
		writeBuffers.Put(batch)
		if !c.afterWrite(err) {
			return
		}
	}
}

// takeBatch returns the frames to write next. If there are none it returns nil, and the writer must end.
//
// A request is encoded only here, so one that is cancelled while the socket is blocked is never sent.
func (c *Conn) takeBatch() *bytes.Buffer {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.out.Len() < batchBytes && c.hasStreamFrames() {
		if c.waiting.first != nil {
			c.queueHeaders(c.waiting.first)
		} else {
			c.queueData(c.uploading.first)
		}
	}
	if c.out.Len() == 0 || c.closed {
		c.stopWriter()
		return nil
	}
	batch := c.out
	c.out, c.queuedAcks = writeBuffers.Get().(*bytes.Buffer), 0
	return batch
}

// afterWrite reports whether the writer has more to do.
func (c *Conn) afterWrite(err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err != nil:
		// The reader ends the connection, since it may still find responses, or a TLS alert that says more than err. c.out
		// stays set, so no writer starts again.
		c.retire(err)
		time.AfterFunc(closeTimeout, func() { c.fail(err) })
		return false
	case c.out.Len() == 0 && !c.hasStreamFrames():
		c.stopWriter()
		return false
	}
	return true
}

// The methods below require c.mu.

func (c *Conn) startWriter() {
	if c.out == nil {
		c.out = writeBuffers.Get().(*bytes.Buffer)
		go c.runWriter()
	}
}

func (c *Conn) stopWriter() {
	c.out.Reset()
	writeBuffers.Put(c.out)
	c.out = nil
	if c.closing {
		c.closeNow(ErrClosed)
	}
}

func (c *Conn) hasStreamFrames() bool {
	return c.waiting.first != nil || c.uploading.first != nil && c.sendWindow > 0
}

func (c *Conn) queuePreface() {
	c.startWriter()
	c.out.WriteString(http2.ClientPreface)
	c.bytes.Sent += int64(len(http2.ClientPreface))
	_ = c.framer.WriteSettings(
		http2.Setting{ID: http2.SettingEnablePush, Val: 0},
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: streamWindow},
		http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: uint32(c.options.MaxHeaderBytes)},
	)
	_ = c.framer.WriteWindowUpdate(0, connectionWindow-defaultWindow)
}

// askForSignOfLife counts a stream that is cancelled on a silent connection, and makes a live server send a frame.
func (c *Conn) askForSignOfLife() {
	if c.unconfirmed == 0 {
		_ = c.framer.WritePing(false, [8]byte{})
	}
	c.unconfirmed++
}

// queueHeaders opens a stream, if the server's settings allow it.
func (c *Conn) queueHeaders(s *Stream) {
	switch {
	case len(c.streams) >= c.maxStreams:
		// The limit has fallen since the stream was reserved.
		s.finish(UnprocessedError{ResetError{http2.ErrCodeRefusedStream}})
		return
	case s.request.headerBytes() > c.maxHeaderBytes:
		s.finish(ErrRequestTooLarge)
		return
	}
	s.leaveQueue()
	s.id, s.sendWindow = c.nextID, c.initialWindow
	c.nextID += 2
	c.streams[s.id] = s
	// The framer counts for the connection, and these frames are the stream's.
	before := c.bytes.Sent
	c.queueHeaderBlock(s.id, c.encoder.encode(&s.request), s.unsent == "")
	s.bytes.Sent, c.bytes.Sent = c.bytes.Sent-before, before
	s.scheduleUpload()
	if c.nextID > maxStreamID {
		c.retire(ErrClosed)
	}
}

func (c *Conn) queueHeaderBlock(id uint32, block []byte, endsStream bool) {
	n := min(len(block), maxFrameBytes)
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: id, BlockFragment: block[:n], EndStream: endsStream, EndHeaders: n == len(block),
	})
	for n < len(block) {
		block = block[n:]
		n = min(len(block), maxFrameBytes)
		_ = c.framer.WriteContinuation(id, n == len(block), block[:n])
	}
}

// queueData adds one frame of a request's body, and moves the stream to the end of the queue. It does not use the
// framer, which would copy the body twice more.
func (c *Conn) queueData(s *Stream) {
	n := min(int64(len(s.unsent)), maxFrameBytes, s.sendWindow, c.sendWindow)
	data := s.unsent[:n]
	s.unsent = s.unsent[n:]
	s.sendWindow -= n
	c.sendWindow -= n

	header := [frameHeaderBytes]byte{1: byte(n >> 8), 2: byte(n), 3: byte(http2.FrameData)}
	if s.unsent == "" {
		header[4] = byte(http2.FlagDataEndStream)
	}
	binary.BigEndian.PutUint32(header[5:], s.id)
	c.out.Write(header[:])
	c.out.WriteString(data)
	s.bytes.Sent += frameHeaderBytes + n

	s.scheduleUpload()
	if s.unsent == "" && s.complete {
		s.finish(nil)
	}
}

// scheduleUpload puts an open stream at the end of the queue for DATA if it has some and its window is open, and
// otherwise takes it out.
func (s *Stream) scheduleUpload() {
	s.leaveQueue()
	if s.unsent != "" && s.sendWindow > 0 {
		s.conn.uploading.push(s)
		s.conn.startWriter()
	}
}

// streamQueue is a list that is linked through its streams, so that it allocates nothing and any stream can leave it.
type streamQueue struct{ first, last *Stream }

func (q *streamQueue) push(s *Stream) {
	s.queue, s.previous = q, q.last
	if q.last == nil {
		q.first = s
	} else {
		q.last.next = s
	}
	q.last = s
}

func (s *Stream) leaveQueue() {
	q := s.queue
	if q == nil {
		return
	}
	if s.previous == nil {
		q.first = s.next
	} else {
		s.previous.next = s.next
	}
	if s.next == nil {
		q.last = s.previous
	} else {
		s.next.previous = s.previous
	}
	s.queue, s.previous, s.next = nil, nil, nil
}
