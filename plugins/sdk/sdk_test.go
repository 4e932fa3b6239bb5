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

type none struct{}

func declare[A, R any](handler func(context.Context, A) (R, error)) *sdk.Provider[none] {
	p := sdk.New("test", "1", func(context.Context, none) (none, error) { return none{}, nil })
	sdk.Action(p, "act", func(_ none, ctx context.Context, a A) (R, error) { return handler(ctx, a) })
	return p
}

func echo[A any](_ context.Context, a A) (A, error) { return a, nil }

type even int

func (e even) Validate() error {
	if e%2 != 0 {
		return errors.New("must be even")
	}
	return nil
}

type values struct {
	ID    uint64            `sim:"id,required"`
	Even  even              `sim:"even"`
	Wait  time.Duration     `sim:"wait" default:"2s"`
	Ratio *float64          `sim:"ratio"`
	Blob  []byte            `sim:"blob"`
	Key   string            `sim:"key,file"`
	Hosts []string          `sim:"hosts,target"`
	Tags  map[string]string `sim:"tags"`
}

func (v values) Validate() error {
	if v.ID == 13 {
		return errors.New("unlucky")
	}
	return nil
}

func TestValuesSurviveTheWire(t *testing.T) {
	p := sdktest.Start(t, declare(echo[values]), "")
	got := p.Do(sdktest.Call{
		Action:    "act",
		Constants: `{"blob":"AP8=","key":{"name":"k","content":"aGk="},"hosts":["a","b"]}`,
		Varying:   `{"id":18446744073709551615,"tags":{"z":"\"é","a":"1","gone":null},"wait":null}`,
	})
	want := `{"id":18446744073709551615,"even":0,"wait":2000000000,"ratio":null,"blob":"AP8=",` +
		`"key":"hi","hosts":["a","b"],"tags":{"a":"1","z":"\"é"}}`
	if string(got.Result) != want {
		t.Errorf("got %v\nwant %s", got, want)
	}
	for _, args := range []string{`{"id":13}`, `{"id":-1}`, `{"id":null}`, `{"id":1,"even":3}`} {
		if r := p.Do(sdktest.Call{Action: "act", Varying: args}); r.ErrorKind != "invalid_argument" {
			t.Errorf("%s gave %v", args, r)
		}
	}
}

func TestValidateReportsEveryConstant(t *testing.T) {
	p := sdktest.Start(t, declare(echo[values]), "")
	for _, c := range []struct{ constants, varying, want string }{
		{`{"even":1,"hosts":[1],"what":1}`, ``, "[[even] [hosts 0] [what] [id]] []"},
		{`{"even":1}`, `{"id":1}`, "[[even]] []"},
		{`{"id":13}`, ``, "[[]] []"},
		{`{"id":13,"hosts":["h:1"]}`, `{"even":0}`, "[] [h:1]"},
		{`{"id":`, ``, "[[]] []"},
	} {
		report := p.Validate(sdktest.Call{Action: "act", Constants: c.constants, Varying: c.varying})
		var places [][]string
		for _, d := range report.Diagnostics {
			places = append(places, d.GetAt().GetKeys())
		}
		if got := fmt.Sprint(places, report.Targets); got != c.want {
			t.Errorf("%s: got %s, want %s", c.constants, got, c.want)
		}
	}
}

type limits struct {
	Most int `sim:"most"`
}

type bounded int

func (b bounded) ValidateFor(l limits) error {
	if int(b) > l.Most {
		return errors.New("too many")
	}
	return nil
}

type amounts struct {
	Plain    bounded  `sim:"plain"`
	Nullable *bounded `sim:"nullable"`
}

func TestConstantsAreValidatedAgainstTheSettings(t *testing.T) {
	declared := sdk.New("name-with-dashes", "1", func(context.Context, limits) (none, error) { return none{}, nil })
	sdk.Action(declared, "act", func(none, context.Context, amounts) (none, error) { return none{}, nil })
	p := sdktest.Start(t, declared, `{"most":2}`)
	for constants, want := range map[string]string{
		`{"plain":2,"nullable":2}`: "[]", `{"plain":3}`: "[plain]", `{"nullable":3}`: "[nullable]",
	} {
		var places []string
		for _, d := range p.Validate(sdktest.Call{Action: "act", Constants: constants}).Diagnostics {
			places = append(places, d.GetAt().GetKeys()...)
		}
		if got := fmt.Sprint(places); got != want {
			t.Errorf("%s: got faults at %s, want %s", constants, got, want)
		}
	}
}

type checkedWhole struct{}

func (checkedWhole) ValidateFor(none) error { return nil }

func TestBadDeclarationsAreRefused(t *testing.T) {
	type reserved struct {
		When bool `sim:"when"`
	}
	type cycle struct {
		Next *cycle `sim:"next"`
	}
	type untagged struct{ Name string }
	for want, p := range map[string]*sdk.Provider[none]{
		"belongs to simload": declare(echo[reserved]), "contains itself": declare(echo[cycle]),
		"with a tag": declare(echo[untagged]), "not a struct": declare(echo[int]),
		"must be a func(sdk_test.none) error": declare(echo[amounts]), "type of one argument": declare(echo[checkedWhole]),
		"cannot name a provider": sdk.New("a_b", "1", func(context.Context, none) (none, error) { return none{}, nil }),
	} {
		if _, err := serve.NewServer(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestProjection(t *testing.T) {
	type text struct {
		Text string `sim:"text"`
	}
	type parsed struct {
		JSON sdk.JSON `sim:"json"`
	}
	p := sdktest.Start(t, declare(func(_ context.Context, a text) (parsed, error) {
		return parsed{sdk.JSON(a.Text)}, nil
	}), "")
	const body = ` {"a.b":1,"a":{"b":2,"c":null},"*":[{"x":1}],"\u0069d":2733382000000000049} `
	for _, c := range []struct {
		body  string
		reads [][]string
		want  string
	}{
		{body, [][]string{}, ``},
		{body, [][]string{{"json", "a.b"}}, `{"json":{"a.b":1}}`},
		{body, [][]string{{"json", "a", "c"}, {"json", "a", "missing"}}, `{"json":{"a":{"c":null}}}`},
		{body, [][]string{{"json", "a", "c"}, {"json", "a"}}, `{"json":{"a":{"b":2,"c":null}}}`},
		{body, [][]string{{"json", "*", "y"}, {"json", "id"}}, `{"json":{"*":[{"x":1}],"\u0069d":2733382000000000049}}`},
		{`{"a":1,`, [][]string{{"json", "a"}}, `{"json":null}`},
		{strings.Repeat("[", 20000) + strings.Repeat("]", 20000), nil, `{"json":null}`},
	} {
		got := p.Do(sdktest.Call{Action: "act", Varying: fmt.Sprintf(`{"text":%q}`, c.body), Reads: c.reads})
		if string(got.Result) != c.want {
			t.Errorf("%v: got %.200s, want %s", c.reads, got.Result, c.want)
		}
	}
}

type timed struct {
	First time.Duration `sim:"first,timing"`
}

func TestOutcomes(t *testing.T) {
	type handler = func(context.Context) error
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	waitThenCheck := func(ctx context.Context) error { time.Sleep(400 * time.Millisecond); return sdk.Ready(ctx) }
	for name, c := range map[string]struct {
		handle  handler
		startBy time.Duration
		then    func(*sdktest.Provider, *sdktest.Pending)
		want    string
	}{
		"rejected": {handle: func(context.Context) error { return sdk.Reject("busy") },
			want: "REJECTED busy {} 0s 0s"},
		"named": {handle: func(context.Context) error {
			return sdk.Kind(errors.New("\xff"), "quota")
		}, want: "FAILED quota  0s 0s"},
		"panic": {handle: func(context.Context) error { panic("on purpose") },
			want: "FAILED provider_panic  0s 0s"},
		"timeout": {handle: hang, want: "FAILED timeout  1s 0s"},
		"ignores context": {handle: func(context.Context) error { time.Sleep(time.Minute); return nil },
			want: "FAILED timeout  1.5s 0s"},
		"cancelled": {handle: hang, then: func(_ *sdktest.Provider, c *sdktest.Pending) {
			c.Cancel()
		}, want: "CANCELLED   0s 0s"},
		"client ended": {handle: hang, then: func(p *sdktest.Provider, _ *sdktest.Pending) {
			p.EndClient(7)
		}, want: "CANCELLED   0s 0s"},
		"halted": {handle: hang, then: func(p *sdktest.Provider, _ *sdktest.Pending) {
			p.Halt()
		}, want: "CANCELLED   0s 0s"},
		"too late":           {handle: hang, startBy: -time.Second, want: "NOT_SENT   0s 0s"},
		"too late by a wait": {handle: waitThenCheck, startBy: 300 * time.Millisecond, want: "NOT_SENT   400ms 0s"},
		"clock": {handle: func(ctx context.Context) error {
			time.Sleep(105 * time.Millisecond)
			sdk.Queued(ctx, 100*time.Millisecond)
			time.Sleep(15 * time.Millisecond)
			sdk.StopClock(ctx)
			time.Sleep(3 * time.Millisecond)
			return nil
		}, want: "OK  {} 20ms 100ms"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := sdktest.Start(t, declare(func(ctx context.Context, _ none) (none, error) { return none{}, c.handle(ctx) }), "")
				call := sdktest.Call{Action: "act", Client: 7, Timeout: time.Second}
				if c.startBy != 0 {
					call.StartBy = time.Now().Add(c.startBy)
				}
				pending := p.Begin(call)
				if synctest.Wait(); c.then != nil {
					c.then(p, pending)
				}
				r := pending.Wait()
				got := fmt.Sprintf("%v %s %s %v %v", r.Status, r.ErrorKind, r.Result, time.Duration(r.ServiceNs),
					time.Duration(r.QueuedNs))
				if got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
				time.Sleep(time.Hour) // a second reply would fail the test
			})
		})
	}
}

type session struct{ closed *atomic.Int32 }

func (s session) Close() error { s.closed.Add(1); return nil }

func TestPerClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dials, closed atomic.Int32
		p := sdktest.Start(t, declare(func(ctx context.Context, _ none) (timed, error) {
			_, err := sdk.PerClient(ctx, func(context.Context) (session, error) {
				if time.Sleep(time.Second); dials.Add(1) == 1 {
					return session{}, errors.New("refused")
				}
				return session{&closed}, nil
			})
			return timed{sdk.Elapsed(ctx)}, err
		}), "")
		pair := func(client uint64, want proto.Status, took time.Duration, wantDials int32) {
			t.Helper()
			call := sdktest.Call{Action: "act", Client: client}
			for _, c := range []*sdktest.Pending{p.Begin(call), p.Begin(call)} {
				if r := c.Wait(); r.Status != want || r.TimingsNs[0] != int64(took) || dials.Load() != wantDials {
					t.Errorf("got %v after %d dials", r, dials.Load())
				}
			}
		}
		pair(1, proto.Status_FAILED, time.Second, 1)
		pair(1, proto.Status_OK, time.Second, 2)
		p.Configure("")
		pair(1, proto.Status_OK, 0, 2)
		pair(2, proto.Status_OK, time.Second, 3)
		p.EndClient(1)
		if synctest.Wait(); closed.Load() != 1 {
			t.Errorf("%d closed after one client ended", closed.Load())
		}
		p.Halt()
		if synctest.Wait(); closed.Load() != 2 {
			t.Errorf("%d closed after a halt", closed.Load())
		}
	})
}
