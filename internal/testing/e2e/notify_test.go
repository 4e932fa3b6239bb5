//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const hookSecret = "hook-s3cret"

type postedNotice struct {
	arrived       time.Time
	FormatVersion int `json:"format_version"`
	Event, Run    string
	Mention, Text string
	Dashboard     string
	At            time.Time
	Links         map[string]string
	Halt          struct{ Command, Directory string }
	Expected      *struct {
		DurationS float64 `json:"duration_s"`
		Peak      map[string]struct{ Clients int }
	}
	Breach struct {
		Guardrail string
		Figures   []struct{ Path, Value string }
	}
	Summary struct {
		Result  string
		Metrics struct{ Count int }
	}
}

// webhook keeps what is posted to it.
type webhook struct {
	url string
	mu  sync.Mutex
	log []postedNotice
}

// newWebhook starts a webhook. first, unless it is nil, answers the first request.
func newWebhook(t *testing.T, first http.HandlerFunc) *webhook {
	h := &webhook{}
	url := startServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := postedNotice{arrived: time.Now()}
		body, _ := io.ReadAll(r.Body)
		if err := json.Unmarshal(body, &n); err != nil {
			t.Errorf("the notice %q: %v", body, err)
		}
		h.mu.Lock()
		h.log = append(h.log, n)
		count := len(h.log)
		h.mu.Unlock()
		if count == 1 && first != nil {
			first(w, r)
		}
	}))
	h.url = url + "/" + hookSecret
	return h
}

func (h *webhook) block(kind string) string {
	return fmt.Sprintf(`notify %q {
    url     = %q
    mention = "<@U1>"
    links   = { Board = "https://example.com/board" }
  }`, kind, h.url)
}

func (h *webhook) notices() []postedNotice {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.log)
}

func (h *webhook) wantEvents(t *testing.T, want ...string) []postedNotice {
	t.Helper()
	notices, got := h.notices(), []string{}
	for _, n := range notices {
		got = append(got, n.Event)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got the events %v, want %v", got, want)
	}
	return notices
}

func TestNoticesOfARun(t *testing.T) {
	t.Parallel()
	w, slack := newWorkspace(t), newWebhook(t, nil)
	plain := newWebhook(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	w.simulate("browse", "clients = 5", `duration = "5m"`, plain.block("webhook"), slack.block("slack"),
		`guardrail "quiet" {
    condition   = metrics.count < 1
    window      = "1s"
    min_samples = 1
    on_breach   = "drain"
  }`)
	apply := w.apply(exitStopped)
	apply.prints("+ guardrail.quiet", "+ notify.slack")
	if strings.Contains(apply.String()+w.read(".simload/agent.log"), hookSecret) {
		t.Errorf("the address is shown: %s", apply)
	}
	r := w.finalReport()

	got := plain.wantEvents(t, "start", "start", "breach", "end")
	start, breach, end := got[1], got[2].Breach, got[3].Summary
	if waited := start.arrived.Sub(got[0].arrived); waited < 2*time.Second {
		t.Errorf("tried again after %v, before Retry-After", waited)
	}
	equal(t, "the start",
		fmt.Sprintln(start.FormatVersion, start.Expected, start.Mention, start.Links, start.Halt.Command),
		"1 &{300 map[users:{5}]} <@U1> map[Board:https://example.com/board] simload halt\n")
	if !dashboardLink.MatchString(start.Dashboard) || got[2].Dashboard != start.Dashboard {
		t.Errorf("the start links to %q, and the breach to %q", start.Dashboard, got[2].Dashboard)
	}
	if breach.Guardrail != "quiet" || len(breach.Figures) != 1 || breach.Figures[0].Path != "count" {
		t.Errorf("the breach: %+v", breach)
	}
	equal(t, "the result", end.Result, "stopped")
	equal(t, "the summary's count", end.Metrics.Count, r.Metrics.Count)

	for i, n := range slack.wantEvents(t, "", "", "") {
		if want := []string{"`users` 5 clients", "metrics.count &lt; 1", "*stopped*"}[i]; !strings.Contains(n.Text, want) {
			t.Errorf("Slack's message lacks %q:\n%s", want, n.Text)
		}
		equal(t, "Slack's message has the link", strings.Contains(n.Text, "<"+start.Dashboard+"|Watch or halt>"), i < 2)
	}

	// A later agent sends no more notices about that run.
	w.simulate("once", "arrivals = 5", `duration = "1s"`, plain.block("webhook"))
	w.apply(exitOK)
	w.awaitQuiet()
	equal(t, "the second result", plain.wantEvents(t, "start", "start", "breach", "end", "start", "end")[5].Summary.Result,
		"passed")
}

func TestHangingWebhookHoldsUpNeitherLoadNorHalt(t *testing.T) {
	t.Parallel()
	w, gaveUp := newWorkspace(t), make(chan struct{})
	hanging := newWebhook(t, func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		close(gaveUp)
	})
	w.simulate("browse", "clients = 5", hanging.block("webhook"))
	w.apply(exitOK)
	await(t, "the start notice", func() bool { return len(hanging.notices()) > 0 })
	w.target.awaitMore()
	w.run(exitOK, "halt")
	equal(t, "the phase", w.phase(), "halted")
	select {
	case <-gaveUp:
		t.Error("the load, halt or status waited for the webhook")
	default:
	}
	w.finalReport()
	log := w.read(".simload/agent.log")
	if !strings.Contains(log, "start notice was not delivered") || strings.Contains(log, hookSecret) {
		t.Errorf("want the failure logged without the address:\n%s", log)
	}
}

func TestScheduledRunIsAnnounced(t *testing.T) {
	t.Parallel()
	w, hook := newWorkspace(t), newWebhook(t, nil)
	w.simulate("once", "arrivals = 5", `duration = "1s"`, hook.block("webhook"), `schedule {
    cron     = "*/6 * * * * *"
    announce = "3s"
  }`)
	w.apply(exitOK)
	// The first firing may come too soon after the apply to be announced.
	var got []postedNotice
	await(t, "a second start", func() bool {
		got = slices.DeleteFunc(hook.notices(), func(n postedNotice) bool { return n.Event == "end" })
		starts := 0
		for i, n := range got {
			if n.Event != "start" {
				continue
			}
			starts++
			if starts == 2 {
				got = got[i-1:]
				return true
			}
		}
		return false
	})
	equal(t, "the notice before the start", got[0].Event, "announce")
	if ahead := got[0].At.Sub(got[0].arrived); ahead <= 0 || ahead > 3*time.Second {
		t.Errorf("announced %v ahead, want up to 3s", ahead)
	}
	equal(t, "the announcement", fmt.Sprint(got[0].Expected != nil, got[0].Mention), "true<@U1>")
	equal(t, "the start repeats it", got[1].Expected != nil || got[1].Mention != "", false)
}
