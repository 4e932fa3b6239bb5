package expr

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// FuzzExpression checks that any text is rejected, fails, or gives one value by Eval and AppendJSON; and that
// no failure quotes state. TestClosuresAgreeWithHCL says which value, for what HCL also means.
func FuzzExpression(f *testing.F) {
	fuzztest.Run(f, 1500, []string{
		`{ for i, v in result.json.items : "k${i}" => v.id * state.ride.fare % 2... if i < state.n }`,
		`"/${let.key}%{for v in [state.n, 2]}${v},%{endfor}%{if state.none == null}x%{endif}"`,
		`[try(state.ride.nope, -result.json.big / 3), can(tonumber(state.token)), result.json.items[*].id, ` +
			`result.json.huge > 1]`,
		`state.n > 2 && !false ? upper(state.token) : element(concat([var.city], [self.behavior]), random_int(-1, 5))`,
		`[uniform("1s", "3s"), lookup(state.ride, "id", 0), format("%05d", self.id), jsonencode(state.ride), ` +
			`parseint(state.token, 10)]`,
	}, func(t *testing.T, source string) {
		syntax, diags := hclsyntax.ParseExpression([]byte(source), "a.sim.hcl", hcl.InitialPos)
		if diags.HasErrors() {
			return
		}
		e, _ := Compile(syntax, testScope())
		v, err := e.Eval(testEnv())
		text, appendErr := e.AppendJSON(nil, testEnv())
		if (err == nil) != (appendErr == nil) ||
			err == nil && (!json.Valid(text) || !value.Parse(v.String()).Equal(value.Parse(string(text)))) {
			t.Fatalf("got %s (%v) and %s (%v)", v, err, text, appendErr)
		}
		if err != nil && strings.Contains(err.Error(), "hunter2") && !strings.Contains(source, "hunter2") {
			t.Fatalf("the failure quotes state: %v", err)
		}
	})
}

func TestALargeReplyFailsAnExpressionAtALimit(t *testing.T) {
	if testing.Short() {
		t.Skip("runs five million iterations")
	}
	deep := strings.Repeat("[", 202) + strings.Repeat("]", 202)
	for source, c := range map[string]struct{ reply, want string }{
		`[for a in result.json : [for b in result.json : 1 if false]]`: {"[" + strings.Repeat("1,", 2300) + "1]",
			"limit of 5000000 iterations"},
		`jsonencode(result.json)`:            {deep, "limit of 200 levels"},
		`result.json == result.json[0]`:      {deep, "limit of 200 levels"},
		`contains(result.json, result.json)`: {deep, "limit of 200 levels"},
	} {
		e, env := compiled(t, source, testScope()), testEnv()
		env.Result = value.Parse(`{"json":` + c.reply + `}`)
		if _, err := e.Eval(env); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", source, err, c.want)
		}
		env.Result = value.Parse(`{"json":[1]}`)
		if _, err := e.Eval(env); err != nil {
			t.Errorf("%s, on the next reply: %v", source, err)
		}
	}
}
