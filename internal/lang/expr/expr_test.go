package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
)

func testScope() *Scope {
	functions := hclspec.Functions()
	functions["file"] = functions["upper"]
	return &Scope{
		Constants: &hcl.EvalContext{Functions: functions, Variables: map[string]cty.Value{
			"var": cty.ObjectVal(map[string]cty.Value{
				"city":   cty.StringVal("new york"),
				"secret": cty.StringVal("hunter2").Mark(hclspec.Sensitive),
				"unset":  cty.DynamicVal,
			}),
			"local": cty.ObjectVal(map[string]cty.Value{
				"tags": cty.SetVal([]cty.Value{cty.StringVal("a"), cty.StringVal("b")}),
			}),
		}},
		Address: "action.a.json", Allow: ^Metrics, Client: "client.rider", Simulation: "simulation.s",
		State: []string{"ride", "none", "token", "n"}, Params: []string{"percent"}, Let: []string{"key"},
		Shared: []SharedClient{{Name: "auth", State: []string{"token"}}},
		Result: []schema.Field{{Name: "status"}, {Name: "json"}},
	}
}

func testEnv() *Env {
	return &Env{
		State: []value.Value{value.Parse(`{"id": 2733382000000000049, "status": "new", "fare": 19.99}`), {},
			value.String("hunter2"), value.Int(3)},
		Params: []value.Value{value.Int(10)}, Let: []value.Value{value.String("a/b c?")},
		Shared:  [][]value.Value{{value.String("shared")}},
		Self:    Identity{ID: 7, Behavior: "ride", HasOrigin: true, Lat: 41.5, Lon: -87.25},
		EachKey: value.Int(0), EachValue: value.String(".."),
		Result: value.Parse(
			`{"status":201,"json":{"big":123456789012345678901234567890,"long":1234.123456789012345678,` +
				`"huge":1e999999999,"text":"e` + "\u0301" + `","items":[{"id":1},{"id":2}]}}`),
		Seed: 1, NowNanos: 1_700_000_000_123_000_000,
		Getenv: func(name string) (string, bool) { return "hunter2", name == "TOKEN" },
	}
}

func parse(t testing.TB, source string) hcl.Expression {
	t.Helper()
	e, diags := hclsyntax.ParseExpression([]byte(source), "a.sim.hcl", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatalf("%s: %v", source, diags)
	}
	return e
}

func compiled(t testing.TB, source string, s *Scope) *Expr {
	t.Helper()
	e, diags := Compile(parse(t, source), s)
	if diags.HasErrors() {
		t.Fatalf("%s: %v", source, diags)
	}
	return e
}

func wantValue(t *testing.T, source string, e *Expr, want string) {
	t.Helper()
	v, err := e.Eval(testEnv())
	text, appendErr := e.AppendJSON([]byte("?,"), testEnv())
	if err != nil || appendErr != nil || v.String() != want || string(text) != "?,"+want || !json.Valid(text[2:]) {
		t.Errorf("%s = %s and %s (%v, %v), want %s", source, v, text, err, appendErr, want)
	}
}

func TestValues(t *testing.T) {
	for source, want := range map[string]string{
		`"/rides/${state.ride.id}"`:   `"/rides/2733382000000000049"`,
		`state.ride.id + 1`:           `2733382000000000050`,
		`state.ride.id * 1000 / 1000`: `2733382000000000049`,
		`state.ride.id % 100`:         `49`,
		`"${result.json.big - 1}!"`:   `"123456789012345678901234567889!"`,
		`max(state.ride.id, 1)`:       `2733382000000000049`,
		`state.ride.fare * 100`:       `1999`,
		`[1234.123456789012345678, -0.1 - 0.2, ` +
			`1125899906842624.25]`: `[1234.123456789012345678,-0.3,1125899906842624.25]`,
		`[1 / 3, 1 / 3 * 3, pow(2, 0.5) * 2, ` +
			`pow(2, 64)]`: `[0.3333333333333333,1,2.8284271247461902,18446744073709551616]`,
		`[state.n + ` +
			`0.000000000000000000011000000000000000001]`: `[3.000000000000000000011000000000000000001]`,
		`[-result.json.long, result.json.long - ` +
			`1234.1]`: `[-1234.123456789012345678,0.023456789012345678]`,
		`[max(result.json.long, 1), "${result.json.long * ` +
			`100}!"]`: `[1234.123456789012345678,"123412.3456789012345678!"]`,
		`[for n in [0, 1e-18] : result.json.long == 1234.123456789012345678 + n]`: `[true,false]`,
		`state.n / 30 + 0.2`:                                               `0.3`,
		`"${result.json.text}!"`:                                           "\"e\u0301!\"",
		`length(result.json.text)`:                                         `1`,
		`{ b = self.origin, a = [1] }`:                                     `{"a":[1],"b":{"lat":41.5,"lon":-87.25}}`,
		`{ (state.n) = param }`:                                            `{"3":{"percent":10}}`,
		`client.auth.state.token`:                                          `"shared"`,
		`result.json.items[*].id`:                                          `[1,2]`,
		`state.none.x == 1 || true`:                                        `true`,
		`state.n < 0 && 1 + "a" > 0`:                                       `false`,
		`try(state.ride.nope, "gone")`:                                     `"gone"`,
		`state.n > 0 ? 1 : "a"`:                                            `"1"`,
		`state.n > 0 ? {a = 1} : [2]`:                                      `{"a":1}`,
		`state.n > 0 ? {a = 1, b = "x"} : {c = null, d = {}}`:              `{"a":"1","b":"x"}`,
		`true ? {a = 1} : {b = []}`:                                        `{"a":1}`,
		`[for state in [self.id]: state]`:                                  `[7]`,
		`[for k, v in local.tags : "${k}${v}${self.id}"]`:                  `["aa7","bb7"]`,
		`{for i in result.json.items : "k" => i.id...}`:                    `{"k":[1,2]}`,
		`"%{for i in result.json.items}%{if i.id > 1},%{endif}x%{endfor}"`: `"x,x"`,
		`state.ride == {fare = 19.99, status = "new", id = state.ride.id}`: `true`,
		`[now(), now_ms(), env("TOKEN"), try(env("NO"), null), ` +
			`each.key]`: `["2023-11-14T22:13:20Z",1700000000123,"hunter2",null,0]`,
		`[min(result.json.items[*].id...), uniform("90m", "90m")]`:           `[1,"1h30m"]`,
		`[jsonencode(state.none), coalesce(state.none, "", self.behavior)]`:  `["null","ride"]`,
		`[merge(state.none, {a = 1}), format("%s-%03d", var.city, self.id)]`: `[{"a":1},"new york-007"]`,
	} {
		wantValue(t, source, compiled(t, source, testScope()), want)
	}
}

func TestPathsEscapeWhatIsInterpolated(t *testing.T) {
	for source, want := range map[string]string{
		`"/a b/${let.key}/${each.value}?q=${let.key}"`: `"/a b/a%2Fb%20c%3F/%2E%2E?q=a%2Fb+c%3F"`,
		`"/${var.city}"`:                        `"/new%20york"`,
		`"${let.key}"`:                          `"a%2Fb%20c%3F"`,
		`let.key`:                               `"a/b c?"`,
		`state.n > 0 ? "/${var.city}" : "/"`:    `"/new%20york"`,
		`try("/${var.city}", "/")`:              `"/new%20york"`,
		`"/${state.n > 0 ? "a/b" : "c"}"`:       `"/a%2Fb"`,
		`"/x%{if true}/?a=%{endif}${var.city}"`: `"/x/?a=new+york"`,
	} {
		e, diags := CompilePath(parse(t, source), testScope())
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		wantValue(t, source, e, want)
		if _, constant := e.Constant(); constant != (e.Uses() == 0) {
			t.Errorf("%s: constant is %v", source, constant)
		}
	}
}

func TestFailuresNameTheCauseAndNoSecret(t *testing.T) {
	for source, want := range map[string]string{
		`state.none.id`:                        `state.none is null, so it has no attribute "id"`,
		`result.json.nope`:                     `result.json has no attribute "nope"`,
		`result.json.items[2]`:                 `result.json.items has no element [2]`,
		`state.ride[var.secret]`:               `state.ride has no element [var.secret]`,
		`"a${state.none}"`:                     `state.none is null`,
		`state.token + 1`:                      `state.token: a number is required`,
		`1 / (state.n - 3)`:                    `division by zero`,
		`result.json.huge + 1`:                 `too large`,
		`max(result.json.huge, 1)`:             `too large`,
		`log(-state.n, 2)`:                     `no result`,
		`upper(state.none)`:                    `upper(): state.none is null`,
		`parseint(state.token, 10)`:            `parseint(): state.token`,
		`regex("(${var.secret}", state.token)`: `no result`,
		`uniform(state.token, "1s")`:           `a duration`,
		`env("NO")`:                            `env("NO"): the environment variable is not set`,
		`env(upper(var.secret))`:               `env(...)`,
	} {
		_, err := compiled(t, source, testScope()).Eval(testEnv())
		failure, ok := errors.AsType[*Error](err)
		if !ok || failure.Location() != "a.sim.hcl:1" || !strings.Contains(failure.Message, want) ||
			strings.Contains(strings.ToLower(failure.Message), "hunter2") {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestDiagnostics(t *testing.T) {
	for source, want := range map[string]string{
		`state.rid == null`:            `client.rider declares no state named "rid". Did you mean "ride"?`,
		`true || param.percnt`:         `Did you mean "percent"?`,
		`try(let.ky, 1)`:               `Did you mean "key"?`,
		`true ? 1 : self.sesion`:       `Did you mean "session"?`,
		`self.origin.lng`:              `only "lat" and "lon"`,
		`result["staus"]`:              `Did you mean "status"?`,
		`can(var.cty)`:                 `Did you mean "city"?`,
		`local.tag`:                    `Did you mean "tags"?`,
		`stat.ride`:                    `Did you mean "state"?`,
		`client.auht.state.token`:      `Did you mean "auth"?`,
		`client.auth.token`:            `client.NAME.state.X`,
		`try(unifrom(1, 2), 0)`:        `Did you mean "uniform"?`,
		`try(upper(), 0)`:              `upper takes 1 argument, not 0`,
		`uuid(1)`:                      `uuid takes 0 arguments, not 1`,
		`uniform([1, 2]...)`:           `written out`,
		`metrics.count`:                `"metrics" cannot be used here`,
		`[[for x in [1] : x], x]`:      `no value named "x"`,
		`[state.n, 1 + "a"]`:           `a number is required`,
		`1 / 0`:                        `infinite`,
		`uniform(1, "3s")`:             `needs a unit`,
		`random_int(5, 1)`:             `minimum is above`,
		`pick([])`:                     `empty`,
		`file(state.token)`:            `before the run`,
		`{ state.n = 1 }`:              `parentheses`,
		`parseint(var.secret, 10) + 1`: `sensitive`,
	} {
		e, diags := Compile(parse(t, source), testScope())
		if len(diags) != 1 || !strings.Contains(diags[0].Detail, want) || strings.Contains(diags.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", source, diags, want)
		}
		if _, err := e.Eval(testEnv()); err == nil {
			t.Errorf("%s evaluates", source)
		}
	}
}

func TestUnknownValuesCompileButAreNotConstant(t *testing.T) {
	s := testScope()
	s.AnyState = true
	for _, source := range []string{
		`var.unset`, `"${var.unset.a}/x"`, `uniform(var.unset, "1s")`, `[for x in var.unset : x.id][0]`,
		`var.unset ? 1 : 2`, `try(var.unset[*].a, 1)`, `file(var.unset)`, `state.anything.id`,
	} {
		if _, constant := compiled(t, source, s).Constant(); constant {
			t.Errorf("%s is constant", source)
		}
	}
}

func TestFactsAboutAnExpression(t *testing.T) {
	e := compiled(t, `[result.status, result.status, result.json.items[0].id, result.json[let.key], uuid(), `+
		`"a${var.secret}", [for result in [] : result.x]]`, testScope())
	if want := [][]string{{"status"}, {"json", "items"}, {"json"}}; !reflect.DeepEqual(e.Reads(), want) {
		t.Errorf("reads %v, want %v", e.Reads(), want)
	}
	if e.Uses() != Result|Let|Random || !e.Sensitive() || compiled(t, `var.city`, testScope()).Sensitive() {
		t.Errorf("uses %b, sensitive %v", e.Uses(), e.Sensitive())
	}
}

func TestABlocksOwnEachIsConstant(t *testing.T) {
	s := testScope()
	s.Allow, s.Constants = 0, s.Constants.NewChild()
	s.Constants.Variables = map[string]cty.Value{"each": cty.ObjectVal(map[string]cty.Value{"key": cty.StringVal("a")})}
	if v, ok := compiled(t, `upper(each.key)`, s).Constant(); !ok || v != value.String("A") {
		t.Errorf("got %v, %v", v, ok)
	}
}

var commonCases = []string{
	`state.ride != null`,
	`state.none == null || state.none.status == "arrived"`,
	`try(state.none.status, "gone") != "requested"`,
	`contains([200, 409], result.status)`,
	`state.none == null ? state.n + 1 : state.none.n`,
	`state.ride.fare * 1.5 > param.percent`,
	`"/v1/rides/${state.ride.id}/${state.ride.status}/cancel/and/some/more"`,
	`{ id = self.id, pickup = self.origin, tags = [state.token, random_int(1, 6)] }`,
	`[for item in result.json.items : item.id]`,
	`length(result.json.items) + result.json.items[1].id`,
}

func TestCommonCasesAllocateNothing(t *testing.T) {
	env, buffer := testEnv(), make([]byte, 0, 1024)
	for _, source := range commonCases {
		e := compiled(t, source, testScope())
		if n := testing.AllocsPerRun(20, func() {
			if _, err := e.AppendJSON(buffer, env); err != nil {
				t.Fatal(err)
			}
		}); n != 0 {
			t.Errorf("%s allocates %v times", source, n)
		}
	}
	think := compiled(t, `state.n > 0 ? uniform("1s", "3s") : "1s"`, testScope())
	if n := testing.AllocsPerRun(20, func() { _, _ = think.Duration(env) }); n != 0 {
		t.Errorf("a think time allocates %v times", n)
	}
}

func scopeWithRows(n int) *Scope {
	rows := make([]cty.Value, n)
	for i := range rows {
		rows[i] = cty.ObjectVal(map[string]cty.Value{"name": cty.StringVal(fmt.Sprint("row", i))})
	}
	s := testScope()
	s.Constants.Variables["local"] = cty.ObjectVal(map[string]cty.Value{
		"rows": cty.ListVal(rows), "groups": cty.ObjectVal(map[string]cty.Value{"ride": cty.ListVal(rows)}),
	})
	return s
}

func TestLargeConstants(t *testing.T) {
	s := scopeWithRows(200)
	for source, want := range map[string]string{
		`local.rows[self.id].name`:                                  `"row7"`,
		`local.groups[self.behavior][self.id + 192].name`:           `"row199"`,
		`length(lookup(local.groups, self.behavior, []))`:           `200`,
		`element(local.rows, -self.id).name`:                        `"row193"`,
		`can(local.rows[self.id + 193])`:                            `false`,
		`can(local.groups[self.behavior].name)`:                     `false`,
		`contains(local.rows, { name = "row${self.id}" })`:          `true`,
		`[for n in [2, 3] : contains(range(200), self.id * n / 2)]`: `[true,false]`,
	} {
		wantValue(t, source, compiled(t, source, s), want)
	}
}

func BenchmarkCommonCases(b *testing.B) {
	for _, source := range commonCases {
		benchmark(b, source, testScope())
	}
	benchmark(b, `move_toward(self.origin, { lat = 41, lon = -87 }, 500)`, testScope())
}

func BenchmarkLargeConstants(b *testing.B) {
	s := scopeWithRows(100_000)
	for _, source := range []string{
		`local.rows[self.id + 99000].name`, `pick(local.rows)`, `length(local.groups[self.behavior])`,
	} {
		benchmark(b, source, s)
	}
}

func benchmark(b *testing.B, source string, s *Scope) {
	b.Run(source, func(b *testing.B) {
		e, env, buffer := compiled(b, source, s), testEnv(), make([]byte, 0, 1024)
		b.ReportAllocs()
		for b.Loop() {
			if _, err := e.AppendJSON(buffer, env); err != nil {
				b.Fatal(err)
			}
		}
	})
}
