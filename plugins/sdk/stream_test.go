package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/internal/serve"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

type (
	note struct {
		N    int64  `sim:"n"`
		Text string `sim:"text"`
	}
	tally struct {
		Sent  int64         `sim:"sent"`
		First time.Duration `sim:"first,timing"`
	}
)

// streaming declares "flow", beside an action "act" that does nothing.
func streaming[M any](handler func(context.Context, func(M) error) (tally, error)) *sdk.Provider[none] {
	p := declare(echo[none])
	sdk.Stream(p, "flow", func(_ none, ctx context.Context, _ none, send func(M) error) (tally, error) {
		return handler(ctx, send)
	})
	return p
}

var flow = sdktest.Call{Action: "flow", OnMessage: true}

func TestMessagesArePrunedAndTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var saw string
		p := sdktest.Start(t, streaming(func(ctx context.Context, send func(note) error) (tally, error) {
			_, limited := ctx.Deadline()
			saw = fmt.Sprint(sdk.Streaming(ctx), sdk.WantsInMessage(ctx, "n"), sdk.WantsInMessage(ctx, "text"), limited)
			time.Sleep(24 * time.Hour)
			return tally{}, send(note{1, "a"})
		}), "")
		for _, c := range []struct {
			on    bool
			reads [][]string
			want  string
		}{
			{true, nil, `MESSAGE {"n":1,"text":"a"} true true true false`},
			{true, [][]string{{"n"}}, `MESSAGE {"n":1} true true false false`},
			{true, [][]string{}, `MESSAGE {} true false false false`},
			{false, nil, `OK {"sent":0} false false false false`},
		} {
			r := p.Begin(sdktest.Call{Action: "flow", OnMessage: c.on, MessageReads: c.reads}).Next()
			if got := fmt.Sprintf("%v %s %s", r.Status, r.Result, saw); got != c.want || r.ServiceNs != int64(24*time.Hour) {
				t.Errorf("got %s after %d ns, want %s", got, r.ServiceNs, c.want)
			}
		}
	})
}

func TestAFastStreamGetsBackpressure(t *testing.T) {
	for name, stop := range map[string]func(*sdktest.Provider, *sdktest.Pending){
		"cancel":     func(_ *sdktest.Provider, c *sdktest.Pending) { c.Cancel() },
		"client end": func(p *sdktest.Provider, _ *sdktest.Pending) { p.EndClient(0) },
		"halt":       func(p *sdktest.Provider, _ *sdktest.Pending) { p.Halt() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var sent atomic.Int64
				var returned atomic.Bool
				p := sdktest.Start(t, streaming(func(_ context.Context, send func(note) error) (_ tally, err error) {
					for err == nil {
						err = send(note{sent.Add(1), strings.Repeat("x", 1000)})
					}
					returned.Store(true)
					return tally{7, time.Second}, err
				}), "")
				call := p.Begin(flow)
				if synctest.Wait(); sent.Load() > 400 {
					t.Errorf("%d kB were taken while nothing read them", sent.Load())
				}
				if r := p.Do(sdktest.Call{Action: "act"}); r.Status != proto.Status_OK {
					t.Errorf("another call gave %v", r)
				}
				synctest.Wait()
				stop(p, call)
				if synctest.Wait(); !returned.Load() {
					t.Error("the handler is still blocked")
				}
				r, n := call.Next(), int64(0)
				for ; r.Status == proto.Status_MESSAGE; r = call.Next() {
					if n++; !strings.HasPrefix(string(r.Result), fmt.Sprintf(`{"n":%d,`, n)) {
						t.Fatalf("message %d is %.20s", n, r.Result)
					}
				}
				if n != sent.Load() || r.Status != proto.Status_CANCELLED || string(r.Result) != `{"sent":7}` ||
					r.TimingsNs[0] != 1e9 {
					t.Errorf("got %v after %d of %d messages", r, n, sent.Load())
				}
			})
		})
	}
}

func TestHowAStreamEnds(t *testing.T) {
	type sender = func(note) error
	for name, c := range map[string]struct {
		handle func(sender) error
		want   string
	}{
		"error":    {func(sender) error { return errors.New("broken") }, "FAILED error"},
		"panic":    {func(sender) error { panic("on purpose") }, "FAILED provider_panic"},
		"not sent": {func(sender) error { return sdk.ErrNotSent }, "FAILED error"},
		"hides a timeout": {func(send sender) error {
			time.Sleep(1100 * time.Millisecond)
			_ = send(note{})
			return nil
		}, "FAILED timeout"},
		"ignores context": {func(send sender) error { time.Sleep(time.Minute); return send(note{}) }, "FAILED timeout"},
		"sends after returning": {func(send sender) error {
			time.AfterFunc(time.Millisecond, func() { _ = send(note{}) })
			return nil
		}, "OK "},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := sdktest.Start(t, streaming(func(_ context.Context, send sender) (tally, error) {
					_ = send(note{})
					return tally{}, c.handle(send)
				}), "")
				messages, last := p.Stream(sdktest.Call{Action: "flow", Timeout: time.Second})
				if got := fmt.Sprint(last.Status, " ", last.ErrorKind); got != c.want || len(messages) != 1 {
					t.Errorf("got %q after %v, want %q", got, messages, c.want)
				}
				time.Sleep(time.Hour) // a further reply would fail the test
			})
		})
	}
}

func TestMisplacedNamesAndOptionsAreRefused(t *testing.T) {
	type index struct {
		Index int `sim:"index"`
	}
	type item struct {
		User string `sim:"user,item"`
	}
	type alias struct {
		Alias string `sim:"alias"`
	}
	for want, p := range map[string]*sdk.Provider[none]{
		`field named "index"`:     streaming(func(context.Context, func(index) error) (tally, error) { return tally{}, nil }),
		"which is for a result":   streaming(func(context.Context, func(tally) error) (tally, error) { return tally{}, nil }),
		"for a check's arguments": declare(echo[item]),
		`setting named "alias"`:   sdk.New("test", "1", func(context.Context, alias) (none, error) { return none{}, nil }),
	} {
		if _, err := serve.NewServer(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFilesKeepTheirNames(t *testing.T) {
	type files struct {
		One  sdk.File   `sim:"one"`
		Many []sdk.File `sim:"many,file"`
	}
	const want = `{"one":{"name":"a.proto","content":"aGk="},"many":[{"name":"b/c","content":""}]}`
	if r := sdktest.Start(t, declare(echo[files]), "").
		Do(sdktest.Call{Action: "act", Constants: want}); string(r.Result) != want {
		t.Errorf("got %v", r)
	}
}
