package graph

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/lang/hclspec"
)

func TestQueuesJoinTheStepsThatUseThem(t *testing.T) {
	cfg, diags := hclspec.Load(fstest.MapFS{
		"main.sim.hcl": {Data: []byte(`
queue "orders" {}
module "shop" {
  source   = "./shop"
  for_each = toset(["eu", "us"])
  orders   = queue.orders
}
action "simload_set" "ship" { take = { order = queue.orders } }
behavior "ship" {
  step "s" { do = [action.ship] }
}`)},
		"shop/main.sim.hcl": {Data: []byte(`
variable "orders" {}
queue "own" {}
action "simload_set" "buy" { put = { (var.orders) = 1, own = 2 } }
behavior "buy" {
  step "s" { do = [action.buy] }
}`)},
	}, hclspec.Options{})
	g, err := New(cfg, nil)
	if err != nil || diags.HasErrors() {
		t.Fatal(err, diags)
	}
	for text, wants := range map[string][]string{
		g.DOT(): {
			`q0 [label="queue.orders", shape=cylinder]`,
			`q1 [label="queue.shop[\"eu\"].own"`, `q2 [label="queue.shop[\"us\"].own"`,
			`q0 -> b0_step0 [label="take"`, `b1_step0 -> q0 [label="put"`, `b2_step0 -> q0 `, `b2_step0 -> q2 `,
			"do ship (takes from orders)",
		},
		g.Mermaid(): {`q1[("queue.shop#91;#34;eu#34;#93;.own")]`, `b1_step0 ==>|"put"| q1`},
	} {
		for _, want := range wants {
			if !strings.Contains(text, want) {
				t.Errorf("the graph lacks %s:\n%s", want, text)
			}
		}
	}
}
