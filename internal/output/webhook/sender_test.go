package webhook

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/state"
)

const longTimeout = time.Minute

// fakeWebhook records the run of each notice that it gets, and lets answer respond to the nth.
type fakeWebhook struct {
	Endpoint
	mu   sync.Mutex
	runs []string
}

func newFakeWebhook(t *testing.T, answer func(n int, w http.ResponseWriter, r *http.Request)) *fakeWebhook {
	h := &fakeWebhook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n notify.Notice
		body, _ := io.ReadAll(r.Body)
		if err := json.Unmarshal(body, &n); err != nil {
			t.Errorf("%q: %v", body, err)
		}
		h.mu.Lock()
		h.runs = append(h.runs, n.Run)
		count := len(h.runs)
		h.mu.Unlock()
		answer(count, w, r)
	}))
	t.Cleanup(server.Close)
	h.Endpoint = Endpoint{Kind: "webhook", URL: server.URL + "/s3cret"}
	return h
}

func (h *fakeWebhook) got() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.runs, " ")
}

func newSender() (*Sender, *strings.Builder) {
	logged := new(strings.Builder)
	s := NewSender(log.New(logged, "", 0))
	s.client.RetryWaitMin, s.client.RetryWaitMax = time.Millisecond, time.Millisecond
	return s, logged
}

func TestRetriesDependOnTheResponseStatus(t *testing.T) {
	for _, c := range []struct {
		status, times int
		want, logged  string
	}{
		{429, 2, "a a a b", ""},
		{503, 4, "a a a a b", "answered 503"},
		{404, 1, "a b", "answered 404"},
		{307, 1, "a b", "answered 307"},
		{0, 1, "a b", "connection to the webhook failed"},
	} {
		h := newFakeWebhook(t, func(n int, w http.ResponseWriter, _ *http.Request) {
			if n <= c.times && c.status == 0 {
				panic(http.ErrAbortHandler)
			} else if n <= c.times {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(c.status)
			}
		})
		s, logged := newSender()
		s.Send(h.Endpoint, notify.Notice{Run: "a"})
		s.Send(h.Endpoint, notify.Notice{Run: "b"})
		s.Close(longTimeout)
		if h.got() != c.want || !strings.Contains(logged.String(), c.logged) || (c.logged == "") != (logged.Len() == 0) {
			t.Errorf("status %d: got %q, want %q; logged %q", c.status, h.got(), c.want, logged)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	in := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
	for header, want := range map[string][2]time.Duration{
		"7":                  {7 * time.Second, 7 * time.Second},
		"86400":              {maxBackoff, maxBackoff},
		"soon":               {minBackoff, minBackoff},
		in(time.Hour):        {maxBackoff, maxBackoff},
		in(50 * time.Second): {20 * time.Second, 50 * time.Second},
	} {
		resp := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {header}}}
		if got := backoff(minBackoff, maxBackoff, 0, resp); got < want[0] || got > want[1] {
			t.Errorf("Retry-After %q: waits %v, want within %v", header, got, want)
		}
	}
}

func TestStuckWebhookKeepsTheNewestAndHoldsUpNoOther(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	stuck := newFakeWebhook(t, func(n int, _ http.ResponseWriter, _ *http.Request) {
		if n == 1 {
			close(arrived)
			<-release
		}
	})
	other := newFakeWebhook(t, func(int, http.ResponseWriter, *http.Request) { close(release) })
	s, logged := newSender()
	s.Send(stuck.Endpoint, notify.Notice{Run: "first"})
	<-arrived
	var sent []string
	for i := range maxQueued + 3 {
		sent = append(sent, fmt.Sprint(i))
		s.Send(stuck.Endpoint, notify.Notice{Run: sent[i]})
	}
	s.Send(other.Endpoint, notify.Notice{})
	s.Close(longTimeout)
	want := strings.Join(slices.Insert(sent[3:], 0, "first"), " ")
	if stuck.got() != want || strings.Count(logged.String(), "too many") != 3 {
		t.Errorf("got %s\nwant %s\nlogged %s", stuck.got(), want, logged)
	}
}

func TestFailuresHideTheAddress(t *testing.T) {
	hanging := newFakeWebhook(t, func(_ int, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	for _, c := range []struct {
		address, want   string
		timeout, linger time.Duration
	}{
		{hanging.URL, "did not answer", 50 * time.Millisecond, longTimeout},
		{hanging.URL, "the agent ended", longTimeout, 0},
		{untrusted.URL + "/s3cret", "not trusted", longTimeout, longTimeout},
		{"s3cret", "not an http or https address", longTimeout, longTimeout},
		{hanging.URL + "\x00", "not an http or https address", longTimeout, longTimeout},
	} {
		s, logged := newSender()
		s.client.HTTPClient.Timeout = c.timeout
		s.Send(Endpoint{Kind: "webhook", URL: c.address}, notify.Notice{})
		s.Close(c.linger)
		text := logged.String()
		if !strings.Contains(text, c.want) || strings.Contains(text, "s3cret") || strings.Contains(text, "127.0.0.1") {
			t.Errorf("logged %q, want %q and no address", text, c.want)
		}
	}
}

func TestSlackText(t *testing.T) {
	to := Endpoint{
		Kind: "slack", Mention: "<@U1>", Links: map[string]string{"A<b>": "https://example.com/?a=1&b=|>", "x": "!channel"},
	}
	const links = "<https://example.com/?a=1&amp;b=%7C&gt;|A&lt;b&gt;> · `x: !channel`"
	const halting = "To stop it, run `simload halt` in `/srv` on `box`."
	halt, at := notify.HaltInstructions{Command: "simload halt", Host: "box", Directory: "/srv"},
		time.Date(2030, 1, 1, 10, 0, 0, 0, time.UTC)
	run := &state.Run{ID: "r1", Simulation: "main", StartedAt: at}
	s := &program.Simulation{Name: "main", End: traffic.Never, Limits: program.Limits{MaxDuration: time.Hour},
		Populations: []*program.Population{
			{Name: "a", Load: traffic.NewCurve([]traffic.Point{{}, {At: 2 * time.Hour, Value: 100}})},
			{Name: "b", Load: traffic.Constant(2.5), Model: program.Open},
			{Name: "c", Load: traffic.Constant(5), MaxClients: 900, Target: &program.Target{}},
		}}
	for _, c := range []struct {
		notice notify.Notice
		want   []string
	}{
		{notify.AnnounceNotice(s, at, halt), []string{
			"<@U1> Load test `main` starts at 10:00 UTC on Tue 1 Jan.", "Expected length: 1h",
			"Peak: `a` 50 clients, `b` 2.5 arrivals/s, `c` up to 900 clients", links, halting,
		}},
		{notify.StartNotice(s, run, true, halt), []string{"Load test `main` has started, as run `r1`.", links, halting}},
		{notify.BreachNotice(run, state.Breach{
			Guardrail: "g", OnBreach: state.OnBreachHalt, At: 3 * time.Second, Condition: "a < 1",
			Figures: []state.Figure{{Path: "a", Value: "2"}}, Error: "` <!channel>\n*x* &",
		}, 14), []string{
			"<@U1> Load test `main` breached guardrail `g` after 3s. The load is halted.", "Condition: `a &lt; 1`", "`a = 2`",
			"It could not be judged: `' &lt;!channel&gt; *x* &amp;`", "It was breached 14 more times since its last notice.",
			links,
		}},
		{notify.DisarmNotice("main", "no room", at), []string{"<@U1> The schedule of load test `main` was disarmed. " +
			"Apply to arm it again.", "Reason: `no room`", links}},
	} {
		var got struct{ Text string }
		body, _ := to.body(c.notice)
		if want := strings.Join(c.want, "\n"); json.Unmarshal(body, &got) != nil || got.Text != want {
			t.Errorf("got\n%s\nwant\n%s", got.Text, want)
		}
	}
}
