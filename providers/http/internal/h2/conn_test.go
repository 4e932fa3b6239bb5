package h2

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
)

// violations are frames that end the connection, while stream 1 is open, and the code of the client's GOAWAY.
var violations = map[string]struct {
	send func(f frames)
	code string
}{
	"data on an idle stream":    {func(f frames) { f.data(3, end, "a") }, "PROTOCOL_ERROR"},
	"headers on an even stream": {func(f frames) { f.headers(2, end, ok) }, "PROTOCOL_ERROR"},
	"reset of an idle stream":   {func(f frames) { _ = f.WriteRSTStream(3, 0) }, "PROTOCOL_ERROR"},
	"data on stream 0":          {func(f frames) { f.data(0, end, "a") }, "PROTOCOL_ERROR"},
	"push": {func(f frames) {
		_ = f.WritePushPromise(http2.PushPromiseParam{StreamID: 1, PromiseID: 2, EndHeaders: true})
	}, "PROTOCOL_ERROR"},
	"push enabled":       {func(f frames) { f.set(http2.SettingEnablePush, 1) }, "PROTOCOL_ERROR"},
	"tiny frame size":    {func(f frames) { f.set(http2.SettingMaxFrameSize, 100) }, "PROTOCOL_ERROR"},
	"stray continuation": {func(f frames) { _ = f.WriteContinuation(1, true, nil) }, "PROTOCOL_ERROR"},
	"interrupted headers": {func(f frames) {
		_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: 1})
		_ = f.WritePing(false, [8]byte{})
	}, "PROTOCOL_ERROR"},
	"too much padding": {func(f frames) {
		_ = f.WriteRawFrame(http2.FrameHeaders, http2.FlagHeadersPadded|http2.FlagHeadersEndHeaders, 1, []byte{9, 0x88})
	}, "PROTOCOL_ERROR"},
	"no room for padding": {func(f frames) { _ = f.WriteRawFrame(http2.FrameData, http2.FlagDataPadded, 1, nil) },
		"PROTOCOL_ERROR"},
	"large frame": {func(f frames) { _ = f.WriteData(1, end, make([]byte, maxFrameBytes+1)) }, "FRAME_SIZE_ERROR"},
	"bad index": {func(f frames) {
		_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte{0xf0}, EndHeaders: true})
	}, "COMPRESSION_ERROR"},
	"truncated block": {func(f frames) {
		_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: f.encode(ok, "a=b")[:3], EndHeaders: true})
	}, "COMPRESSION_ERROR"},
	"connection window too large": {func(f frames) { _ = f.WriteWindowUpdate(0, maxWindow) }, "FLOW_CONTROL_ERROR"},
	"initial window too large": {func(f frames) {
		_ = f.WriteWindowUpdate(1, 1)
		f.set(http2.SettingInitialWindowSize, maxWindow)
	}, "FLOW_CONTROL_ERROR"},
}

func TestViolationsEndTheConnection(t *testing.T) {
	for name, c := range violations {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *script) {
				stream := s.get(1)
				c.send(s.frames)
				s.expect("GOAWAY "+c.code, "closed")
				s.expectOutcome(stream, ErrProtocol.Error())
				equal(t, "stream", s.conn.Reserve(), nil)
			})
		})
	}
}

func TestTheServerMustBeginWithSettings(t *testing.T) {
	for _, begin := range []func(*script){
		func(s *script) { s.headers(1, end, ok) },
		func(s *script) { _ = s.WriteSettingsAck() },
		func(s *script) { _, _ = io.WriteString(s.socket, "HTTP/1.1 400 Bad Request\r\n\r\n") },
	} {
		playFromStart(t, Options{}, func(s *script) {
			stream := s.send(request("GET", ""))
			begin(s)
			s.expectOutcome(stream, ErrProtocol.Error())
		})
	}
}

func TestAnEndlessHeaderBlockEndsTheConnection(t *testing.T) {
	play(t, func(s *script) {
		stream, other := s.get(1), s.get(3)
		for err := s.WriteHeaders(http2.HeadersFrameParam{StreamID: 1}); err == nil; {
			err = s.WriteContinuation(1, false, nil)
		}
		s.expect("RST_STREAM 1 CANCEL", "GOAWAY ENHANCE_YOUR_CALM", "closed")
		s.expectOutcome(stream, ErrHeadersTooLarge.Error())
		s.expectOutcome(other, ErrProtocol.Error())
	})
}

func TestGoAwayEndsOnlyLaterStreams(t *testing.T) {
	play(t, func(s *script) {
		kept, answering, dropped, reserved := s.get(1), s.get(3), s.get(5), s.reserve()
		s.headers(3, more, ok)
		_ = s.WriteGoAway(maxStreamID, http2.ErrCodeNo, nil)
		s.expect()
		equal(t, "stream", s.conn.Reserve(), nil)
		reserved.Send(request("GET", ""))
		s.expectOutcome(reserved, UnprocessedError{ErrGoAway}.Error())

		_ = s.WriteGoAway(1, http2.ErrCodeNo, []byte("a secret"))
		s.expectOutcome(dropped, UnprocessedError{ErrGoAway}.Error())
		s.expectOutcome(answering, ErrGoAway.Error())
		s.expect()
		s.headers(1, more, ok)
		s.data(1, end, "hi")
		s.expect("GOAWAY NO_ERROR", "closed")
		s.expectOutcome(kept, "200 [] hi")
	})
}

func TestOnlyUnwrittenRequestsAreUnprocessedWhenTheServerCloses(t *testing.T) {
	play(t, func(s *script) {
		answered, written := s.get(1), s.get(3)
		s.headers(1, end, ok)
		defer s.stopReading()()
		unwritten := s.send(request("GET", ""))
		s.socket.Close()
		s.expectOutcome(answered, "200 [] ")
		s.expectOutcome(written, io.ErrUnexpectedEOF.Error())
		equal(t, "unprocessed", strings.HasPrefix(outcome(unwritten), "the request was not processed"), true)
	})
}

func TestTheLastStreamIDClosesTheConnection(t *testing.T) {
	play(t, func(s *script) {
		s.conn.nextID = maxStreamID
		last, late := s.reserve(), s.reserve()
		last.Send(request("GET", ""))
		late.Send(request("GET", ""))
		s.expect(fmt.Sprint("HEADERS ", maxStreamID, " end"))
		s.expectOutcome(late, UnprocessedError{ErrClosed}.Error())
		s.headers(maxStreamID, end, ok)
		s.expectOutcome(last, "200 [] ")
		s.expect("GOAWAY NO_ERROR", "closed")
	})
}

func TestADrainingConnectionCarriesTheStreamsThatWereReserved(t *testing.T) {
	play(t, func(s *script) {
		first, second := s.reserve(), s.reserve()
		s.conn.Drain()
		equal(t, "third stream", s.conn.Reserve(), nil)
		for i, stream := range []*Stream{first, second} {
			id := uint32(2*i + 1)
			stream.Send(request("GET", ""))
			s.expect(fmt.Sprint("HEADERS ", id, " end"))
			s.headers(id, end, ok)
			s.expectOutcome(stream, "200 [] ")
		}
		s.expect("GOAWAY NO_ERROR", "closed")
	})
}

func TestTheLimitOnStreamsMayChange(t *testing.T) {
	play(t, func(s *script) {
		s.get(1)
		reserved := s.reserve()
		equal(t, "third stream", s.conn.Reserve(), nil)
		s.set(http2.SettingMaxConcurrentStreams, 1)
		s.expect("SETTINGS ack")
		reserved.Send(request("GET", ""))
		s.expectOutcome(reserved, UnprocessedError{ResetError{http2.ErrCodeRefusedStream}}.Error())

		changes := s.changes.Load()
		s.set(http2.SettingMaxConcurrentStreams, 2)
		s.expect("SETTINGS ack")
		equal(t, "changes", s.changes.Load(), changes+1)
		s.expectUsable(3)
	}, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 2})
}

func TestTheLimitOnStreamsBeforeAndWithoutASetting(t *testing.T) {
	for assumed, want := range map[int]int{0: usualMaxStreams, 3: 3, 500: usualMaxStreams} {
		playFromStart(t, Options{MaxStreams: assumed}, func(s *script) {
			equal(t, "before", s.conn.MaxStreams(), want)
			_ = s.WriteSettings()
			synctest.Wait()
			equal(t, "after", s.conn.MaxStreams(), unlimitedMaxStreams)
		})
	}
}

func TestSettingsBoundARequestsHeaders(t *testing.T) {
	play(t, func(s *script) {
		r := request("GET", "")
		r.Fields = []Field{{"a", strings.Repeat("x", 500)}}
		s.expectOutcome(s.send(r), ErrRequestTooLarge.Error())
		s.expectUsable(1)

		s.set(http2.SettingHeaderTableSize, 0)
		s.expect("SETTINGS ack")
		const sizeUpdateToZero = 0x20
		equal(t, "first byte", s.conn.encoder.encode(request("GET", ""))[0], sizeUpdateToZero)
	}, http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: 500})
}

func TestRequestsAreCancelledWhileTheServerDoesNotRead(t *testing.T) {
	play(t, func(s *script) {
		written := s.get(1)
		resume := s.stopReading()
		first, cancelled, last := s.send(request("GET", "")), s.send(request("POST", "abc")), s.send(request("GET", ""))
		written.Close()
		cancelled.Close()
		s.expectOutcome(written, ErrClosed.Error())
		s.expectOutcome(cancelled, UnprocessedError{ErrClosed}.Error())
		resume()
		s.expect("PING ack blocking", "RST_STREAM 1 CANCEL", "PING", "HEADERS 3 end", "HEADERS 5 end")

		defer s.stopReading()()
		s.conn.Close()
		s.expectOutcome(first, ErrClosed.Error())
		s.expectOutcome(last, ErrClosed.Error())
	})
}

func TestAFloodOfPingsThatAreNotReadEndsTheConnection(t *testing.T) {
	play(t, func(s *script) {
		stream := s.get(1)
		defer s.stopReading()()
		pings, began := 0, time.Now()
		for s.WritePing(false, [8]byte{}) == nil {
			pings++
		}
		equal(t, "pings", pings, maxQueuedAcks+1)
		equal(t, "wait for the last write", time.Since(began), closeTimeout)
		s.expectOutcome(stream, ErrProtocol.Error())
	})
}

func TestASilentConnectionIsGivenUp(t *testing.T) {
	play(t, func(s *script) {
		first, second := s.get(1), s.get(3)
		first.Close()
		s.expect("PING", "RST_STREAM 1 CANCEL")
		equal(t, "stream before the answer", s.conn.Reserve(), nil)
		_ = s.WritePing(true, [8]byte{})
		second.Close()
		synctest.Wait()
		_ = s.WritePing(true, [8]byte{})
		s.sent()

		for _, stream := range []*Stream{s.get(5), s.get(7)} {
			stream.Close()
		}
		s.expect("PING", "RST_STREAM 5 CANCEL", "RST_STREAM 7 CANCEL")
		equal(t, "stream", s.conn.Reserve(), nil)
		equal(t, "closed", s.conn.Closed(), true)
	}, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 2})
}

func TestIdleTime(t *testing.T) {
	playFromStart(t, Options{IdleTimeout: time.Minute}, func(s *script) {
		_ = s.WriteSettings()
		s.sent()
		s.expectUsable(1)
		time.Sleep(59 * time.Second)
		stream := s.get(3)
		time.Sleep(time.Hour) // a connection with a stream is not idle
		equal(t, "unanswered", fmt.Sprint(s.conn.Resumed()), "59s 1h0m0s")
		s.expectUsable(5)
		equal(t, "answered", fmt.Sprint(s.conn.Resumed()), "0s 1h0m0s")
		stream.Release()
		time.Sleep(time.Minute)
		equal(t, "stream", s.conn.Reserve(), nil)
		s.expect("RST_STREAM 3 CANCEL", "closed")
	})
}

func TestTheConnectionsWindowIsRenewedEvenForEndedStreams(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends half a gigabyte")
	}
	play(t, func(s *script) {
		s.expectUsable(1)
		for frame, n := make([]byte, maxFrameBytes), 0; n < connectionWindow/2; n += len(frame) {
			_ = s.WriteData(1, more, frame)
		}
		s.expect(fmt.Sprint("WINDOW_UPDATE 0 ", connectionWindow/2))
	})
}
