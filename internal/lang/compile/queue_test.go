package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// passing has the simulation a_takes, which is compiled first, and b_puts. Each argument is that of an action.
func passing(putter, taker string) string {
	return fmt.Sprintf(`
variable "secret" {
  default   = "secret-value"
  sensitive = true
}
queue "q" {}
client "c" { state = { kept = null } }
action "http_request" "puts" {
  %s
}
action "http_request" "takes" {
  %s
}
behavior "puts" {
  step "s" { do = [action.puts] }
}
behavior "takes" {
  client = client.c
  step "s" { do = [action.takes] }
}
simulation "a_takes" {
  population "p" {
    behaviors = { takes = 1 }
    clients   = 1
  }
}
simulation "b_puts" {
  population "p" {
    behaviors = { puts = 1 }
    clients   = 1
  }
}`, putter, taker)
}

const takeX = "take = { x = queue.q }\n"

func TestAQueueMustBePutToAndTakenFrom(t *testing.T) {
	unusedPutter := `action "simload_set" "unused" { put = { q = 1 } }`
	unknownWeight := strings.Replace(passing("put = { q = 1 }", takeX), "{ puts = 1 }", "var.mix", 1) +
		"\nvariable \"mix\" {}"
	for source, want := range map[string]string{
		passing("put = { q = 1 }", takeX):                "",
		passing("on_message { put = { q = 1 } }", takeX): "",
		passing("", ""):                          "",
		unknownWeight:                            "",
		passing("", takeX):                       "error: This takes from queue.q, and no action puts to it",
		passing("", takeX) + "\n" + unusedPutter: "error: This takes from queue.q, and no simulation runs",
		passing("put = { q = 1 }", ""):           "warning: This puts to queue.q, and no action takes from it",
		passing("put = var.p", takeX) + "\nvariable \"p\" {}": "",
	} {
		_, diags := build(map[string]string{"main.sim.hcl": source})
		got := ""
		for _, d := range diags {
			got += map[bool]string{true: "error: ", false: "warning: "}[diags.HasErrors()] + d.Detail
		}
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q, for\n%s", got, want, source)
		}
	}
}

func TestASecretStaysSecretThroughAQueueToAnotherSimulation(t *testing.T) {
	const queued = `{"id":"plain-id","key":"key-value"}`
	for _, c := range []struct {
		putter, taker string
		// secrets are those in queued. fromReply is the path to a credential in the putter's reply.
		secrets, fromReply string
		keptIsSensitive    bool
	}{
		{"put = { q = result.json }", "set = { kept = let.x }", "", "", false},
		{"put = { q = { id = 1, key = var.secret } }", "set = { kept = let.x.id }", "key-value", "", false},
		{"put = { q = { id = 1, key = var.secret } }", "set = { kept = let.x.key }", "key-value", "", true},
		{`put = { q = env("A") }`, "set = { kept = let.x.id }", "key-value plain-id", "", true},
		{"put = { q = result.json }", "bearer = let.x.key", "key-value", "json.key", false},
		{"put = { q = result.json }", "let = { y = let.x }\nbearer = let.y.key", "key-value", "json.key", false},
		// A value that is put back inside another must not make the analysis loop.
		{"put = { q = { key = var.secret } }", "put = { q = { id = let.x } }", "key-value plain-id", "", false},
	} {
		prog := mustBuild(t, passing(c.putter, takeX+c.taker))
		secrets := prog.Queue("q").AppendSecrets(nil, value.Parse(queued))
		var fromReply []string
		for _, path := range prog.Simulation("b_puts").Actions[0].Credentials {
			fromReply = append(fromReply, strings.Join(path, "."))
		}
		got := fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(secrets))), fromReply,
			prog.Simulation("a_takes").Populations[0].Client.Sensitive[0])
		if want := fmt.Sprintf("[%s] [%s] %v", c.secrets, c.fromReply, c.keptIsSensitive); got != want {
			t.Errorf("%s, %s: got %s, want %s", c.putter, c.taker, got, want)
		}
	}
}

func TestAReplyStaysAReplyThroughAQueue(t *testing.T) {
	for arguments, want := range map[[2]string]program.ReplyContent{
		{"self.id", "let.x"}:        program.NoReply,
		{"result.body", "let.x"}:    program.WholeReply,
		{"result.json", "let.x.id"}: program.PartOfReply,
		{"result.json.id", "let.x"}: program.PartOfReply,
	} {
		prog := mustBuild(t, passing("put = { q = "+arguments[0]+" }", takeX+"set = { kept = "+arguments[1]+" }"))
		if got := prog.Simulation("a_takes").Populations[0].Client.ReplyContent[0]; got != want {
			t.Errorf("%v: got %d, want %d", arguments, got, want)
		}
	}
}

func TestAProviderKeepsItsOwnArgumentNamedPut(t *testing.T) {
	source := passing(`put = { q = "theirs" }`, "")
	all := schemas()
	request := all["http"].Actions["request"]
	request.Args = append(request.Args, schema.Field{Name: "put", Type: schema.Type{Kind: schema.JSON}})
	all["http"].Actions["request"] = request
	cfg, _ := hclspec.Load(fstest.MapFS{"main.sim.hcl": {Data: []byte(source)}}, hclspec.Options{})
	prog, diags := compile.Compile(cfg, all)
	if len(diags) > 0 {
		t.Fatal(render(diags))
	}
	sim := prog.Simulation("b_puts")
	sent := string(sim.Actions[0].Args.Block.Constants)
	if len(sim.Queues) > 0 || !strings.Contains(sent, "theirs") {
		t.Errorf("the simulation uses %d queues, and the provider gets %s", len(sim.Queues), sent)
	}
}

func TestACredentialIsTracedThroughAModulesOwnQueue(t *testing.T) {
	prog, diags := build(map[string]string{
		"main.sim.hcl":      "queue \"q\" {}\nmodule \"shop\" { source = \"./shop\" }",
		"shop/main.sim.hcl": passing("put = { q = result.json }", takeX+"bearer = let.x.key"),
	})
	if len(diags) > 0 {
		t.Fatal(render(diags))
	}
	got := fmt.Sprint(prog.Simulation("shop.b_puts").Actions[0].Credentials, prog.Queue("shop.q").Credentials,
		prog.Queue("q").Credentials)
	if want := "[[json key]] [[key]] []"; got != want {
		t.Errorf("the credentials of the reply, the module's queue and the root's are %s, want %s", got, want)
	}
}

func TestAQueueThatMayCarryASecretSealsTheConfiguration(t *testing.T) {
	const keepsToken = "set = { kept = result.json.token }\n"
	for _, c := range []struct {
		putter, taker string
		sealed        bool
	}{
		{"put = { q = result.json.id }", "path = let.x", false},
		{"put = { q = result.json.token }", "bearer = let.x", true},
		{`put = { q = env("A") }`, "path = let.x", true},
		{"put = { q = result.headers.authorization }", "", true},
		{"put = { q = { password = result.json.p } }", "", true},
		{"put = { q = 1 }", keepsToken + "bearer = state.kept\nput = { q = result.json.id }", false},
		{"put = { q = 1 }", keepsToken + "bearer = state.kept\nput = { q = result.json }", true},
		{"put = { q = 1 }", keepsToken + "bearer = state.kept\nput = { q = state.kept }", true},
		{"put = { q = 1 }", keepsToken + "bearer = state.kept\nlet = { t = state.kept }\nput = { q = let.t }", true},
	} {
		source := strings.Replace(passing(c.putter, takeX+c.taker), "sensitive = true", "", 1)
		if got := mustBuild(t, source).HoldsSecrets; got != c.sealed {
			t.Errorf("%s, %s: sealed is %t", c.putter, c.taker, got)
		}
	}
}
