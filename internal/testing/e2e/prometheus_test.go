//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func (w *workspace) exportAt(address string) {
	w.write("export.sim.hcl", fmt.Sprintf("simload {\nexport \"prometheus\" { listen = %q }\n}\n", address))
}

func scrape(t *testing.T, address string) string {
	t.Helper()
	status, text := apiClient{t: t, url: "http://" + address}.send("GET", "/metrics", "")
	equal(t, "the scrape's status", status, 200)
	return text
}

// sumSeries sums a metric over the series of simulation.main whose labels match a pattern.
func sumSeries(text, name, labels string) (sum int) {
	series := regexp.MustCompile(`(?m)^simload_` + name + `\{.*` + labels + `.*\} (\S+)$`)
	for _, m := range series.FindAllStringSubmatch(text, -1) {
		if n, _ := strconv.ParseFloat(m[1], 64); strings.Contains(m[0], `simulation="main"`) {
			sum += int(n)
		}
	}
	return sum
}

func TestPrometheusAgreesWithTheReport(t *testing.T) {
	t.Parallel()
	w, address := newWorkspace(t), unusedAddress(t)
	w.write("main.sim.hcl", `
action "http_request" "buy" {
  path     = "/work"
  outcomes = { orders = 2, "odd\u001b[2J\n\"" = 1 }
}
behavior "buying" {
  step "buy" { do = [action.buy, action.fail] }
}
simulation "main" {
  population "users" {
    behaviors      = { buying = 1 }
    clients        = 2
    total_sessions = 20
  }
}
simulation "lasting" {
  population "users" {
    behaviors = { browse = 1 }
    clients   = 1
  }
}`)
	w.exportAt("9464")
	w.run(exitError, "validate").complains("a host and a port")
	w.exportAt(strings.TrimPrefix(w.target.url, "http://"))
	w.apply(exitError).complains(`export "prometheus"`, "address already in use")
	w.target.wantUntouched()

	w.exportAt(address)
	w.apply(exitFailed).prints("export.prometheus  none -> " + address)
	m := decode[report](w.run(exitOK, "report", "main", "-json")).Metrics
	equal(t, "the report's count", m.Count, 40)
	var text string
	await(t, "every attempt, and the lasting client", func() bool {
		text = scrape(t, address)
		return sumSeries(text, "actions_total", "") == m.Count && strings.Contains(text, "simload_clients_active{")
	})
	equal(t, "failed", sumSeries(text, "actions_total", `result="failed"`), w.target.count("/fail"))
	equal(t, "errors", sumSeries(text, "action_errors_total", ""), m.Failed)
	equal(t, "latencies", sumSeries(text, "action_latency_seconds_count", ""), m.Count)
	equal(t, "latencies within a minute", sumSeries(text, "action_latency_seconds_bucket", `le="60"`), m.Count)
	equal(t, "sessions", sumSeries(text, "sessions_started_total", ""), m.Sessions.Started)
	equal(t, "orders", sumSeries(text, "outcomes_total", `outcome="orders"`), 40)
	equal(t, "the oddly named outcome", sumSeries(text, "outcomes_total", regexp.QuoteMeta(`outcome="odd\\x1b[2J\\n\""`)),
		20)
	queries := grafanaQueries(t, text)

	moved := unusedAddress(t)
	w.exportAt(moved)
	w.apply(exitOK, "-target", "simulation.lasting").prints(address + " -> " + moved)
	await(t, "the export to move", func() bool { return getStatus("http://"+moved+"/metrics") == 200 })

	t.Run("promtool", func(t *testing.T) {
		_, err := exec.LookPath("promtool")
		requireTool(t, err, "promtool, from Debian's prometheus package")
		rules := "groups:\n- name: grafana\n  rules:\n"
		for i, query := range queries {
			rules += fmt.Sprintf("  - record: query%d\n    expr: %q\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
		}
		w.write("rules.yml", rules)
		for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", "rules.yml"}} {
			cmd := exec.Command("promtool", args...)
			cmd.Dir, cmd.Stdin = w.dir, strings.NewReader(text)
			mustRun(t, cmd)
		}
	})
}

// grafanaQueries returns the example dashboard's queries, and requires that a scrape has their metrics and labels.
func grafanaQueries(t *testing.T, scraped string) (queries []string) {
	t.Helper()
	data, err := os.ReadFile(examplesDir + "grafana/simload.json")
	must(t, err)
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(data, &board))
	names, labels := regexp.MustCompile(`simload_\w+`), regexp.MustCompile(`(\w+)=|by \((?:le, )?(\w+)\)`)
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
			for _, name := range names.FindAllString(target.Expr, -1) {
				for _, m := range labels.FindAllStringSubmatch(target.Expr, -1) {
					// Prometheus itself adds instance.
					label := m[1] + m[2]
					if label != "instance" && !regexp.MustCompile(`(?m)^`+name+`\{.*\b`+label+`=`).MatchString(scraped) {
						t.Errorf("%s: no %s with the label %s is exported", target.Expr, name, label)
					}
				}
			}
		}
	}
	if len(queries) == 0 {
		t.Error("the Grafana dashboard has no queries")
	}
	return queries
}

func agentsExportTheirOwnShares(t *testing.T, url string) {
	f, shared, own := newFleet(t, noRaceBinary, url), unusedAddress(t), unusedAddress(t)
	f.growTo(1)
	f.env = append(f.env, "SIMLOAD_PROMETHEUS_LISTEN="+own)
	f.growTo(2)
	f.exportAt(shared)
	f.simulate("once", "clients = 8\ntotal_sessions = 200")
	f.apply(exitOK)
	await(t, "two exports that add up to the target's count", func() bool {
		a, b := sumSeries(scrape(t, shared), "actions_total", ""), sumSeries(scrape(t, own), "actions_total", "")
		return a > 0 && b > 0 && a+b == f.target.total()
	})

	f.growTo(3) // its port is the second agent's
	f.simulate("once", "clients = 8\ntotal_sessions = 100")
	f.apply(exitOK).complains("exports no metrics", "SIMLOAD_PROMETHEUS_LISTEN")
	equal(t, "requests", f.target.total(), 300)
}
