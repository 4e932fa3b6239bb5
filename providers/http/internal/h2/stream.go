package h2

import (
	"bytes"
	"io"
	"math"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/simload/simload/providers/internal/traffic"
)

// Field is one header. It is an alias, so that a caller's slices need no conversion.
type Field = struct{ Name, Value string }

// Request is a request. Its fields must be valid in HTTP, and must not change until its stream has ended.
type Request struct {
	Method, Scheme, Authority, Path string
	// Fields may be written as for HTTP/1.1. Names are sent in lower case, and those that HTTP/2 forbids are left out.
	Fields []Field
	Body   string
	// TraceParent, if set, is sent as the last header.
	TraceParent string
	// DiscardBody says that the response's body is only to be counted, but for its first bytes: KeepOfFailure of them if
	// the status is 400 or above, and otherwise KeepOfSuccess.
	DiscardBody                  bool
	KeepOfSuccess, KeepOfFailure int
}

// maxPooledBytes is the size of the largest body or list of headers whose memory is kept for another stream.
const maxPooledBytes = 64 << 10

// Stream is one request and its response. Its owner calls Send, then Head, then either ReadAll or Read, and at last
// Close, End or Release.
type Stream struct {
	conn    *Conn
	changed sync.Cond // wakes the owner; its lock is conn.mu, which guards the fields below

	id             uint32 // zero until the HEADERS frame is encoded
	request        Request
	framesBefore   uint64 // conn.framesRead when Send was called
	unsent         string // the rest of the request's body
	sendWindow     int64
	queue          *streamQueue // the queue that the stream is in, or nil
	previous, next *Stream

	headerBytes   int // the size of all header lists so far, which is zero until the server begins to answer
	status        int // zero until the final response's headers have arrived
	fields        []Field
	length        int // what content-length promises, or unknownLength
	size          int // the bytes of the body that have arrived
	body          bytes.Buffer
	receiveWindow int
	// If collecting is set, the first keep bytes of the body are kept and the rest dropped, and the server never has to
	// wait for the owner. A body of more than maxSize bytes is an error.
	collecting    bool
	keep, maxSize int

	bytes traffic.Bytes // of the stream's frames

	complete bool // the whole response has arrived
	finished bool // the connection has no more to do with the stream
	err      error
}

var streamPool = sync.Pool{New: func() any { return new(Stream) }}

func (c *Conn) newStream() *Stream {
	s := streamPool.Get().(*Stream)
	s.conn, s.changed.L = c, &c.mu
	s.receiveWindow, s.keep, s.maxSize = streamWindow, math.MaxInt, math.MaxInt
	c.active++
	return s
}

// Send queues the request, and returns at once. Head reports any failure.
func (s *Stream) Send(r *Request) {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired != nil {
		s.finish(UnprocessedError{c.retired})
	}
	if s.finished {
		return
	}
	s.request, s.unsent, s.framesBefore = *r, r.Body, c.framesRead
	if r.DiscardBody {
		s.collecting, s.keep = true, r.KeepOfSuccess
	}
	c.waiting.push(s)
	c.startWriter()
}

// Head waits for the final response's status and headers. Names are in lower case. The slice is valid until Release.
func (s *Stream) Head() (status int, fields []Field, err error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for s.status == 0 && !s.finished {
		s.changed.Wait()
	}
	if s.status == 0 {
		return 0, nil, s.err
	}
	return s.status, s.fields, nil
}

// ReadAll waits for the end of the response, and returns the first keep bytes of its body, and the size of all of it.
// If strict is set, a longer body is an error. If the server has accepted the request, ReadAll also waits until the
// request's body has been sent. With an error, it returns what had come. The body is valid until Release.
func (s *Stream) ReadAll(keep int, strict bool) (body []byte, size int, err error) {
	err = s.collect(keep, strict)
	// The stream has finished, so the body can be read without the lock.
	return s.body.Bytes(), s.size, err
}

func (s *Stream) collect(keep int, strict bool) error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if strict {
		s.maxSize = keep
	}
	if max(s.size, s.length) > s.maxSize {
		s.reset(http2.ErrCodeCancel, ErrBodyTooLarge)
		return ErrBodyTooLarge
	}
	s.collecting, s.keep = true, min(s.keep, keep)
	s.body.Truncate(min(s.body.Len(), keep))
	s.renewWindow()
	for !s.finished {
		s.changed.Wait()
	}
	return s.err
}

// Read reads the response's body as it arrives.
func (s *Stream) Read(p []byte) (int, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for s.body.Len() == 0 && !s.complete && !s.finished {
		s.changed.Wait()
	}
	switch {
	case s.body.Len() > 0:
		defer s.renewWindow()
		return s.body.Read(p)
	case s.complete:
		return 0, io.EOF
	}
	return 0, s.err
}

// Close cancels the stream, unless it has ended. It never waits for the server, and any goroutine may call it.
func (s *Stream) Close() error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.cancel()
	return nil
}

// Bytes returns how many bytes the stream's frames have taken so far.
func (s *Stream) Bytes() traffic.Bytes {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.bytes
}

// End closes the stream. It returns the bytes of its frames, and those of the connection's frames that belong to no
// open stream, if no other stream's End has returned them.
func (s *Stream) End() traffic.Bytes {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.cancel()
	s.bytes.Add(s.conn.bytes.Take())
	return s.bytes.Take()
}

// Release closes the stream and keeps its memory for another. No goroutine may use the stream afterwards.
func (s *Stream) Release() {
	s.Close()
	if s.body.Cap() > maxPooledBytes || s.headerBytes > maxPooledBytes {
		return
	}
	s.body.Reset()
	clear(s.fields)
	*s = Stream{body: s.body, fields: s.fields[:0]}
	streamPool.Put(s)
}

// The methods below require conn.mu.

func (s *Stream) cancel() {
	if s.finished {
		return
	}
	if s.request.Method != "" && s.framesBefore == s.conn.framesRead {
		s.conn.askForSignOfLife()
	}
	if s.id == 0 {
		s.finish(UnprocessedError{ErrClosed})
		return
	}
	s.reset(http2.ErrCodeCancel, ErrClosed)
	// Even a complete response does not count if the owner gave up on the upload.
	s.err = ErrClosed
}

// finish ends the stream and frees its place on the connection. It ignores err if the response is complete.
func (s *Stream) finish(err error) {
	if s.finished {
		return
	}
	s.finished = true
	if !s.complete {
		s.err = err
	}
	s.leaveQueue()
	s.changed.Signal()

	c := s.conn
	delete(c.streams, s.id)
	c.active--
	if c.active == 0 {
		c.idleSince = time.Now()
		if c.draining {
			c.retire(ErrClosed)
		}
	}
	c.notify()
	c.closeIfDrained()
}

// reset ends an open stream, and tells the server.
func (s *Stream) reset(code http2.ErrCode, err error) {
	if !s.finished {
		_ = s.conn.framer.WriteRSTStream(s.id, code)
		s.finish(err)
	}
}

// finishUnprocessed ends a stream that the server says it has not processed. A server that has begun to answer is not
// believed.
func (s *Stream) finishUnprocessed(cause error) {
	if s.headerBytes == 0 {
		cause = UnprocessedError{cause}
	}
	s.finish(cause)
}

// receiveHeaders handles a header list, which is an interim response, the final response or the trailers.
func (s *Stream) receiveHeaders(list *headerList, endsStream bool) {
	s.headerBytes += max(list.size, 1)
	isTrailers := s.status != 0
	switch {
	case s.complete:
		s.reset(http2.ErrCodeStreamClosed, ErrProtocol)
	case s.headerBytes > s.conn.options.MaxHeaderBytes:
		s.reset(http2.ErrCodeCancel, ErrHeadersTooLarge)
	case list.malformed, isTrailers != (list.status == 0):
		s.reset(http2.ErrCodeProtocol, ErrProtocol)
	case isTrailers && endsStream:
		s.receiveEnd()
	case list.status >= http.StatusOK:
		s.receiveHead(list, endsStream)
	case isTrailers, endsStream, list.status == http.StatusSwitchingProtocols:
		s.reset(http2.ErrCodeProtocol, ErrProtocol)
	}
}

func (s *Stream) receiveHead(list *headerList, endsStream bool) {
	s.length = list.length
	if s.request.DiscardBody && list.status >= http.StatusBadRequest {
		s.keep = s.request.KeepOfFailure
	}
	if s.request.Method == http.MethodHead || list.status == http.StatusNoContent ||
		list.status == http.StatusNotModified {
		// Such a response has no body, whatever its content-length says.
		s.length, s.keep = unknownLength, 0
	} else if list.badLength {
		s.reset(http2.ErrCodeProtocol, ErrBadLength)
		return
	}
	s.status = list.status
	s.fields, list.fields = list.fields, s.fields
	s.changed.Signal()
	if endsStream {
		s.receiveEnd()
	}
}

func (s *Stream) receiveData(f *http2.DataFrame) {
	data := f.Data()
	s.size += len(data)
	s.receiveWindow -= int(f.Length)
	switch {
	case s.complete:
		s.reset(http2.ErrCodeStreamClosed, ErrProtocol)
	case s.status == 0, s.length != unknownLength && s.size > s.length:
		s.reset(http2.ErrCodeProtocol, ErrProtocol)
	case s.receiveWindow < 0:
		s.reset(http2.ErrCodeFlowControl, ErrProtocol)
	case s.size > s.maxSize:
		s.reset(http2.ErrCodeCancel, ErrBodyTooLarge)
	default:
		s.storeData(data, f.StreamEnded())
	}
}

func (s *Stream) storeData(data []byte, endsStream bool) {
	s.body.Write(data[:min(len(data), s.keep-s.body.Len())])
	if endsStream {
		s.receiveEnd()
		return
	}
	s.renewWindow()
	if !s.collecting {
		s.changed.Signal()
	}
}

// receiveEnd handles the end of the response. An upload goes on only if the server has accepted the request.
func (s *Stream) receiveEnd() {
	s.complete = s.size >= s.length
	switch {
	case !s.complete && s.unsent == "":
		s.finish(io.ErrUnexpectedEOF)
	case !s.complete:
		s.reset(http2.ErrCodeProtocol, io.ErrUnexpectedEOF)
	case s.unsent == "":
		s.finish(nil)
	case s.status >= http.StatusMultipleChoices:
		s.reset(http2.ErrCodeCancel, nil)
	default:
		s.changed.Signal()
	}
}

// renewWindow lets the server send more, once half of the stream's window can be given back.
func (s *Stream) renewWindow() {
	increment := streamWindow - s.receiveWindow
	if !s.collecting {
		increment -= s.body.Len()
	}
	if increment >= streamWindow/2 && !s.complete && !s.finished {
		s.receiveWindow += increment
		_ = s.conn.framer.WriteWindowUpdate(s.id, uint32(increment))
	}
}
