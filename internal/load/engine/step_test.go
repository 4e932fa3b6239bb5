package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
)

func TestEdgesAgreeWithWhatTheTargetSaw(t *testing.T) {
	w := start(t, arrivals(200, gets("home", "buy", "sorry", "broken")+`
		behavior "b" {
			step "home" {
				do = [action.home]
				branch {
					when = param.go
					to   = step.never
				}
				branch {
					percent = 30
					to      = step.buy
				}
				branch { to = step.wait }
			}
			step "never" { think = "1s" }
			step "buy" {
				do         = [action.buy]
				on_failure = step.sorry
			}
			step "sorry" {
				do   = [action.sorry]
				fail = "no sale"
			}
			step "wait" {
				wait {
					until      = param.go
					timeout    = "1s"
					on_timeout = step.call
				}
			}
			step "call" { do = [behavior.inner] }
		}
		behavior "inner" {
			step "try" { do = [action.broken] }
		}`), func(r request) answer {
		if r.action == "buy" || r.action == "broken" {
			return answer{after: time.Millisecond, status: call.StatusRejected, kind: "status_500"}
		}
		return answer{}
	})
	sum := w.finish()
	buys, rest := len(w.times("buy")), len(w.times("broken"))
	equal(t, "sessions", buys+rest, 200)
	near(t, "buys", float64(buys), 60, 25)
	var got []string
	for _, name := range []string{"b", "inner"} {
		for _, e := range sum.Flow[name].Edges {
			got = append(got, fmt.Sprintf("%s %s%d %s=%d", e.From, e.Kind, e.Branch, e.To, e.Count))
		}
	}
	bought, left := fmt.Sprint("=", buys), fmt.Sprint("=", rest)
	same(t, "edges", got, " start0 home=200", "buy next0 =0", "buy on_failure0 sorry"+bought, "call next0 =0",
		"call uncaught0 "+left,
		"home branch1 never=0", "home branch2 buy"+bought, "home branch3 wait"+left, "never next0 =0", "sorry fail0 "+bought,
		"wait next0 =0", "wait on_timeout0 call"+left, " start0 try"+left, "try next0 =0", "try uncaught0 "+left)
	equal(t, "steps", fmt.Sprint(sum.Flow["b"].Steps),
		fmt.Sprintf("map[buy:%d call:%d home:200 never:0 sorry:%[1]d wait:%[2]d]", buys, rest))

	// The first second holds edges of passes that have not ended.
	var stored, loaded metrics.Set
	for _, s := range w.samples {
		data, err := s.Metrics.MarshalBinary()
		equal(t, "storing", err, nil)
		equal(t, "loading", loaded.UnmarshalBinary(data), nil)
		stored.Merge(&loaded)
	}
	equal(t, "the stored flow", fmt.Sprint(stored.Summarize(time.Second, w.declared).Flow), fmt.Sprint(sum.Flow))
}

func TestAProbeReportsItsMargin(t *testing.T) {
	source := strings.Replace(arrivals(1, gets("work", "health")+`
		behavior "b" {
			step "work" { do = [action.work] }
		}`), "population", `guardrail "queue" {
			probe     = action.health
			condition = result.json.depth < 40
		}
		population`, 1)
	w := start(t, source, func(request) answer { return answer{result: `{"json":{"depth":30}}`} })
	w.finish()
	var margins []float64
	for _, s := range w.samples {
		for _, p := range s.Probes {
			if p.Margin != nil {
				margins = append(margins, *p.Margin)
			}
		}
	}
	same(t, "margins", margins, 0.25)
}
