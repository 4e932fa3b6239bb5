package h2

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const testHeaderLimit = 20_000

// frames writes a server's frames.
type frames struct {
	*http2.Framer
	encoder *hpack.Encoder
	block   *bytes.Buffer
}

func newFrames(to io.Writer) frames {
	f := frames{Framer: http2.NewFramer(to, nil), block: new(bytes.Buffer)}
	f.AllowIllegalWrites = true
	f.encoder = hpack.NewEncoder(f.block)
	return f
}

// encode returns the header block of fields that are written as "name=value".
func (f frames) encode(fields ...string) []byte {
	f.block.Reset()
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		_ = f.encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	return f.block.Bytes()
}

// These say whether a frame ends its stream.
const more, end = false, true

// headers sends a header block in fragments of 1,000 bytes.
func (f frames) headers(id uint32, endsStream bool, fields ...string) {
	fragments := slices.Collect(slices.Chunk(f.encode(fields...), 1000))
	for i, fragment := range fragments {
		isLast := i == len(fragments)-1
		if i == 0 {
			_ = f.WriteHeaders(http2.HeadersFrameParam{
				StreamID: id, BlockFragment: fragment, EndStream: endsStream, EndHeaders: isLast,
			})
		} else {
			_ = f.WriteContinuation(id, isLast, fragment)
		}
	}
}

func (f frames) data(id uint32, endsStream bool, text string) {
	for len(text) > maxFrameBytes {
		_ = f.WriteData(id, more, []byte(text[:maxFrameBytes]))
		text = text[maxFrameBytes:]
	}
	_ = f.WriteData(id, endsStream, []byte(text))
}

func (f frames) set(id http2.SettingID, value uint32) {
	_ = f.WriteSettings(http2.Setting{ID: id, Val: value})
}

// script is a connection to a server whose every frame the test writes. It runs on virtual time.
type script struct {
	frames
	t       *testing.T
	conn    *Conn
	spare   *Stream // the stream that came with the connection, until it is used
	socket  net.Conn
	changes atomic.Int32
	seen    chan string // a description of each frame from the client
	allowed chan struct{}
	fields  []string // the last request's header list
}

// play runs a test on a connection whose settings have been exchanged.
func play(t *testing.T, test func(*script), settings ...http2.Setting) {
	t.Helper()
	playFromStart(t, Options{}, func(s *script) {
		_ = s.WriteSettings(settings...)
		s.expect("SETTINGS", "WINDOW_UPDATE 0 1073676289", "SETTINGS ack")
		test(s)
	})
}

func playFromStart(t *testing.T, options Options, test func(*script)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		s := &script{
			frames: newFrames(server), t: t, socket: server, seen: make(chan string, 1000), allowed: make(chan struct{}),
		}
		close(s.allowed)
		options.MaxHeaderBytes, options.Changed = testHeaderLimit, func() { s.changes.Add(1) }
		s.conn, s.spare = NewConn(client, options)
		go s.listen()
		defer s.conn.Close()
		test(s)
	})
}

func (s *script) listen() {
	preface := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(s.socket, preface); err != nil || string(preface) != http2.ClientPreface {
		s.seen <- "no preface"
		return
	}
	framer := http2.NewFramer(nil, s.socket)
	framer.SetMaxReadFrameSize(maxFrameBytes)
	framer.ReadMetaHeaders = hpack.NewDecoder(defaultTableSize, nil)
	for {
		frame, err := framer.ReadFrame()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) {
			s.seen <- "closed"
			return
		} else if err != nil {
			s.seen <- err.Error()
			return
		}
		allowed := s.allowed
		s.seen <- s.describe(frame)
		<-allowed
	}
}

func (s *script) describe(frame http2.Frame) string {
	h := frame.Header()
	suffix := map[bool]string{true: " end"}[h.Flags.Has(http2.FlagDataEndStream)]
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		s.fields = nil
		for _, field := range f.Fields {
			s.fields = append(s.fields, field.Name+"="+field.Value)
		}
		return fmt.Sprint("HEADERS ", h.StreamID, suffix)
	case *http2.DataFrame:
		return fmt.Sprint("DATA ", h.StreamID, " ", len(f.Data()), suffix)
	case *http2.WindowUpdateFrame:
		return fmt.Sprint("WINDOW_UPDATE ", h.StreamID, " ", f.Increment)
	case *http2.RSTStreamFrame:
		return fmt.Sprint("RST_STREAM ", h.StreamID, " ", f.ErrCode)
	case *http2.GoAwayFrame:
		return fmt.Sprint("GOAWAY ", f.ErrCode)
	case *http2.PingFrame:
		if f.IsAck() {
			return "PING ack " + string(f.Data[:])
		}
	}
	return h.Type.String() + map[bool]string{true: " ack"}[h.Flags.Has(http2.FlagSettingsAck)]
}

// stopReading makes the server stop reading, with the client's writer blocked. It returns a function that undoes that.
func (s *script) stopReading() (resume func()) {
	synctest.Wait()
	allowed := make(chan struct{})
	s.allowed = allowed
	_ = s.WritePing(false, [8]byte([]byte("one more")))
	s.expect("PING ack one more")
	_ = s.WritePing(false, [8]byte([]byte("blocking")))
	synctest.Wait()
	return func() { close(allowed) }
}

// sent returns the frames that the client has sent since the last call, once it has nothing more to do.
func (s *script) sent() (seen []string) {
	synctest.Wait()
	for len(s.seen) > 0 {
		seen = append(seen, <-s.seen)
	}
	return seen
}

func (s *script) expect(want ...string) {
	s.t.Helper()
	if got := s.sent(); !slices.Equal(got, want) {
		s.t.Errorf("the client sent %q, want %q", got, want)
	}
}

func (s *script) reserve() (stream *Stream) {
	s.t.Helper()
	stream, s.spare = s.spare, nil
	if stream == nil {
		stream = s.conn.Reserve()
	}
	if stream == nil {
		s.t.Fatal("the connection has no free stream")
	}
	return stream
}

func request(method, body string) *Request {
	return &Request{Method: method, Scheme: "https", Authority: "shop.test", Path: "/", Body: body}
}

// send sends a request, and waits until the client has written what it can.
func (s *script) send(r *Request) *Stream {
	s.t.Helper()
	stream := s.reserve()
	stream.Send(r)
	synctest.Wait()
	return stream
}

// get sends a GET, and checks that only its HEADERS frame goes out.
func (s *script) get(id int) *Stream {
	s.t.Helper()
	stream := s.send(request("GET", ""))
	s.expect(fmt.Sprint("HEADERS ", id, " end"))
	return stream
}

// outcome waits for a stream's response, and returns it as text, or else the error's text.
func outcome(s *Stream) string {
	status, fields, err := s.Head()
	if err != nil {
		return err.Error()
	}
	body, _, err := s.ReadAll(100, true)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %v %s", status, fields, body)
}

func (s *script) expectOutcome(stream *Stream, want string) {
	s.t.Helper()
	if got := outcome(stream); got != want {
		s.t.Errorf("the outcome is %q, want %q", got, want)
	}
}

// expectUsable checks that the connection carries another exchange, on the stream with the given id.
func (s *script) expectUsable(id int) {
	s.t.Helper()
	stream := s.get(id)
	s.headers(uint32(id), end, ":status=200", "a=b")
	s.expectOutcome(stream, "200 [{a b}] ")
	stream.Release()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
