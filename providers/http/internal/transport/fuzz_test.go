package transport

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/simload/simload/internal/testing/fuzztest"
)

// parse reads a response, and returns its status and body.
func parse(t *testing.T, from io.Reader) (resp Response, err error) {
	c := &conn{buffers: &buffers{in: responseReader{Reader: bufio.NewReader(from)}}}
	opts := &ReadOptions{Body: true, MaxBodyBytes: 1 << 20}
	_, err = c.receive(t.Context(), http.MethodGet, opts, new(Stats), &resp)
	return resp, err
}

// FuzzResponses checks that a response parses the same however it is split, and as in net/http if that accepts it.
func FuzzResponses(f *testing.F) {
	fuzztest.Run(f, 3000, []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nSet-Cookie: a=b\r\n\r\nhi!",
		"HTTP/1.1 404 Not Found\r\nTransfer-Encoding: chunked\r\nA: b,\r\n c\r\n\r\n2;a=b\r\nhi\r\nA\r\n0123456789\r\n" +
			"0\r\nB: c\r\n\r\n",
		"HTTP/1.0 200\nKeep-Alive: timeout=5\n\nuntil close",
		"HTTP/1.1 204 No Content\r\nContent-Length: 1\r\n\r\n",
	}, func(t *testing.T, text string) {
		got, err := parse(t, strings.NewReader(text))
		slow, slowErr := parse(t, iotest.OneByteReader(strings.NewReader(text)))
		if (err == nil) != (slowErr == nil) || got.Status != slow.Status || got.Body != slow.Body {
			t.Fatalf("whole it is %v (%v), and in pieces %v (%v)", got, err, slow, slowErr)
		}
		want, wantErr := http.ReadResponse(bufio.NewReader(strings.NewReader(text)), nil)
		if wantErr != nil {
			return
		}
		defer want.Body.Close()
		body, wantErr := io.ReadAll(want.Body)
		if wantErr != nil || want.StatusCode < http.StatusOK || readsDifferently(want, text) {
			return
		}
		if err != nil || got.Status != want.StatusCode || got.Body != string(body) {
			t.Fatalf("is %d %q (%v), and for net/http %d %q", got.Status, got.Body, err, want.StatusCode, body)
		}
	})
}

// readsDifferently is true where net/http overlooks a header that browsers do not, or passes a NUL.
func readsDifferently(r *http.Response, text string) bool {
	for name := range r.Header {
		if strings.Contains(name, " ") {
			return true
		}
	}
	oldChunks := !r.ProtoAtLeast(1, 1) && strings.Contains(strings.ToLower(text), "transfer-encoding")
	return oldChunks || strings.Contains(text, "\x00")
}

func TestWhatCountsAsAnIdleClose(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		idleFor, waited time.Duration
		want            bool
	}{{249 * ms, 0, false}, {250 * ms, 0, true}, {time.Minute, time.Second, true}, {time.Minute, 1001 * ms, false}} {
		if got := isIdleClose(c.idleFor, c.waited); got != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
	for timeout, want := range map[time.Duration]time.Duration{
		0: 0, time.Second: 500 * ms, 5 * time.Second: 4 * time.Second,
	} {
		if got := maxIdleFor(timeout); got != want {
			t.Errorf("a timeout of %v allows %v, want %v", timeout, got, want)
		}
	}
}
