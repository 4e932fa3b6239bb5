package h2

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const ok = ":status=200"

// responses are what a server may send on stream 1. None of them affects the connection.
var responses = map[string]struct {
	method string
	send   func(f frames)
	want   string
	reset  string // the code of the client's RST_STREAM, if it sends one
}{
	"body": {send: func(f frames) {
		f.headers(1, more, ok, "content-length=3")
		f.data(1, more, "ab")
		f.data(1, more, "")
		f.data(1, end, "c")
	}, want: "200 [{content-length 3}] abc"},
	"padding and priority": {send: func(f frames) {
		_ = f.WriteHeaders(http2.HeadersFrameParam{
			StreamID: 1, BlockFragment: f.encode(ok), EndHeaders: true, PadLength: 9, Priority: http2.PriorityParam{Weight: 3},
		})
		_ = f.WritePriority(7, http2.PriorityParam{Weight: 1})
		_ = f.WriteRawFrame(0xfa, 0xff, 1, []byte("unknown"))
		_ = f.WriteDataPadded(1, end, []byte("hi"), make([]byte, 200))
	}, want: "200 [] hi"},
	"continuation": {send: func(f frames) { f.headers(1, end, ok, "a="+strings.Repeat("~", 2500)) },
		want: "200 [{a " + strings.Repeat("~", 2500) + "}] "},
	"interim responses and trailers": {send: func(f frames) {
		f.headers(1, more, ":status=100")
		f.headers(1, more, ":status=103", "link=x")
		f.headers(1, more, ok)
		f.data(1, more, "hi")
		f.headers(1, end, "checksum=1")
	}, want: "200 [] hi"},
	"HEAD": {method: "HEAD", send: func(f frames) { f.headers(1, end, ok, "content-length=900") },
		want: "200 [{content-length 900}] "},
	"304": {send: func(f frames) { f.headers(1, end, ":status=304", "content-length=900") },
		want: "304 [{content-length 900}] "},
	"repeated length": {send: func(f frames) {
		f.headers(1, more, ok, "content-length=1, 1")
		f.data(1, end, "a")
	}, want: "200 [{content-length 1, 1}] a"},
	"reset after the end": {send: func(f frames) {
		f.headers(1, end, ok)
		_ = f.WriteRSTStream(1, http2.ErrCodeRefusedStream)
	}, want: "200 [] "},

	"short body": {send: func(f frames) {
		f.headers(1, more, ok, "content-length=3")
		f.data(1, end, "ab")
	}, want: io.ErrUnexpectedEOF.Error()},
	"missing body": {send: func(f frames) { f.headers(1, end, ok, "content-length=3") },
		want: io.ErrUnexpectedEOF.Error()},
	"long body": {send: func(f frames) {
		f.headers(1, more, ok, "content-length=1")
		f.data(1, more, "ab")
	}, want: ErrProtocol.Error(), reset: "PROTOCOL_ERROR"},
	"two lengths": {send: func(f frames) { f.headers(1, more, ok, "content-length=1", "content-length=2") },
		want: ErrBadLength.Error(), reset: "PROTOCOL_ERROR"},
	"negative length": {send: func(f frames) { f.headers(1, more, ok, "content-length=-1") },
		want: ErrBadLength.Error(), reset: "PROTOCOL_ERROR"},
	"length over the limit": {send: func(f frames) { f.headers(1, more, ok, "content-length=101") },
		want: ErrBodyTooLarge.Error(), reset: "CANCEL"},
	"body over the limit": {send: func(f frames) {
		f.headers(1, more, ok)
		f.data(1, more, strings.Repeat("x", 101))
	}, want: ErrBodyTooLarge.Error(), reset: "CANCEL"},
	"headers over the limit": {send: func(f frames) {
		f.headers(1, more, ok, "big="+strings.Repeat("~", testHeaderLimit), "a=b")
	}, want: ErrHeadersTooLarge.Error(), reset: "CANCEL"},
	"small block, large list": {send: func(f frames) {
		f.headers(1, more, append([]string{ok}, slices.Repeat([]string{"a=" + strings.Repeat("x", 2000)}, 500)...)...)
	}, want: ErrHeadersTooLarge.Error(), reset: "CANCEL"},
	"endless interim responses": {send: func(f frames) {
		for range testHeaderLimit / fieldOverhead {
			f.headers(1, more, ":status=103")
		}
	}, want: ErrHeadersTooLarge.Error(), reset: "CANCEL"},
	"data first": {send: func(f frames) { f.data(1, more, "a") }, want: ErrProtocol.Error(), reset: "PROTOCOL_ERROR"},
	"interim response that ends": {send: func(f frames) { f.headers(1, end, ":status=103") },
		want: ErrProtocol.Error(), reset: "PROTOCOL_ERROR"},
	"trailers that do not end": {send: func(f frames) {
		f.headers(1, more, ok)
		f.headers(1, more, "a=b")
	}, want: ErrProtocol.Error(), reset: "PROTOCOL_ERROR"},
	"second response": {send: func(f frames) {
		f.headers(1, more, ok)
		f.headers(1, end, ok)
	}, want: ErrProtocol.Error(), reset: "PROTOCOL_ERROR"},
	"window of zero": {send: func(f frames) { _ = f.WriteWindowUpdate(1, 0) },
		want: ErrProtocol.Error(), reset: "PROTOCOL_ERROR"},
	"window too large": {send: func(f frames) { _ = f.WriteWindowUpdate(1, maxWindow) },
		want: ErrProtocol.Error(), reset: "FLOW_CONTROL_ERROR"},

	"refused": {send: func(f frames) { _ = f.WriteRSTStream(1, http2.ErrCodeRefusedStream) },
		want: UnprocessedError{ResetError{http2.ErrCodeRefusedStream}}.Error()},
	"refused after an answer began": {send: func(f frames) {
		f.headers(1, more, ":status=100")
		_ = f.WriteRSTStream(1, http2.ErrCodeRefusedStream)
	}, want: ResetError{http2.ErrCodeRefusedStream}.Error()},
	"reset with no error before the end": {send: func(f frames) {
		f.headers(1, more, ok)
		_ = f.WriteRSTStream(1, http2.ErrCodeNo)
	}, want: ResetError{http2.ErrCodeNo}.Error()},
}

func TestResponses(t *testing.T) {
	for name, c := range responses {
		t.Run(name, func(t *testing.T) {
			// The caller may be waiting already, or may come when all the frames have arrived.
			for _, callerWaits := range []bool{true, false} {
				play(t, func(s *script) {
					stream := s.send(request(cmp.Or(c.method, "GET"), ""))
					s.expect("HEADERS 1 end")
					if callerWaits {
						go s.expectOutcome(stream, c.want)
					}
					synctest.Wait()
					c.send(s.frames)
					synctest.Wait()
					if !callerWaits {
						s.expectOutcome(stream, c.want)
					}
					equal(t, "reset", strings.TrimPrefix(strings.Join(s.sent(), ";"), "RST_STREAM 1 "), c.reset)
					s.expectUsable(3)
				})
			}
		})
	}
}

func TestMalformedHeadersFailOnlyTheirStream(t *testing.T) {
	for _, fields := range [][]string{
		{"a=b"}, {"a=b", ok}, {ok, ok}, {ok, ":path=/"}, {":status=20"}, {":status=+20"}, {":status=abc"}, {":status=2000"},
		{":status=101"}, {ok, "Upper=a"}, {ok, "a b=c"}, {ok, "=c"}, {ok, "a=b\r\nc: d"}, {ok, "a=\x00"},
	} {
		play(t, func(s *script) {
			stream := s.get(1)
			s.headers(1, more, fields...)
			equal(t, fmt.Sprint(fields), outcome(stream), ErrProtocol.Error())
			s.expect("RST_STREAM 1 PROTOCOL_ERROR")
			s.expectUsable(3)
		})
	}
}

func TestRequestHeadersAreTranslated(t *testing.T) {
	play(t, func(s *script) {
		r, long := request("GET", ""), strings.Repeat("~", 3*maxFrameBytes)
		r.Fields = []Field{
			{"Host", "shop.test"}, {"Connection", "keep-alive"}, {"Upgrade", "x"}, {"TE", "gzip, trailers"}, {"te", "gzip"},
			{"X-Mixed", " a b\t"}, {"Cookie", "a=1; b=2;"}, {"Long", long},
		}
		for range 3 {
			s.send(r)
			equal(t, "fields", strings.Join(s.fields, "|"),
				":authority=shop.test|:method=GET|:path=/|:scheme=https|te=trailers|x-mixed=a b|cookie=a=1|cookie=b=2|long="+long)
		}
		s.send(request("CONNECT", ""))
		equal(t, "fields", strings.Join(s.fields, "|"), ":authority=shop.test|:method=CONNECT")
	})
}

// The encoder's memory of recent fields must give the bytes that HPACK alone would.
func TestRepeatedFieldsAreEncodedAsByHPACK(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	e, plain := newRequestEncoder(), newFrames(io.Discard)
	decoder := hpack.NewDecoder(defaultTableSize, nil)
	r := request("GET", "")
	for range 5000 {
		changed := Field{fmt.Sprint("X-", random.IntN(4)), strings.Repeat("v", random.IntN(3)*random.IntN(200))}
		switch choice := random.IntN(40); {
		case choice == 0:
			size := random.Uint32N(5000)
			e.setTableSize(size)
			plain.encoder.SetMaxDynamicTableSize(size)
		case choice == 1:
			r.Fields = r.Fields[:random.IntN(len(r.Fields)+1)]
		case choice < 6:
			r.Fields = slices.Insert(r.Fields, random.IntN(len(r.Fields)+1), changed)
		case choice < 9:
			r.Path = fmt.Sprint("/", random.IntN(50))
		}
		want := []string{":authority=shop.test", ":method=GET", ":path=" + r.Path, ":scheme=https"}
		for _, f := range r.Fields {
			want = append(want, strings.ToLower(f.Name)+"="+f.Value)
		}
		block := e.encode(r)
		if _, err := decoder.DecodeFull(block); err != nil || !slices.Equal(block, plain.encode(want...)) {
			t.Fatalf("%q was encoded as %x (%v)", want, block, err)
		}
	}
}

func TestAnUploadKeepsWithinBothWindows(t *testing.T) {
	play(t, func(s *script) {
		first := s.send(request("POST", strings.Repeat("x", 70_000)))
		s.expect("HEADERS 1", "DATA 1 100")
		s.set(http2.SettingInitialWindowSize, 40) // the window is now -60
		_ = s.WriteWindowUpdate(1, 60)
		s.expect("SETTINGS ack")
		s.set(http2.SettingInitialWindowSize, 45)
		s.expect("SETTINGS ack", "DATA 1 5")
		_ = s.WriteWindowUpdate(1, 100_000)
		s.expect("DATA 1 16384", "DATA 1 16384", "DATA 1 16384", "DATA 1 16278")

		// The connection's window is used up, which holds up bodies and not headers.
		s.send(request("POST", "abc"))
		s.expect("HEADERS 3")
		_ = s.WriteWindowUpdate(0, 10_000)
		s.expect("DATA 1 4465 end", "DATA 3 3 end")
		s.headers(1, end, ok)
		s.expectOutcome(first, "200 [] ")
	}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 100})
}

func TestAnAnswerBeforeTheUploadEnds(t *testing.T) {
	for name, c := range map[string]struct {
		status string
		then   func(*script, *Stream)
		want   string
		frames []string
	}{
		"refused": {"413", nil, "413 [] ", []string{"RST_STREAM 1 CANCEL"}},
		"accepted": {"202", func(s *script, _ *Stream) { _ = s.WriteWindowUpdate(1, 5) },
			"202 [] ", []string{"DATA 1 2 end"}},
		"accepted, and no more is wanted": {"202", func(s *script, _ *Stream) { _ = s.WriteRSTStream(1, http2.ErrCodeNo) },
			"202 [] ", nil},
		"accepted, and never read": {"202", func(_ *script, stream *Stream) { stream.Close() },
			ErrClosed.Error(), []string{"RST_STREAM 1 CANCEL"}},
		"accepted, and then more data": {"202", func(s *script, _ *Stream) { s.data(1, end, "x") },
			"202 [] ", []string{"RST_STREAM 1 STREAM_CLOSED"}},
	} {
		play(t, func(s *script) {
			stream, result := s.send(request("POST", "abc")), make(chan string, 1)
			s.expect("HEADERS 1", "DATA 1 1")
			go func() { result <- outcome(stream) }()
			s.headers(1, end, ":status="+c.status)
			if c.then != nil {
				s.expect()
				equal(t, name+": results before the upload ends", len(result), 0)
				c.then(s, stream)
			}
			equal(t, name, <-result, c.want)
			s.expect(c.frames...)
		}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1})
	}
}

func TestASlowReaderHoldsOneWindowAndNoOtherStream(t *testing.T) {
	play(t, func(s *script) {
		stream := s.get(1)
		s.headers(1, more, ok)
		s.data(1, more, strings.Repeat("x", streamWindow))
		s.expect()
		s.expectUsable(3)

		n, _ := io.ReadFull(stream, make([]byte, streamWindow/2))
		s.expect(fmt.Sprint("WINDOW_UPDATE 1 ", n))
		s.data(1, more, strings.Repeat("x", n))
		s.expect()
		s.data(1, more, "x")
		s.expect("RST_STREAM 1 FLOW_CONTROL_ERROR")
		rest, err := io.Copy(io.Discard, stream)
		equal(t, "bytes before the error", rest, streamWindow)
		equal(t, "error", err, ErrProtocol)
	})
}

func TestADiscardedBodyIsCountedAndNotHeld(t *testing.T) {
	play(t, func(s *script) {
		r := request("GET", "")
		r.DiscardBody = true
		stream := s.send(r)
		s.headers(1, more, ok)
		s.data(1, more, strings.Repeat("x", streamWindow))
		s.data(1, end, "x")
		s.expect("HEADERS 1 end", "WINDOW_UPDATE 1 2097152", "WINDOW_UPDATE 1 2097152")
		body, size, err := stream.ReadAll(0, false)
		equal(t, "outcome", fmt.Sprint(string(body), size, err), fmt.Sprint("", streamWindow+1, nil))
		equal(t, "no memory", stream.body.Cap() <= maxPooledBytes, true)
	})
}

func TestReadAllKeepsTheStartOfALongBody(t *testing.T) {
	play(t, func(s *script) {
		stream := s.get(1)
		s.headers(1, more, ok)
		s.data(1, more, "abc"+strings.Repeat("x", streamWindow-3))
		s.expect()
		go func() {
			s.expect(fmt.Sprint("WINDOW_UPDATE 1 ", streamWindow))
			s.data(1, end, "y")
		}()
		body, size, err := stream.ReadAll(3, false)
		equal(t, "outcome", fmt.Sprint(string(body), size, err), fmt.Sprint("abc", streamWindow+1, nil))
	})
}

func TestFramesThatCrossACancellationAreHarmless(t *testing.T) {
	play(t, func(s *script) {
		stream := s.get(1)
		s.headers(1, more, ":status=103")
		synctest.Wait()
		stream.Close()
		s.expect("RST_STREAM 1 CANCEL")
		s.expectOutcome(stream, ErrClosed.Error())
		s.headers(1, more, ok, "a=b") // the next response refers to this entry of the dynamic table
		s.data(1, end, "late")
		_ = s.WriteWindowUpdate(1, 1)
		s.expectUsable(3)
	})
}
