package compile_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// oneAction is a configuration whose action has the given type and body. The
// body starts on line 2, and ";" in it stands for a new line.
func oneAction(kind, defaults, body string) string {
	return strings.ReplaceAll(fmt.Sprintf(`action %[1]q "a" {;%[3]s;}
client "c" {
  state = { map = null, n = null, none = null, text = null }
  defaults %[1]q {;%[2]s;}
}
behavior "b" {
  client = client.c
  step "s" { do = [action.a] }
}
simulation "s" {
  population "p" {
    behaviors = { b = 1 }
    clients   = 1
  }
}
`, kind, defaults, body), ";", "\n")
}

func argumentsOf(t testing.TB, kind, defaults, body string) *program.Arguments {
	t.Helper()
	return mustBuild(t, oneAction(kind, defaults, body)).Simulations[0].Actions[0].Args
}

func clientEnv() *expr.Env {
	return &expr.Env{
		State: []value.Value{value.Parse(`{"A":null,"c":3}`), value.Int(2733382000000000049), {}, value.String("a/b")},
	}
}

func TestArguments(t *testing.T) {
	const http, queue = "http_request", "queue_put"
	for _, c := range []struct{ name, kind, defaults, body, constants, varying string }{
		{"nothing varies", http, `bearer = "x"`, `path = "/"`, `{"method":"GET","path":"/","bearer":"x"}`, ``},
		{"escaped path", http, ``, `path = "/${state.text}/${state.n}"`, `{"method":"GET"}`,
			`{"path":"/a%2Fb/2733382000000000049"}`},
		{"null clears", http, `bearer = state.text; method = "PUT"; query = { a = 1 }`,
			`bearer = null; method = null; query = null`, `{"method":"GET"}`, ``},
		{"null clears late", http, `bearer = "x"; method = "PUT"; query = { a = 1 }`,
			`bearer = state.none; method = state.none; query = state.none`, `{}`, `{"method":"GET"}`},
		{"constant maps merge", http, `query = { a = 1, b = true, c = 1 }`, `query = { a = 2.5, c = null }`,
			`{"method":"GET","query":{"b":"true","a":"2.5"}}`, ``},
		{"varying maps merge", http, `query = { a = 1, b = state.n }`, `query = { a = state.none }`, `{"method":"GET"}`,
			`{"query":{"b":"2733382000000000049"}}`},
		{"a replaced entry stops varying", http, `headers = { a = state.n }`, `headers = { A = "x" }`,
			`{"method":"GET","headers":{"A":"x"}}`, ``},
		{"late keys merge", http, `headers = { a = 1, b = 2 }`, `headers = state.map`, `{"method":"GET"}`,
			`{"headers":{"b":"2","c":"3"}}`},
		{"late defaults merge", http, `query = state.map`, `query = { d = 4 }`, `{"method":"GET"}`,
			`{"query":{"c":"3","d":"4"}}`},
		{"json keeps nulls and does not merge", http, `json = { z = 1 }`, `json = { a = state.none }`, `{"method":"GET"}`,
			`{"json":{"a":null}}`},
		{"conversions", queue, `topic = 7`, `count = "3"; share = "0.5"; ttl = "2s"; data = "hi"; waits = ["1ms"]`,
			`{"topic":"7","count":3,"share":0.5,"ttl":2000000000,"data":"aGk=","waits":[1000000]}`, ``},
		{"late conversions", queue, `topic = "t"`,
			`data = state.text; waits = [for n in [state.map.c] : "${n}ms"]; owner = merge({ name = state.n })`,
			`{"topic":"t"}`, `{"data":"YS9i","waits":[3000000],"owner":{"name":"2733382000000000049","retain":true}}`},
		{"blocks and files", queue, `topic = "t"`,
			`first {;name = "f";file = "a.bin";};part { name = 1 };part { name = state.text }`,
			`{"topic":"t","first":{"name":"f","file":{"name":"a.bin","content":"aGk="},"retain":true}}`,
			`{"part":[{"name":"1","retain":true},{"name":"a/b","retain":true}]}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			args := argumentsOf(t, c.kind, c.defaults, c.body)
			got, err := args.AppendVarying([]byte("before"), clientEnv())
			equal(t, "error", err, nil)
			equal(t, "constants", string(args.Block.Constants), c.constants)
			equal(t, "varying", string(got), "before"+c.varying)
		})
	}
}

func TestArgumentsFailAtTheirLine(t *testing.T) {
	for body, want := range map[string]string{
		`topic = state.none`: "topic is required, and is null",
		`topic = state.map`:  "this value does not suit topic: a string is required, not an object",
		`count = state.text; topic = "t"`: "this value does not suit count: a number is required, and this string does not " +
			"hold one",
	} {
		got, err := argumentsOf(t, "queue_put", "", body).AppendVarying([]byte("before"), clientEnv())
		failure, ok := errors.AsType[*expr.Error](err)
		if !ok {
			t.Fatalf("%s: error = %v", body, err)
		}
		equal(t, body, []string{string(got), failure.Location(), failure.Message}, []string{"before", "main.sim.hcl:2", want})
	}
}

func TestSettingsReadTheEnvironment(t *testing.T) {
	settings := mustBuild(t,
		"provider \"http\" {\nbase_url = \"x\"\nheaders = { Key = env(\"KEY\") }\n}").Providers[0].Settings
	got, err := settings.EncodeAll(&expr.Env{Getenv: func(name string) (string, bool) { return name + "!", true }})
	equal(t, "error", err, nil)
	equal(t, "varying", settings.Block.Varying, []string{"headers"})
	equal(t, "all", string(got), `{"base_url":"x","headers":{"Key":"KEY!"}}`)
}

const typicalBody = `path = "/rides/${state.n}"; query = { n = state.n, page = 1 }; json = { text = state.text, id = ` +
	`self.id }`

func TestAppendVaryingAllocatesNothing(t *testing.T) {
	args, env, buf := argumentsOf(t, "http_request", `bearer = state.text`, typicalBody), clientEnv(),
		make([]byte, 0, 1024)
	equal(t, "allocations", testing.AllocsPerRun(100, func() {
		if _, err := args.AppendVarying(buf, env); err != nil {
			t.Fatal(err)
		}
	}), 0)
}

func BenchmarkAppendVarying(b *testing.B) {
	args, env, buf := argumentsOf(b, "http_request", `bearer = state.text`, typicalBody), clientEnv(),
		make([]byte, 0, 1024)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := args.AppendVarying(buf, env); err != nil {
			b.Fatal(err)
		}
	}
}
