//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestTryRunsOneSessionWithoutThinking(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("ponder.sim.hcl", `
action "simload_set" "remember" { set = { token = "forget-me-not" } }
behavior "ponder" {
  client = client.user
  step "consider" {
    do    = [action.work, action.remember]
    think = "1h"
  }
}`)
	w.run(exitOK, "try", "ponder").prints("consider", "GET", "/work", "200", "token", "forget-me-not")
	for _, path := range []string{"/start", "/work", "/stop"} {
		w.target.wantEachOnce(path, 1)
	}
	w.run(exitFailed, "try", "failing").prints("500")
	w.run(exitError, "try", "pondre").complains("ponder")
	equal(t, "requests in all", w.target.total(), 4)
	equal(t, "processes left", len(w.processes()), 0)
}

func TestTryIsRefusedAfterAHalt(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(1)
	w.run(exitOK, "halt")
	w.run(exitError, "try", "failing").complains("halt")
	equal(t, "requests from try", w.target.count("/fail"), 0)
}

func TestGraphDrawsStepsAndSendsNothing(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("choose.sim.hcl", `
behavior "choose" {
  step "look" {
    do = [action.work]
    branch {
      percent = 35
      to      = step.purchase
    }
  }
  step "purchase" { do = [action.slow] }
}`)
	w.run(exitOK, "graph").prints("digraph", "choose", "look", "purchase", "->", "35")
	w.target.wantUntouched()
}

const secretsConfig = `
variable "password" { sensitive = true }
client "member" {
  state     = { token = null }
  sensitive = ["token"]
}
action "http_request" "log_in" {
  method  = "POST"
  path    = "/login"
  headers = { Authorization = "Key header-secret" }
  json    = { password = var.password }
  set     = { token = result.json.token }
}
action "http_request" "echoed" {
  path    = "/echo"
  headers = { Authorization = "Key header-secret" }
  query   = { token = state.token, password = var.password }
}
action "simload_set" "misread" { set = { token = tonumber(state.token) } }
behavior "leak" {
  client = client.member
  step "send" {
    do         = [action.log_in, action.echoed]
    on_failure = step.misread
  }
  step "misread" { do = [action.misread] }
}`

func TestSecretsReachTheServerAndNoOutput(t *testing.T) {
	t.Parallel()
	secrets := []string{"variable-secret", "state-secret", "header-secret"}
	w := newWorkspace(t)
	var received string
	stop := w.serveSerially(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/login" {
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprint(rw, `{"token": "state-secret"}`)
			return
		}
		received = r.URL.RawQuery + " " + r.Header.Get("Authorization")
		http.Error(rw, "refused "+received, http.StatusForbidden)
	})
	w.env = append(w.env, "SIMLOAD_VAR_password=variable-secret")
	w.write("leak.sim.hcl", secretsConfig)
	w.simulate("leak", "clients = 1\ntotal_sessions = 2")
	outputs := []string{
		w.run(exitOK, "plan").String(), w.run(exitOK, "plan", "-json").String(),
		w.run(exitFailed, "try", "leak").String(), w.apply(exitFailed).String(),
		w.run(exitOK, "report").String(), w.run(exitOK, "report", "-json").String(),
	}
	w.awaitQuiet()
	stop()
	outputs = append(outputs, w.read(".simload/agent.log"))
	for _, secret := range secrets {
		if !strings.Contains(received, secret) {
			t.Errorf("the server did not get %s: %q", secret, received)
		}
		for _, output := range outputs {
			if strings.Contains(output, secret) {
				t.Errorf("%s is shown:\n%s", secret, output)
			}
		}
	}
}
