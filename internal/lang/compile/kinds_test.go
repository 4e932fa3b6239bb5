package compile_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/plugin/builtin"
)

// compileOneAction compiles a simulation of one action of a provider, whose result has some fields.
func compileOneAction(actionType string, fields []string, body, checks string) (*program.Program, string) {
	provider, kind, _ := strings.Cut(actionType, "_")
	var op schema.Operation
	for _, name := range fields {
		op.Result = append(op.Result, schema.Field{Name: name, Type: schema.Type{Kind: schema.JSON}})
	}
	source := `
		action "` + actionType + `" "a" {
			` + body + `
		}
		behavior "b" {
			step "s" {
				do   = [action.a]
				fail = "no driver came"
			}
		}
		simulation "s" {
			population "p" {
				behaviors = { b = 1 }
				clients   = 1
			}
			` + checks + `
		}`
	cfg, diags := hclspec.Load(fstest.MapFS{"main.sim.hcl": {Data: []byte(source)}}, hclspec.Options{})
	schemas := map[string]*schema.Provider{provider: {Name: provider, Actions: map[string]schema.Operation{kind: op}}}
	prog, more := compile.Compile(cfg, schemas)
	return prog, render(append(diags, more...))
}

func TestAKindThatCannotOccurIsRefused(t *testing.T) {
	for _, c := range []struct{ actionType, figure, problem string }{
		{"http_request", `metrics.errors.status_5xx`, ""},
		{"http_request", `metrics.action.a.errors.status_418`, ""},
		{"http_request", `metrics.errors["main.sim.hcl:3"]`, ""},
		{"http_request", `metrics.errors["main.sim.hcl line 3"]`, "Unknown kind of error"},
		{"http_request", `metrics.errors.staus_500`, `Did you mean "status_500"?`},
		{"http_request", `metrics.errors.status_200`, "Unknown kind of error"},
		{"http_request", `metrics.population.p.errors.timeouts`, `Did you mean "timeout"?`},
		{"http_request", `try(metrics.errors["time_out"], 0)`, `Did you mean "timeout"?`},
		{"http_request", `lookup(metrics.errors, "timout", 0)`, `Did you mean "timeout"?`},
		{"http_request", `lookup(metrics.action, "b", { failed = 0 }).failed`, "Unknown figure"},
		{"http_request", `metrics.sessions.failures["no driver came"]`, ""},
		{"http_request", `metrics.sessions.failures["action.a failed"]`, ""},
		{"http_request", `metrics.sessions.failures["no drivers came"]`, `Did you mean "no driver came"?`},
		{"grpc_call", `metrics.errors.status_unavailable`, ""},
		{"grpc_call", `metrics.errors.status_5xx`, "Unknown kind of error"},
		{"sql_query", `metrics.errors.sqlstate_40P01`, ""},
		{"websocket_send", `metrics.errors.close_4000`, ""},
		{"bank_pay", `metrics.errors.no_quota`, ""},
	} {
		for _, block := range []string{"threshold", "guardrail"} {
			_, got := compileOneAction(c.actionType, nil, "", block+` "x" { condition = `+c.figure+` == 0 }`)
			if (got == "") != (c.problem == "") || !strings.Contains(got, c.problem) {
				t.Errorf("%s in a %s on %s: got %q, want %q", c.figure, block, c.actionType, got, c.problem)
			}
		}
	}
}

func TestEveryKindInTheManualIsAccepted(t *testing.T) {
	quoted := regexp.MustCompile("`([^`]+)`")
	for _, provider := range builtin.Names() {
		page, err := os.ReadFile("../../../docs/" + provider + ".md")
		if err != nil {
			t.Fatal(err)
		}
		_, section, _ := strings.Cut(string(page), "## Errors")
		var checks []string
		for _, firstCell := range regexp.MustCompile(`(?m)^\|[^|]+`).FindAllString(section, -1) {
			for _, kind := range quoted.FindAllStringSubmatch(firstCell, -1) {
				checks = append(checks, `threshold "`+kind[1]+`" { condition = metrics.errors.`+kind[1]+` == 0 }`)
			}
		}
		_, problems := compileOneAction(provider+"_act", nil, "", strings.Join(checks, "\n"))
		if problems != "" || len(checks) == 0 {
			t.Errorf("%s: of %d kinds, got %s", provider, len(checks), problems)
		}
	}
}

func TestExpectDecidesOnlyWhereItReadsTheStatusOfThatKind(t *testing.T) {
	socket, sql := []string{"status", "close_code"}, []string{"rows", "sqlstate"}
	for _, c := range []struct {
		fields       []string
		expect, kind string
		decides      bool
	}{
		{socket, "result.status == 101", "status_401", true},
		{socket, "result.status == 101", "close_1011", false},
		{socket, "result.close_code == 1011", "close_1011", true},
		{sql, "length(result.rows) == 0", "sqlstate_23505", false},
		{sql, `result.sqlstate == "23505"`, "sqlstate_23505", true},
		{[]string{"status", "balance"}, `result.status != "closed"`, "no_funds", true},
		{[]string{"status", "balance"}, "true", "no_funds", false},
		{[]string{"balance"}, "result.balance >= 0", "no_funds", false},
		{[]string{"balance"}, "true", "no_funds", true},
		{nil, "true", "not_connected", true},
	} {
		prog, problems := compileOneAction("bank_pay", c.fields, "expect = "+c.expect, "")
		equal(t, "complaints", problems, "")
		equal(t, c.expect+" deciding on "+c.kind, prog.Simulations[0].Actions[0].ExpectDecides(c.kind), c.decides)
	}
}

func TestAMockIsRejectedAsItsProviderWould(t *testing.T) {
	for _, c := range []struct{ actionType, field, good, bad, kind string }{
		{"http_request", "status", "204", "503", "status_503"},
		{"grpc_call", "status", `"OK"`, `"NOT_FOUND"`, "status_not_found"},
		{"sql_query", "sqlstate", `"00000"`, `"23505"`, "sqlstate_23505"},
		{"websocket_connect", "status", "101", "401", "status_401"},
		{"websocket_send", "close_code", "1000", "1011", "close_1011"},
	} {
		block := "mock { result = { " + c.field + " = " + c.bad + " } }"
		prog, problems := compileOneAction(c.actionType, []string{c.field}, block, "")
		equal(t, "complaints", problems, "")
		mock := &prog.Simulations[0].Actions[0].Mock
		equal(t, c.actionType+" with "+c.good, mock.ErrorKind(value.Parse(`{"`+c.field+`":`+c.good+`}`)), "")
		equal(t, c.actionType+" with "+c.bad, mock.ErrorKind(value.Parse(`{"`+c.field+`":`+c.bad+`}`)), c.kind)
	}
}
