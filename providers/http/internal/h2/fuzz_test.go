package h2

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/net/http2"

	"github.com/simload/simload/internal/testing/fuzztest"
)

func frameCorpus() (corpus [][]byte) {
	add := func(send func(frames)) {
		var input bytes.Buffer
		f := newFrames(&input)
		send(f)
		f.set(http2.SettingInitialWindowSize, 70_000)
		_ = f.WriteWindowUpdate(0, 500)
		f.headers(3, more, ok, "content-length=2")
		_ = f.WriteGoAway(3, http2.ErrCodeNo, nil)
		f.data(3, end, "hi")
		if input.Len() < 1000 {
			corpus = append(corpus, input.Bytes())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(responses)) {
		add(responses[name].send)
	}
	for _, name := range slices.Sorted(maps.Keys(violations)) {
		add(violations[name].send)
	}
	return corpus
}

// Whatever a server sends before it closes, every stream ends, no goroutine is left, the client's own frames are valid,
// a response that is accepted is consistent, and a request is unprocessed only if a frame could have said so.
func FuzzFrames(f *testing.F) {
	upload := strings.Repeat("x", defaultWindow+100)
	fuzztest.Run(f, 1000, frameCorpus(), func(t *testing.T, input []byte) {
		play(t, func(s *script) {
			streams := []*Stream{s.get(1), s.send(request("POST", upload)), s.send(request("GET", ""))}
			_, _ = s.socket.Write(input)
			synctest.Wait()
			s.socket.Close()
			for _, stream := range streams {
				checkStream(t, stream, input)
			}
			for _, frame := range s.sent() {
				if kind, _, _ := strings.Cut(frame, " "); kind != strings.ToUpper(kind) && kind != "closed" {
					t.Errorf("the client's frames could not be read: %s", frame)
				}
			}
			equal(t, "closed", s.conn.Closed(), true)
			equal(t, "streams left", s.conn.active+len(s.conn.streams), 0)
		})
	})
}

func checkStream(t *testing.T, s *Stream, input []byte) {
	defer s.Release()
	status, fields, err := s.Head()
	if _, unprocessed := errors.AsType[UnprocessedError](err); unprocessed && !disclaims(input, s.id) {
		t.Errorf("stream %d counts as unprocessed", s.id)
	}
	if err != nil {
		return
	}
	if status < 200 || status > 999 {
		t.Errorf("the status is %d", status)
	}
	body, size, err := s.ReadAll(len(input), true)
	if err != nil || status == 204 || status == 304 {
		return
	}
	equal(t, "size", size, len(body))
	for _, f := range fields {
		if length, err := strconv.Atoi(f.Value); f.Name == "content-length" && err == nil {
			equal(t, "length", size, length)
		}
	}
}

// disclaims reports whether a frame of input says that a stream was not processed.
func disclaims(input []byte, id uint32) bool {
	framer := http2.NewFramer(io.Discard, bytes.NewReader(input))
	framer.SetMaxReadFrameSize(maxFrameBytes)
	for {
		frame, err := framer.ReadFrame()
		if _, ofStream := errors.AsType[http2.StreamError](err); err != nil && !ofStream {
			return false
		}
		reset, isReset := frame.(*http2.RSTStreamFrame)
		goAway, isGoAway := frame.(*http2.GoAwayFrame)
		if isReset && reset.StreamID == id && reset.ErrCode == http2.ErrCodeRefusedStream ||
			isGoAway && goAway.LastStreamID < id {
			return true
		}
	}
}
