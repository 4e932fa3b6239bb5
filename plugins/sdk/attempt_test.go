package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/internal/serve"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

type ending struct {
	How string `sim:"how"`
}

type counted struct {
	Status int   `sim:"status"`
	Sent   int64 `sim:"bytes_sent,counter"`
	Rows   int   `sim:"rows,counter"`
}

// describeAndEnd describes a request and its answer, and ends as it is told to.
func describeAndEnd(ctx context.Context, e ending) (counted, error) {
	r, attempt := counted{Status: 7, Sent: 30, Rows: 2}, sdk.Attempt{Method: "GET", URL: "x://y"}
	if e.How == "undescribed" {
		return r, nil
	}
	sdk.Describe(ctx, attempt)
	switch e.How {
	case "waits":
		<-ctx.Done()
		return r, ctx.Err()
	case "hangs":
		time.Sleep(time.Minute)
	}
	attempt.Status, attempt.HasStatus, attempt.RequestID, attempt.Reply = 7, true, "id", "text"
	sdk.Describe(ctx, attempt)
	return r, map[string]error{"rejected": sdk.Reject("status_7"), "failed": errors.New("broken")}[e.How]
}

func summary(r *proto.Reply) string {
	d := r.GetDetails()
	return fmt.Sprintf("%s %v %s|%s|%d|%s|%s", r.GetStatus(), r.GetCounters(), d.GetMethod(), d.GetUrl(), d.GetStatus(),
		d.GetRequestId(), d.GetReply())
}

func TestCountersAndDetailsComeHoweverACallEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sdktest.Start(t, declare(describeAndEnd), "")
		for _, c := range [][2]string{
			{"ok", "OK [30 2] GET|x://y|7|id|"},
			{"rejected", "REJECTED [30 2] GET|x://y|7|id|text"},
			{"failed", "FAILED [30 2] GET|x://y|7|id|text"},
			{"undescribed", "OK [30 2] ||0||"},
			{"waits", "FAILED [30 2] GET|x://y|0||"},
			{"hangs", "FAILED [] GET|x://y|0||"},
		} {
			args := `{"how":"` + c[0] + `"}`
			r := p.Do(sdktest.Call{Action: "act", Varying: args, Reads: [][]string{}, Timeout: time.Second})
			if got := summary(r); got != c[1] || len(r.GetResult()) > 0 {
				t.Errorf("%s gave %s with the result %q, want %s", c[0], got, r.GetResult(), c[1])
			}
		}
		pending := p.Begin(sdktest.Call{Action: "act", Varying: `{"how":"waits"}`})
		synctest.Wait()
		pending.Cancel()
		if got := summary(pending.Wait()); got != "CANCELLED [30 2] GET|x://y|0||" {
			t.Errorf("a cancelled call gave %s", got)
		}
		r := p.Do(sdktest.Call{Action: "act"})
		if got := summary(r); got != "OK [30 2] GET|x://y|7|id|text" || string(r.GetResult()) != `{"status":7}` {
			t.Errorf("a result that is read gave %s and %s", got, r.GetResult())
		}
		time.Sleep(time.Minute)
	})
}

func TestChecksAndFixesDescribeAndTrace(t *testing.T) {
	describe := func(ctx context.Context) {
		traceParent, baggage := sdk.TraceContext(ctx)
		sdk.Describe(ctx, sdk.Attempt{Method: traceParent.String(), URL: baggage})
	}
	provider := declare(func(ctx context.Context, _ none) (none, error) { describe(ctx); return none{}, nil })
	sdk.Check(provider, "sound",
		func(_ none, ctx context.Context, _ none) (sdk.Verdict, error) {
			describe(ctx)
			return sdk.Verdict{}, nil
		},
		func(_ none, ctx context.Context, _ none) error { describe(ctx); return nil })
	p := sdktest.Start(t, provider, "")
	const ids = "00-30313233343536373839616263646566-ff01020304050607-"
	span := func(sampled bool) *proto.SpanContext {
		return &proto.SpanContext{
			TraceId: []byte("0123456789abcdef"), SpanId: []byte{255, 1, 2, 3, 4, 5, 6, 7}, Sampled: sampled,
		}
	}
	for _, c := range []sdktest.Call{{Action: "act"}, {Check: "sound"}, {Fix: "sound"}} {
		for want, span := range map[string]*proto.SpanContext{
			" ": nil, ids + "01 simload.run=test-run": span(true), ids + "00 simload.run=test-run": span(false),
		} {
			c.Span = span
			if d := p.Do(c).GetDetails(); fmt.Sprintf("%s %s", d.GetMethod(), d.GetUrl()) != want {
				t.Errorf("%+v gave %v, want %s", c, d, want)
			}
		}
	}
}

func TestCountersAreDeclaredInAResult(t *testing.T) {
	server, err := serve.NewServer(declare(describeAndEnd))
	if err != nil {
		t.Fatal(err)
	}
	schema, _ := server.GetSchema(t.Context(), nil)
	if o := schema.GetOperations()[1]; !slices.Equal(o.GetCounters(), []string{"bytes_sent", "rows"}) ||
		len(o.GetResult()) != 1 || schema.GetMinor() != 1 {
		t.Errorf("the schema is %v", schema)
	}
	type notWhole struct {
		N float64 `sim:"n,counter"`
	}
	for _, p := range []*sdk.Provider[none]{
		declare(echo[counted]), declare(func(context.Context, none) (notWhole, error) { return notWhole{}, nil }),
	} {
		if _, err := serve.NewServer(p); err == nil {
			t.Error("a counter in arguments, or one that is not a whole number, was accepted")
		}
	}
}
