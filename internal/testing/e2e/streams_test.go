//go:build unix

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
)

type streamFigures struct {
	figures
	Action map[string]struct {
		figures
		Timing map[string]struct{ Min float64 }
	}
	Outcome map[string]struct{ Total int }
	Measure map[string]struct {
		Count int
		Min   float64
	}
}

func (w *workspace) streamFigures() streamFigures {
	w.t.Helper()
	return decode[struct{ Metrics streamFigures }](w.run(exitOK, "report", "-json")).Metrics
}

// feed pushes messages over either protocol, and keeps its own count.
type feed struct {
	// script sends the messages of the nth stream, from 1. When it returns, the stream is cut off.
	script                          func(ctx context.Context, nth int64, push func(string) error)
	opened, open, sent, cleanCloses atomic.Int64
}

func (f *feed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.open.Add(1)
	defer f.open.Add(-1)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	if r.Header.Get("Upgrade") == "" {
		w.Header().Set("Content-Type", "text/event-stream")
		f.run(ctx, func(text string) error {
			_, _ = io.WriteString(w, "data: "+text+"\n\n")
			return http.NewResponseController(w).Flush()
		})
		panic(http.ErrAbortHandler)
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	read := make(chan error)
	go func() {
		_, _, err := conn.Read(context.Background())
		cancel()
		read <- err
	}()
	f.run(ctx, func(text string) error { return conn.Write(context.Background(), websocket.MessageText, []byte(text)) })
	_ = conn.CloseNow()
	if websocket.CloseStatus(<-read) == websocket.StatusGoingAway {
		f.cleanCloses.Add(1)
	}
}

func (f *feed) run(ctx context.Context, write func(string) error) {
	f.script(ctx, f.opened.Add(1), func(text string) error {
		f.sent.Add(1)
		return write(text)
	})
}

const streamConfiguration = `
provider "http" { base_url = %[1]q }
provider "websocket" { base_url = %[1]q }

action %[2]q "hear" {
  on_message {
    outcomes = { heard = 1, sum = result.json.n }
    %[3]s
  }
  %[4]s
}

behavior "hear" {
  step "hear" { do = [action.hear] }
}

client "holder" {
  background "feed" { do = [action.hear] }
}

behavior "hold" {
  client = client.holder
  step "rest" { think = "100ms" }
}
`

// overBothStreams runs a test with a feed of its own, over server-sent events and over WebSocket.
func overBothStreams(t *testing.T, inMessage, inAction string, script func(context.Context, int64, func(string) error),
	test func(*workspace, *feed, bool)) {
	t.Helper()
	for _, action := range []string{"http_request", "websocket_connect"} {
		t.Run(action, func(t *testing.T) {
			f := &feed{script: script}
			serverURL := startServer(t, f)
			w := newEmptyWorkspace(t)
			w.write("streams.sim.hcl", fmt.Sprintf(streamConfiguration, serverURL, action, inMessage, inAction))
			test(w, f, action == "websocket_connect")
			w.awaitQuiet()
			await(t, "the feed's streams to close", func() bool { return f.open.Load() == 0 })
		})
	}
}

func TestChatMeasuresDeliveryAndFirstTokens(t *testing.T) {
	t.Parallel()
	service := startService(t, "chat")
	w := newWorkspace(t)
	w.copyExample("chat")
	tried := w.run(exitOK, "try", service, "ask")
	tried.prints("Accept: text/event-stream", `token: {"position":0,"text":"You"}`)
	text := tried.String()
	equal(t, "messages shown", len(regexp.MustCompile(`< (start: |token: |done: |\{)`).FindAllString(text, -1)),
		strings.Count(text, "← action."))
	equal(t, "the request coming first",
		strings.Index(text, "Accept: text/event-stream") < strings.Index(text, "< token: "), true)
	w.apply(exitOK, service, "-var", "duration=3s", "-var", "members=10")
	m := w.streamFigures()
	equal(t, "failed or interrupted", m.Failed+m.Interrupted, 0)
	equal(t, "connections", m.Action["join"].OK, 10)
	equal(t, "answers", m.Action["answer"].OK, 30)
	equal(t, "first tokens", m.Measure["first_token_ms"].Count, 30)
	if first := m.Measure["first_token_ms"].Min; first < 149 {
		t.Errorf("a first token took %v ms, and the service thinks for 150", first)
	}
	// A room is not full while its members come and go.
	if posts, delivered := m.Action["post"].OK, m.Measure["delivery_ms"].Count; delivered <= posts || delivered > 4*posts {
		t.Errorf("%d posts to rooms of five were delivered %d times", posts, delivered)
	}
}

func TestUntilEndsAStreamAtItsMessage(t *testing.T) {
	t.Parallel()
	counting := func(ctx context.Context, _ int64, push func(string) error) {
		for n := 1; n <= 9; n++ {
			_ = push(fmt.Sprintf(`{"n":%d}`, n)) // the reader may have left
		}
		<-ctx.Done()
	}
	overBothStreams(t, "until = result.json.n == 4", "outcomes = { status = result.status }", counting, func(w *workspace,
		f *feed, socket bool) {
		w.simulate("hear", "arrivals = 100\n    total_sessions = 20")
		w.apply(exitOK)
		m := w.streamFigures()
		equal(w.t, "streams that succeeded", m.OK, 20)
		equal(w.t, "streams that the feed saw", f.opened.Load(), 20)
		equal(w.t, "messages heard", m.Outcome["heard"].Total, 20*4)
		equal(w.t, "their sum", m.Outcome["sum"].Total, 20*(1+2+3+4))
		equal(w.t, "the sum of statuses", m.Outcome["status"].Total, 20*map[bool]int{false: 200, true: 101}[socket])
		if m.Action["hear"].Timing["first_message_ms"].Min <= 0 {
			w.t.Errorf("no time to the first message: %+v", m.Action["hear"])
		}
	})
}

func TestAHeldStreamReconnectsAndEndsWithItsRun(t *testing.T) {
	t.Parallel()
	dropsThree := func(ctx context.Context, nth int64, push func(string) error) {
		if push(`{"n":1}`) == nil && nth > 3 {
			<-ctx.Done()
		}
	}
	for _, ending := range [][]string{{"destroy", "-auto-approve"}, {"halt"}} {
		t.Run(ending[0], func(t *testing.T) {
			overBothStreams(t, "", "", dropsThree, func(w *workspace, f *feed, socket bool) {
				// The grace exceeds waitLimit, so the test fails if the streams end only when it expires.
				w.simulate("hold", "clients = 5", `grace = "10m"`, `threshold "errors" { condition = metrics.failed <= 3 }`)
				w.apply(exitOK)
				await(w.t, "a message from each stream", func() bool { return w.streamFigures().Outcome["heard"].Total == 8 })
				w.run(exitOK, ending...)
				w.awaitQuiet()
				await(w.t, "the streams to close", func() bool { return f.open.Load() == 0 })
				m := w.streamFigures()
				equal(w.t, "streams that the feed saw", f.opened.Load(), 8)
				equal(w.t, "attempts", m.Count, 8)
				equal(w.t, "dropped streams", m.Errors["connection_closed"], 3)
				if ending[0] == "destroy" {
					equal(w.t, "streams that ended well", m.OK, 5)
				}
				if socket && ending[0] == "destroy" {
					equal(w.t, "closing handshakes", f.cleanCloses.Load(), 5)
				}
			})
		})
	}
}

// peakMiB is the most memory that one of the workspace's processes has held.
func (w *workspace) peakMiB() (peak int) {
	w.t.Helper()
	for _, p := range w.processes() {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid)) // it may just have gone
		if found := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); found != nil {
			kib, err := strconv.Atoi(string(found[1]))
			must(w.t, err)
			peak = max(peak, kib>>10)
		}
	}
	return peak
}

func TestAFastStreamGetsBackpressureAndCanBeHalted(t *testing.T) {
	message := `{"n":1,"fill":"` + strings.Repeat("x", 16<<10) + `"}`
	firehose := func(ctx context.Context, _ int64, push func(string) error) {
		for ctx.Err() == nil && push(message) == nil {
			runtime.Gosched()
		}
	}
	// Each message costs the engine far more than it costs the feed.
	const slowly = `when = length([for i in range(200) : sha256(result.json.fill)]) > 0`
	overBothStreams(t, slowly, "", firehose, func(w *workspace, f *feed, _ bool) {
		w.simulate("hold", "clients = 2")
		w.apply(exitOK)
		await(w.t, "100 messages", func() bool { return w.streamFigures().Outcome["heard"].Total >= 100 })
		pause(2 * time.Second) // the time over which the backlog must stay bounded
		peak, sent := w.peakMiB(), int(f.sent.Load())
		w.run(exitOK, "halt")
		ahead := (sent - w.streamFigures().Outcome["heard"].Total) * len(message) >> 20
		w.t.Logf("the feed was %d MiB ahead, and the largest process held %d MiB", ahead, peak)
		// The system's own socket buffers may hold tens of MiB.
		if ahead > 128 || usualBinary == noRaceBinary && peak > 256 {
			w.t.Error("want a bounded backlog")
		}
		equal(w.t, "streams that the feed saw", f.opened.Load(), 2)
	})
}
