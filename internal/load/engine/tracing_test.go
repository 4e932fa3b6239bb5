package engine

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/plugin/call"
)

// spanTree returns the spans under a parent as "name:error(children)", in the order of their starts.
func spanTree(spans []span.Span, parent [8]byte) string {
	var parts []string
	byStart := func(a, b span.Span) int { return a.Start.Compare(b.Start) }
	for _, s := range slices.SortedStableFunc(slices.Values(spans), byStart) {
		if s.Parent != parent {
			continue
		}
		text := strings.TrimSuffix(s.Name+":"+s.Error, ":")
		if s.Interrupted {
			text += ":interrupted"
		}
		if children := spanTree(spans, s.Context.SpanID); children != "" {
			text += "(" + children + ")"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, " ")
}

func TestASessionIsOneTraceOfStepsAndAttempts(t *testing.T) {
	w := start(t, `
		action "http_request" "login" { path = "/login" }
		action "http_request" "look" { path = "/look" }
		action "http_request" "pay" {
			path = "/pay"
			retry { attempts = 2 }
		}
		client "c" { on_start = [action.login] }
		behavior "browse" {
			client = client.c
			step "look" { do = [action.look] }
		}
		behavior "b" {
			client = client.c
			step "shop" {
				do         = [behavior.browse, action.pay]
				on_failure = step.sulk
			}
			step "sulk" { think = "1h" }
		}
		simulation "s" {
			duration = "10s"
			grace    = "1s"
			tracing { percent = 100 }
			population "p" {
				behaviors = { b = 1 }
				clients   = 1
			}
		}`, func(r request) answer {
		if r.action == "pay" {
			return answer{after: 5 * ms, status: call.StatusRejected, kind: "status_503"}
		}
		return answer{after: 5 * ms, exchange: call.Exchange{URL: "http://host/look?name=ann", Reply: "private"}}
	})
	w.finish()
	equal(t, "the spans", spanTree(w.spans, [8]byte{}), "on_start(login) b:interrupted("+
		"b.shop:action.pay failed(browse.look(look) pay:status_503 pay:status_503) b.sulk:interrupted)")
	attempts := slices.DeleteFunc(slices.Clone(w.spans), func(s span.Span) bool { return s.Kind != span.Attempt })
	for i, r := range w.log {
		equal(t, "the context that "+r.action+" sent", r.span, attempts[i].Context)
		equal(t, "the length of its span", attempts[i].End.Sub(attempts[i].Start), 5*ms)
		equal(t, "it is in the session's trace", r.span.TraceID == w.log[1].span.TraceID, r.action != "login")
	}
	equal(t, "what a span has of the exchange", attempts[1].Exchange, call.Exchange{URL: "http://host/look"})
	same(t, "resends", []int{attempts[2].Resends, attempts[3].Resends}, 0, 1)
	equal(t, "the failure's trace", w.failedExemplars()[0].TraceID, w.log[1].span.TraceID)
}

const thinkingSessions = `
	action "http_request" "get" { path = "/${self.id}/${self.session}/${uuid()}" }
	behavior "b" {
		step "first" {
			do    = [action.get]
			think = "2s"
			next  = step.second
		}
		step "second" { do = [action.get] }
	}
	simulation "s" {
		duration = "20s"
		%s
		population "p" {
			behaviors  = { b = 1 }
			clients    = 200
			spawn_rate = 1000
		}
	}`

func TestASessionKeepsItsTraceAndSomeAreSampled(t *testing.T) {
	w := start(t, fmt.Sprintf(thinkingSessions, "tracing { percent = 10 }"), takes(ms))
	m := w.finish()
	bySession, traces, spanIDs, sampled := map[string]call.SpanContext{}, map[[16]byte]bool{}, map[[8]byte]bool{}, 0
	for _, r := range w.log {
		session := path.Dir(r.Path)
		first, seen := bySession[session]
		if seen && (first.TraceID != r.span.TraceID || first.Sampled != r.span.Sampled) {
			t.Fatalf("session %s sent %v and then %v", session, first, r.span)
		}
		if !seen && r.span.Sampled {
			sampled++
		}
		bySession[session], traces[r.span.TraceID], spanIDs[r.span.SpanID] = r.span, true, true
	}
	equal(t, "traces", int64(len(traces)), m.Sessions.Started)
	equal(t, "span ids", len(spanIDs), len(w.log))
	near(t, "the share of sampled sessions", float64(sampled)/float64(len(traces)), 0.1, 0.025)
	equal(t, "spans, five for each sampled session", len(w.spans), 5*sampled)

	untraced := start(t, fmt.Sprintf(thinkingSessions, ""), takes(ms))
	untraced.finish()
	same(t, "the requests without tracing", slices.Sorted(slices.Values(untraced.paths("get"))),
		slices.Sorted(slices.Values(w.paths("get")))...)
	hasContext := func(r request) bool { return r.span != call.SpanContext{} }
	if slices.ContainsFunc(untraced.log, hasContext) || len(untraced.spans) > 0 {
		t.Error("a simulation without tracing sent a span context, or made spans")
	}
}
