package compile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

func settingTexts(settings []program.Setting) map[string]string {
	texts := map[string]string{}
	for _, s := range settings {
		texts[s.Name] = s.Text
	}
	return texts
}

func TestStreams(t *testing.T) {
	sim := mustBuild(t, `
action "http_request" "a" {
  let = { key = env("KEY") }
  set = { status = result.status }
  on_message {
    when     = result.event == "token"
    set      = { key = let.key, last = result.json.text }
    outcomes = { tokens = 1 }
    measures = { arrival = result.elapsed_ms }
    until    = result.index == 9
  }
}
client "c" {
  state    = { key = null, last = null, status = null }
  on_start = [action.a]
  background "feed" { do = [action.a] }
}
behavior "b" {
  client = client.c
  step "s" { think = "1s" }
}
simulation "s" {
  population "p" {
    behaviors = { b = 1 }
    clients   = 1
  }
}`).Simulations[0]
	client := sim.Populations[0].Client
	once, held := client.OnStart.Steps[0].Do[0].Actions[0], client.Backgrounds[0].Do.Steps[0].Do[0].Actions[0]
	equal(t, "held", []bool{once.HeldOpen, held.HeldOpen, client.Backgrounds[0].Every == nil}, []bool{false, true, true})
	equal(t, "has a timeout", []bool{once.Timeout != nil, held.Timeout != nil}, []bool{true, false})
	template := held.Template("")
	equal(t, "reads", template.Reads, [][]string{{"status"}})
	equal(t, "message reads", template.MessageReads, [][]string{{"event"}, {"json", "text"}})
	equal(t, "sensitive", client.Sensitive, []bool{true, false, false})
	equal(t, "declared", [][]string{sim.Declared.Outcomes, sim.Declared.Measures}, [][]string{{"tokens"}, {"arrival"}})
	equal(t, "in the plan", settingTexts(sim.Definitions[0].Settings)["on_message.until"], "result.index == 9")
}

func TestProviderChecks(t *testing.T) {
	prog := mustBuild(t, `
provider "bank" { alias = "other" }
client "rates" {
  shared = true
  state  = { floor = 5 }
}
pool "users" {
  for_each = { eu = 7 }
  items    = [{ user = "ann", backer = "bob" }]
  key      = "user"
  check "own" {
    uses = "bank_has_credit"
    with = { at_least = each.value }
  }
  check "backer" {
    uses     = "bank_has_credit"
    provider = bank.other
    with     = { user = self.item.backer, at_least = client.rates.state.floor }
  }
  check "locked" {
    uses = "vault_opens"
    with = { lock = { name = "n", key = "hunter2" } }
  }
}`)
	pool := prog.Pools[0]
	var got []string
	for _, a := range pool.CheckSimulation.Actions {
		got = append(got,
			fmt.Sprintf("%s %s %d %s %v", a.Name, a.Provider.Name, a.Role, a.Args.Block.Constants, a.Args.Block.Varying))
	}
	equal(t, "actions", got, []string{
		`check.own bank 1 {"at_least":7} [user]`, `fix.own bank 2 {"at_least":7} [user]`,
		`check.backer bank.other 1 {} [user at_least]`, `fix.backer bank.other 2 {} [user at_least]`,
		`check.locked vault 1 {"lock":{"name":"n","retain":true,"key":"hunter2"}} []`,
	})
	equal(t, "no fix", pool.Checks[2].Fix == nil, true)
	equal(t, "shared clients", len(pool.CheckSimulation.Shared), 1)
	equal(t, "secrets", pool.CheckSimulation.Secrets, []string{"hunter2"})
	equal(t, "in the plan", settingTexts(pool.Settings)["check.locked.with"], "(sensitive)")
	var roles []schema.Role
	for _, c := range prog.Validations {
		if c.Block.Action == "has_credit" {
			roles = append(roles, c.Block.Role)
		}
	}
	equal(t, "validated", roles, []schema.Role{schema.RoleCheck, schema.RoleFix, schema.RoleCheck, schema.RoleFix})
}

// vaultSchema nests each kind of field in the others.
func vaultSchema(part schema.Type) *schema.Provider {
	listOf := func(t schema.Type) schema.Type { return schema.Type{Kind: schema.List, Elem: &t} }
	mapOf := func(t schema.Type) schema.Type { return schema.Type{Kind: schema.Map, Elem: &t} }
	shelf := schema.Type{Kind: schema.Object, Fields: []schema.Field{
		{Name: "ttl", Type: schema.Type{Kind: schema.Duration}, Default: "5"},
		{Name: "pin", Type: schema.Type{Kind: schema.Int}, Sensitive: true},
		{Name: "box", Type: listOf(part), Block: true},
	}}
	return &schema.Provider{
		Name:   "vault",
		Checks: map[string]schema.Operation{"opens": {Args: []schema.Field{{Name: "lock", Type: part, Block: true}}}},
		Actions: map[string]schema.Operation{"store": {
			Args: []schema.Field{
				{Name: "shelf", Type: listOf(shelf), Block: true},
				{Name: "spare", Type: shelf},
				{Name: "list", Type: listOf(part)},
				{Name: "map", Type: mapOf(part)},
				{Name: "files", Type: listOf(schema.Type{Kind: schema.File})},
				{Name: "blobs", Type: mapOf(listOf(schema.Type{Kind: schema.Bytes}))},
			},
			Result: []schema.Field{{Name: "boxes", Type: listOf(part)}},
		}},
	}
}

func TestNestedFields(t *testing.T) {
	const file = `{"name":"a.bin","content":"aGk="}`
	for _, c := range []struct{ body, want, secrets string }{
		{`shelf {;ttl = "1us";box { name = "a" };box {;name = state.text;key = "k1";};};shelf {}`,
			`{"shelf":[{"ttl":1000,"box":[{"name":"a","retain":true},{"name":"a/b","retain":true,"key":"k1"}]},{"ttl":5}]}`,
			"k1"},
		{`spare = { box = [{ name = "a", retain = false }] }`, `{"spare":{"ttl":5,"box":[{"name":"a","retain":false}]}}`, ""},
		{`list = [for n in [state.text] : { name = "a", key = n }]`, `{"list":[{"name":"a","retain":true,"key":"a/b"}]}`,
			"a/b"},
		{`list = [for n in ["a.bin"] : { name = "a", file = n }]`,
			`{"list":[{"name":"a","file":` + file + `,"retain":true}]}`, ""},
		{`map = { x = { name = "a", key = "k2", file = "a.bin" }, y = null }`,
			`{"map":{"x":{"name":"a","file":` + file + `,"retain":true,"key":"k2"}}}`, "k2"},
		{`map = { (state.text) = { name = "a", key = "k3" } }`, `{"map":{"a/b":{"name":"a","retain":true,"key":"k3"}}}`,
			"k3"},
		{`files = concat(["a.bin"], ["a.bin"])`, `{"files":[` + file + `,` + file + `]}`, ""},
		{`files = toset(["a.bin"])`, `{"files":[` + file + `]}`, ""},
		{`files = []; blobs = { a = ["hi", state.text] }`, `{"files":[],"blobs":{"a":["aGk=","YS9i"]}}`, ""},
	} {
		args := argumentsOf(t, "vault_store", "", c.body)
		got, err := args.EncodeAll(clientEnv())
		equal(t, c.body, []string{string(got), strings.Join(args.Secrets(clientEnv()), " "), fmt.Sprint(err)},
			[]string{c.want, c.secrets, "<nil>"})
	}
}

func TestNestedFieldsRefused(t *testing.T) {
	for body, want := range map[string]string{
		`shelf {;box {};}`:            `3: Missing argument: The provider needs a value here for "name".`,
		`list = [;{ key = "k" }]`:     `3: Missing argument: The provider needs a value here for "name".`,
		`map = { x = { nme = "a" } }`: `2: Unknown name: There is no "nme" in map.x. Did you mean "name"?`,
		`files = [for n in [state.text] : n]`: "2: Invalid value: This value does not suit files: a file's name must be " +
			"known before the run, since its content travels with the configuration.",
		`spare = { pin = "hunter2" }`: "2: Invalid value: This value does not suit spare.pin: the reason is not " +
			"shown, as the value is sensitive.",
	} {
		_, diags := build(map[string]string{"main.sim.hcl": oneAction("vault_store", "", body)})
		equal(t, body, render(diags), "main.sim.hcl:"+want+"\n")
	}
}

func TestNestedFieldsFailWhileRunning(t *testing.T) {
	for state, want := range map[string]string{
		`{"box":[{}]}`:      `for "box", it needs "name"`,
		`{"pin":"hunter2"}`: `for "pin", the reason is not shown, as the value is sensitive`,
	} {
		_, err := argumentsOf(t, "vault_store", "", `spare = state.map`).EncodeAll(&expr.Env{
			State: []value.Value{value.Parse(state)},
		})
		if err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", state, err, want)
		}
	}
}

func TestSecretsInsideResults(t *testing.T) {
	sim := mustBuild(t, oneAction("vault_store", "",
		`set = { map = result.boxes, n = result.boxes[0].name, text = result.boxes[0].key }`)).Simulations[0]
	equal(t, "map, n, none, text", sim.Populations[0].Client.Sensitive, []bool{true, false, false, true})
}

func TestDependencyListensOnLoopbackAndCarriesItsFiles(t *testing.T) {
	got := mustBuild(t, `
dependency "pricing" {
  listen        = ":19001"
  upstream      = "https://127.0.0.1:9001/v1"
  preserve_host = true
  tls { ca_file = "a.bin" }
}`).Dependency("pricing")
	want := program.Dependency{
		Name: "pricing", Listen: "127.0.0.1:19001", Upstream: "https://127.0.0.1:9001/v1", PreserveHost: true,
		TLS: `{"ca_file":{"name":"a.bin","content":"aGk="}}`,
	}
	if *got != want {
		t.Errorf("got %+v", *got)
	}
}
