package h2

import (
	"bufio"
	"errors"
	"io"
	"math"

	"golang.org/x/net/http2"
)

const (
	readBufferBytes = 4 << 10
	// maxQueuedAcks bounds the answers to PING and SETTINGS that wait for a server that does not read them.
	maxQueuedAcks = 10_000
)

// These are the usual connection errors (RFC 9113, 5.4.1).
const (
	errProtocol    = http2.ConnectionError(http2.ErrCodeProtocol)
	errFlowControl = http2.ConnectionError(http2.ErrCodeFlowControl)
	errExcess      = http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)
)

// reader is the state of the goroutine that reads a connection's frames.
type reader struct {
	conn      *Conn
	buffer    *bufio.Reader
	framer    *http2.Framer
	decoder   *responseDecoder
	socketErr error // the error that reading the socket has returned
	received  int   // the bytes of DATA since the connection's window was last renewed
	uncounted int   // the bytes that have been read from the socket, and are in no count yet
}

func newReader(c *Conn) *reader {
	r := &reader{conn: c, decoder: newResponseDecoder(c.options.MaxHeaderBytes)}
	r.buffer = bufio.NewReaderSize(r, readBufferBytes)
	r.framer = http2.NewFramer(nil, r.buffer)
	r.framer.SetMaxReadFrameSize(maxFrameBytes)
	r.framer.SetReuseFrames()
	return r
}

// Read reads the socket and notes its error, since the framer also returns io.ErrUnexpectedEOF for a malformed frame.
func (r *reader) Read(p []byte) (int, error) {
	n, err := r.conn.socket.Read(p)
	if n == 0 {
		r.socketErr = err
		return 0, err
	}
	r.uncounted += n
	// The socket repeats its error at the next read.
	return n, nil
}

func (r *reader) run() {
	var err error
	for err == nil {
		err = r.readFrame()
	}
	r.conn.mu.Lock()
	r.conn.bytes.Received += int64(r.uncounted)
	r.conn.mu.Unlock()
	if r.socketErr != nil {
		r.conn.fail(r.socketErr)
		return
	}
	code := http2.ErrCodeProtocol
	if violation, ok := errors.AsType[http2.ConnectionError](err); ok {
		code = http2.ErrCode(violation)
	} else if errors.Is(err, http2.ErrFrameTooLarge) {
		code = http2.ErrCodeFrameSize
	}
	r.conn.mu.Lock()
	defer r.conn.mu.Unlock()
	r.conn.closeAfterGoAway(code, ErrProtocol)
}

// fail closes a connection whose socket has failed.
func (c *Conn) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.goingAway {
		err = ErrGoAway
	} else if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	c.closeNow(err)
}

// readFrame reads and handles one frame, or all the frames of a header block. An error ends the connection.
func (r *reader) readFrame() error {
	header, err := r.framer.ReadFrameHeader()
	if err != nil {
		return err
	}
	frame, err := r.framer.ReadFrameForHeader(header)
	if headers, ok := frame.(*http2.HeadersFrame); ok {
		err = r.decoder.decode(headers, r.framer)
	}
	c := r.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	r.count(header.StreamID)
	switch {
	case c.closing:
		return ErrClosed
	case err != nil:
		return c.receiveInvalid(header, err)
	case c.framesRead == 0 && (header.Type != http2.FrameSettings || header.Flags.Has(http2.FlagSettingsAck)):
		return errProtocol
	}
	c.framesRead++
	if c.unconfirmed > 0 {
		c.unconfirmed = 0
		c.notify()
	}
	return r.receive(header, frame)
}

// The methods below require conn.mu.

// count adds the frames that have just been read to the bytes of their stream, or of the connection.
func (r *reader) count(id uint32) {
	bytes := &r.conn.bytes
	if s := r.conn.streams[id]; s != nil {
		bytes = &s.bytes
	}
	buffered := r.buffer.Buffered()
	bytes.Received += int64(r.uncounted - buffered)
	r.uncounted = buffered
}

// receiveInvalid handles a frame that could not be read or decoded. It returns nil if only one stream is affected.
func (c *Conn) receiveInvalid(header http2.FrameHeader, err error) error {
	s := c.streams[header.StreamID]
	if errors.Is(err, ErrHeadersTooLarge) {
		if s != nil {
			s.reset(http2.ErrCodeCancel, err)
		}
		return errExcess
	}
	// After any other invalid frame, such as HEADERS, the state of the connection is in doubt.
	invalid, ofStream := errors.AsType[http2.StreamError](err)
	if !ofStream || header.Type != http2.FrameWindowUpdate || c.isIdle(header.StreamID) {
		return err
	}
	if s != nil {
		s.reset(invalid.Code, ErrProtocol)
	}
	return nil
}

// isIdle reports whether a stream has never been opened. The server may open none, since push is disabled.
func (c *Conn) isIdle(id uint32) bool { return id%2 == 0 || id >= c.nextID }

// receive ignores PRIORITY and frames of unknown types.
func (r *reader) receive(header http2.FrameHeader, frame http2.Frame) error {
	c := r.conn
	switch f := frame.(type) {
	case *http2.DataFrame:
		r.renewWindow(int(header.Length))
		return r.receiveOnStream(header, f)
	case *http2.HeadersFrame, *http2.RSTStreamFrame:
		return r.receiveOnStream(header, f)
	case *http2.WindowUpdateFrame:
		if header.StreamID != 0 {
			return r.receiveOnStream(header, f)
		}
		return c.growWindow(int64(f.Increment))
	case *http2.SettingsFrame:
		return c.receiveSettings(f)
	case *http2.PingFrame:
		return c.receivePing(f)
	case *http2.GoAwayFrame:
		c.receiveGoAway(f.LastStreamID)
	case *http2.PushPromiseFrame:
		return errProtocol
	}
	return nil
}

// receiveOnStream ignores a frame for a stream that has ended, since it may have crossed the client's RST_STREAM.
func (r *reader) receiveOnStream(header http2.FrameHeader, frame http2.Frame) error {
	if r.conn.isIdle(header.StreamID) {
		return errProtocol
	}
	s := r.conn.streams[header.StreamID]
	if s == nil {
		return nil
	}
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		r.conn.resumedAfter = 0
		s.receiveHeaders(&r.decoder.list, header.Flags.Has(http2.FlagHeadersEndStream))
	case *http2.DataFrame:
		s.receiveData(f)
	case *http2.RSTStreamFrame:
		if f.ErrCode == http2.ErrCodeRefusedStream {
			s.finishUnprocessed(ResetError{f.ErrCode})
		} else {
			s.finish(ResetError{f.ErrCode})
		}
	case *http2.WindowUpdateFrame:
		if !s.growWindow(int64(f.Increment)) {
			s.reset(http2.ErrCodeFlowControl, ErrProtocol)
		}
	}
	return nil
}

func (r *reader) renewWindow(received int) {
	r.received += received
	if r.received >= connectionWindow/2 {
		_ = r.conn.framer.WriteWindowUpdate(0, uint32(r.received))
		r.received = 0
	}
}

func (c *Conn) growWindow(increment int64) error {
	c.sendWindow += increment
	if c.sendWindow > maxWindow {
		return errFlowControl
	}
	if c.hasStreamFrames() {
		c.startWriter()
	}
	return nil
}

// growWindow changes how much the stream may send, and reports whether the result is legal. It may be negative.
func (s *Stream) growWindow(increment int64) bool {
	s.sendWindow += increment
	s.scheduleUpload()
	return s.sendWindow <= maxWindow
}

func (c *Conn) receiveSettings(f *http2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	if c.framesRead == 1 {
		c.maxStreams = unlimitedMaxStreams
	}
	if err := f.ForeachSetting(c.applySetting); err != nil {
		return err
	}
	c.notify()
	_ = c.framer.WriteSettingsAck()
	return c.countAck()
}

func (c *Conn) applySetting(setting http2.Setting) error {
	if err := setting.Valid(); err != nil {
		return err
	}
	value := int(min(setting.Val, math.MaxInt32))
	switch setting.ID {
	case http2.SettingEnablePush:
		if value != 0 {
			return errProtocol
		}
	case http2.SettingMaxConcurrentStreams:
		c.maxStreams = value
	case http2.SettingMaxHeaderListSize:
		c.maxHeaderBytes = value
	case http2.SettingHeaderTableSize:
		c.encoder.setTableSize(setting.Val)
	case http2.SettingInitialWindowSize:
		return c.setInitialWindow(int64(value))
	}
	return nil
}

// setInitialWindow also moves the window of each open stream by the difference (RFC 9113, 6.9.2).
func (c *Conn) setInitialWindow(size int64) error {
	change := size - c.initialWindow
	c.initialWindow = size
	for _, s := range c.streams {
		if !s.growWindow(change) {
			return errFlowControl
		}
	}
	return nil
}

func (c *Conn) receivePing(f *http2.PingFrame) error {
	if f.IsAck() {
		return nil
	}
	_ = c.framer.WritePing(true, f.Data)
	return c.countAck()
}

func (c *Conn) countAck() error {
	c.queuedAcks++
	if c.queuedAcks > maxQueuedAcks {
		return errExcess
	}
	return nil
}

// receiveGoAway ends the streams after lastID, which the server has not processed. The others go on.
func (c *Conn) receiveGoAway(lastID uint32) {
	c.goingAway = true
	c.retire(ErrGoAway)
	for id, s := range c.streams {
		if id > lastID {
			s.finishUnprocessed(ErrGoAway)
		}
	}
}
