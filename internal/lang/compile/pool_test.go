package compile_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
)

const pooled = `
variable "pin" {
  default   = "4711"
  sensitive = true
}
pool "users" {
  items     = [for n in range(3) : { id = "u${n}", password = "pw${n}", pin = var.pin }]
  key       = "id"
  sensitive = ["password"]
  client    = client.user
  check "clean" {
    do      = [action.login]
    healthy = state.name != ""
  }
}
pool "coupons" {
  for_each  = { gold = 2 }
  items     = [for n in range(each.value) : { code = 100 + n, face = each.key }]
  key       = "code"
  sensitive = ["code"]
  reuse     = false
}
client "user" {
  state    = { name = self.item.id, basic = base64encode(self.item.password) }
  on_start = [action.buy]
}
action "http_request" "login" { json = merge(self.item, { kind = "plain" }) }
action "http_request" "buy" {
  take = { coupon = pool.coupons["gold"] }
  let  = { me = self.item }
  json = { coupon = let.coupon, name = let.me.id, proof = upper(let.me.password) }
}
behavior "b" {
  client = client.user
  step "s" { do = [action.login] }
}
simulation "s" {
  population "p" {
    behaviors = { b = 1 }
    pool      = pool.users
    clients   = 3
  }
}`

func TestPools(t *testing.T) {
	prog := mustBuild(t, pooled)
	users, coupons, sim := prog.Pool("users"), prog.Pool(`coupons["gold"]`), prog.Simulations[0]
	equal(t, "keys", users.Keys, []string{"u0", "u1", "u2"})
	equal(t, "row", users.Rows[1], `{"id":"u1","password":"pw1","pin":"4711"}`)
	equal(t, "sensitive", users.Sensitive, []string{"password", "pin"})
	equal(t, "settings", []any{users.DefaultLease, users.Reuse, users.RestoreConcurrency, users.KeyIsSensitive},
		[]any{5 * time.Minute, true, 16, false})
	equal(t, "coupons", []any{coupons.Keys, coupons.Reuse, coupons.KeyIsSensitive},
		[]any{[]string{"100", "101"}, false, true})
	equal(t, "actions of the checks", len(users.CheckSimulation.Actions), 1)
	equal(t, "secret state of the checks", users.Client.Sensitive, []bool{true, false})
	equal(t, "secret state", sim.Populations[0].Client.Sensitive, []bool{true, false})
	equal(t, "takes", sim.Populations[0].TakesFrom, []string{coupons.Name})
	equal(t, "needs", sim.MinFreeItems, map[string]int{"users": 3, coupons.Name: 2})

	item := value.Parse(users.Rows[1])
	env := &expr.Env{Self: expr.Identity{Item: item}, Let: []value.Value{value.Parse(coupons.Rows[1]), item}}
	equal(t, "secrets of buy", sim.Actions[0].Args.Secrets(env), []string{"101", "PW1"})
	equal(t, "secrets of login", sim.Actions[1].Args.Secrets(env), []string{"4711", "pw1"})
}

func TestTryKeepsThePool(t *testing.T) {
	cfg, _ := hclspec.Load(fstest.MapFS{"main.sim.hcl": {Data: []byte(pooled)}}, hclspec.Options{})
	sim, diags := compile.Try(cfg, schemas(), "b", "")
	if sim == nil {
		t.Fatal(render(diags))
	}
	equal(t, "pool", sim.Populations[0].Pool.Name, "users")
	equal(t, "needs", sim.MinFreeItems, map[string]int{"users": 1, `coupons["gold"]`: 1})
	equal(t, "secret state", sim.Populations[0].Client.Sensitive, []bool{true, false})
}

func TestTrySaysWhyItHasNoItem(t *testing.T) {
	const source = `
action "http_request" "a" { bearer = self.item.token }
behavior "alone" {
  step "s" { do = [action.a] }
}`
	cfg, _ := hclspec.Load(fstest.MapFS{"main.sim.hcl": {Data: []byte(source)}}, hclspec.Options{})
	_, diags := compile.Try(cfg, schemas(), "alone", "")
	prints(t, "main.sim.hcl:2: No item to read: self.item is null here, since behavior.alone runs in no population that "+
		"has a pool. "+
		"Put it in one with pool = pool.NAME, or allow for null with try().", render(diags))
}

// A local is evaluated by HCL, and a loop written in the pool is not.
func TestGeneratedItemsAreAsHCLGivesThem(t *testing.T) {
	const items = `[for i, n in range(10, 0, -1.5) : {
	  z = n / 3, id = format("u%03d", i), text = "é<${n}>\n", none = null,
	  inner = { b = [n], a = n > 4 }, s = "${var.s}${i}", mixed = n > 4 ? 1 : "x"
	} if i != 2]`
	prog := mustBuild(t, fmt.Sprintf(`
	variable "s" {
	  default   = "x"
	  sensitive = true
	}
	locals { items = %s }
	pool "a" {
	  key   = "id"
	  items = local.items
	}
	pool "b" {
	  key   = "id"
	  items = %[1]s
	}`, items))
	a, b := prog.Pools[0], prog.Pools[1]
	equal(t, "rows", b.Rows, a.Rows)
	equal(t, "sensitive", [][]string{a.Sensitive, b.Sensitive}, [][]string{{"s"}, {"s"}})
}

func TestPeakAndMinFreeItems(t *testing.T) {
	const curves = `
	pool "p" {
	  items = [for n in range(100) : { id = n }]
	  key   = "id"
	}
	behavior "b" {
	  step "s" { think = "1s" }
	}
	curve "up" { stages = [{ over = "10s", to = 40 }] }
	curve "down" {
	  from   = 40
	  stages = [{ over = "10s", to = 0 }]
	}
	curve "lap" {
	  repeat = true
	  stages = [{ over = "4s", to = 20 }, { over = "2s", to = 0 }]
	}
	curve "zoned" {
	  for_each = toset(["UTC", "Etc/GMT-12"])
	  repeat   = true
	  timezone = each.key
	  stages   = [{ over = "6h", to = 30 }, { over = "6h", to = 0 }, { over = "12h", to = 0 }]
	}
	`
	for _, c := range []struct {
		name, duration string
		loads          []string
		peak, needs    int
	}{
		{"sum", "null", []string{"clients = 7", "clients = 5"}, 12, 12},
		{"capped", "null", []string{"clients = 500\nmax_clients = 9", "clients = 500\ntotal_sessions = 2"}, 11, 11},
		{"crossing", "null", []string{"clients = curve.up", "clients = curve.down"}, 40, 44},
		{"peak at two caps", "null",
			[]string{"clients = curve.up\nmax_clients = 30", "clients = curve.down\nmax_clients = 5"}, 35, 9},
		{"cut short", `"5s"`, []string{"clients = curve.up"}, 20, 4},
		{"second lap", "null", []string{"clients = curve.up", "clients = curve.lap"}, 60, 9},
		{"day and night", `"1m"`, []string{`clients = curve.zoned["UTC"]`, `clients = curve.zoned["Etc/GMT-12"]`}, 30, 1},
		{"arrivals", "null", []string{"arrivals = 30"}, 0, 30},
		{"more arrivals than items", "null", []string{"arrivals = 3000"}, 0, 100},
	} {
		t.Run(c.name, func(t *testing.T) {
			var source strings.Builder
			fmt.Fprintf(&source, "%ssimulation \"s\" {\nduration = %s\n", curves, c.duration)
			for i, load := range c.loads {
				fmt.Fprintf(&source, "population \"p%d\" {\nbehaviors = { b = 1 }\npool = pool.p\n%s\n}\n", i, load)
			}
			prog := mustBuild(t, source.String()+"}")
			equal(t, "peak", prog.Pools[0].Peak, c.peak)
			equal(t, "needs", prog.Simulations[0].MinFreeItems["p"], c.needs)
		})
	}
}

func TestForEachOverPools(t *testing.T) {
	prog := mustBuild(t, pooled+`
	behavior "idle" {
	  step "s" { think = "1s" }
	}
	simulation "each" {
	  population "p" {
	    for_each  = pool.coupons
	    behaviors = { idle = 1 }
	    pool      = each.value
	    clients   = 1
	  }
	}`)
	equal(t, "needs", prog.Simulation("each").MinFreeItems, map[string]int{`coupons["gold"]`: 1})
}

func TestPeakSpansSimulations(t *testing.T) {
	source := strings.Replace(pooled, `simulation "s" {`, "simulation \"s\" {\nfor_each = toset([\"a\", \"b\"])", 1)
	_, diags := build(map[string]string{"main.sim.hcl": source})
	if got := render(diags); !strings.Contains(got, "pool.users needs 6 items") {
		t.Error(got)
	}
}
