package proxyctl

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/state"
)

func isReset(err error, major int) bool {
	if major == 1 {
		return errors.Is(err, syscall.ECONNRESET)
	}
	return err != nil && strings.Contains(err.Error(), "INTERNAL_ERROR; received from peer")
}

func TestKindsThatAnswerAtOnce(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		r, c := newFixture(t, echo), client(t, major)
		for _, want := range []struct {
			rule   proxymsg.Rule
			status int
		}{
			{proxymsg.Rule{Kind: state.FaultError}, 500},
			{proxymsg.Rule{Kind: state.FaultError, Status: 429}, 429},
			{proxymsg.Rule{Kind: state.FaultTimeout}, 504},
			{proxymsg.Rule{Kind: state.FaultOpenCircuit}, 503},
			{proxymsg.Rule{Kind: state.FaultReset}, 0},
		} {
			for _, body := range []string{"", "order"} {
				r.begin(want.rule)
				got, kind := send(t.Context(), c, r.url+"/price", body), want.rule.Kind
				if got.status != want.status || isReset(got.err, major) != (kind == state.FaultReset) ||
					(got.header.Get("X-Envoy-Overloaded") != "") != (kind == state.FaultOpenCircuit) ||
					got.err == nil && got.header.Get("X-Simload-Fault") != string(kind) {
					t.Errorf("%s: got %+v", kind, got)
				}
				if logged := r.awaitEnded(1)[0]; logged.Injected != kind || logged.Status != want.status || logged.GaveUp ||
					logged.UpstreamError != "" {
					t.Errorf("%s: logged %+v", kind, logged)
				}
			}
		}
		if counts := r.counts(); r.served.Load() != 0 || counts.Calls != 10 || counts.Injected != 10 {
			t.Errorf("the upstream served %d, and the proxy counts %+v", r.served.Load(), counts)
		}
	})
}

func TestKindsThatWait(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		r, c := newFixture(t, echo), client(t, major)
		hold, delay := proxymsg.Rule{Kind: state.FaultTimeout, Hold: true}, proxymsg.Rule{
			Kind: state.FaultDelay, Delay: time.Hour,
		}
		for _, rule := range []proxymsg.Rule{hold, delay} {
			r.begin(rule)
			ctx, giveUp := context.WithCancel(t.Context())
			answered := inBackground(func() response { return send(ctx, c, r.url, "order") })
			r.awaitHeldCall()
			r.setRules(rule) // a renewal releases nothing
			giveUp()
			if got, logged := <-answered, r.awaitEnded(1)[0]; !errors.Is(got.err, context.Canceled) || !logged.GaveUp ||
				logged.Status != 0 || r.served.Load() != 0 {
				t.Errorf("giving up on %s: got %+v, logged %+v", rule.Kind, got, logged)
			}
		}
		for rule, status := range map[proxymsg.Rule]int{hold: 504, delay: 200} {
			r.begin(rule)
			answered := inBackground(func() response { return send(t.Context(), c, r.url, "order") })
			r.awaitHeldCall()
			r.setRules()
			if got, logged := <-answered, r.awaitEnded(1)[0]; got.status != status || logged.GaveUp {
				t.Errorf("lifting %s: got %+v, logged %+v", rule.Kind, got, logged)
			}
		}
		delay.Delay = 40 * time.Millisecond
		r.begin(delay)
		if got, logged := send(t.Context(), c, r.url, "order"), r.awaitEnded(1)[0]; got.body != "realorder" ||
			logged.End.Sub(logged.Start) < delay.Delay {
			t.Errorf("delay: got %+v, logged %+v", got, logged)
		}
	})
}

func TestRuleExpiresByItself(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r, c := newFixture(t, echo), client(t, 1)
	// On a busy machine the rule may be gone before the call comes.
	for lifetime := 50 * time.Millisecond; ; lifetime *= 2 {
		r.setRules(proxymsg.Rule{Kind: state.FaultTimeout, Hold: true, Lifetime: lifetime})
		if got := send(t.Context(), c, r.url, ""); got.status == http.StatusGatewayTimeout {
			break
		} else if lifetime > 5*time.Second {
			t.Fatalf("got %+v", got)
		}
	}
	if got := send(t.Context(), c, r.url, ""); got.body != "real" {
		t.Errorf("after its lifetime: got %+v", got)
	}
	if err := r.SetRules(t.Context(), []proxymsg.Rule{{Kind: state.FaultError, Percent: 100}}); err == nil ||
		!strings.Contains(err.Error(), "lifetime") {
		t.Errorf("a rule without an end: got %v", err)
	}
}

func TestCallerCannotHideAResetByResending(t *testing.T) {
	t.Parallel()
	r, c := newFixture(t, echo), client(t, 1)
	// The first connection that could be reused is from before any case, and the second from within one.
	for range 2 {
		if got := send(t.Context(), c, r.url+"/price", ""); got.body != "real" {
			t.Fatalf("got %+v", got)
		}
		r.begin(proxymsg.Rule{Path: "/price", Occurrence: 1, Kind: state.FaultReset})
		if got := send(t.Context(), c, r.url+"/price", ""); !isReset(got.err, 1) {
			t.Errorf("got %+v", got)
		}
		r.awaitEnded(1)
	}
}

func TestRulePicksItsCalls(t *testing.T) {
	t.Parallel()
	r, c := newFixture(t, echo), client(t, 1)
	second := proxymsg.Rule{Method: "GET", Path: "/v1/riders/{id}", Occurrence: 2, Kind: state.FaultError}
	secondOnward := second
	secondOnward.MatchLater = true
	for rule, want := range map[proxymsg.Rule][]int{
		second:                              {200, 200, 200, 500, 200},
		secondOnward:                        {200, 200, 200, 500, 500},
		{Run: "r3", Kind: state.FaultError}: {200, 200, 200, 500, 200},
	} {
		r.begin(rule)
		var got []int
		for i, request := range [][2]string{
			{"/v1/riders/7"}, {"/v1/riders/7", "post"}, {"/v1/drivers/7"}, {"/v1/riders/8?a=b"}, {"/v1/riders/9"},
		} {
			got = append(got, send(t.Context(), c, r.url+request[0], request[1], "X-Simload-Run", fmt.Sprint("r", i)).status)
		}
		last := r.awaitEnded(5)[4]
		if !slices.Equal(got, want) || last.Dependency != "pricing" || last.Name() != "GET /v1/riders/{id}" ||
			last.Occurrence != 3 || last.Run != "r4" {
			t.Errorf("%+v: got %v, and last logged %+v", rule, got, last)
		}
	}
}

func TestShareOfMarkedCallsIsCountedAndNotLogged(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r, c := newFixture(t, echo), client(t, 1)
	r.setRules(proxymsg.Rule{ID: "flaky", Run: "r1", Percent: 25, Kind: state.FaultError})
	var failed int64
	for range 400 {
		if send(t.Context(), c, r.url, "", "X-Simload-Run", "r1").status == http.StatusInternalServerError {
			failed++
		}
	}
	for range 40 {
		if got := send(t.Context(), c, r.url, ""); got.body != "real" {
			t.Fatalf("real traffic got %+v", got)
		}
	}
	// The bounds are six standard deviations from 100.
	counts := r.counts()
	if failed < 48 || failed > 152 || counts.ByRule["flaky"] != failed || counts.WithRunHeader != 400 ||
		counts.Calls != 440 || r.served.Load() != 440-failed {
		t.Errorf("%d failed, the upstream served %d, and the proxy counts %+v", failed, r.served.Load(), counts)
	}
	r.awaitEnded(0)
}

func TestDigestDistinguishesARetryFromAnotherCall(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		r, c := newFixture(t, echo), client(t, major)
		for _, body := range []string{"order", strings.Repeat("long", 50_000)} {
			r.begin(proxymsg.Rule{Occurrence: 1, Kind: state.FaultError}, proxymsg.Rule{Occurrence: 2, Kind: state.FaultDelay})
			for _, request := range [][2]string{
				{"/1", body}, {"/1", body}, {"/1", body}, {"/2", body}, {"/1?q", body}, {"/1", "x" + body},
			} {
				must(t, send(t.Context(), c, r.url+request[0], request[1]).err)
			}
			calls := r.awaitEnded(6)
			for i, logged := range calls {
				if (logged.Digest == calls[0].Digest) != (i < 3) {
					t.Errorf("call %d of %d bytes has %s, and the first %s", i, len(body), logged.Digest, calls[0].Digest)
				}
			}
		}
	})
}
