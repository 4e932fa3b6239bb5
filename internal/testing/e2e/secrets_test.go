//go:build unix

package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/simload/simload/internal/testing/natstest"
)

// filesContaining lists the files under a folder that have a text, in clear or in base64.
func filesContaining(t *testing.T, dir, text string) (names []string) {
	t.Helper()
	const shortest = 14
	if len(text) < shortest {
		t.Fatalf("%q has under %d bytes, so a timestamp or a digest could hold it by chance", text, shortest)
	}
	forms := []string{text}
	for offset := range 3 {
		part := text[offset:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(part[:len(part)/3*3])))
	}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(data, []byte(form)) }) {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func (w *workspace) wantInNoFile(text string) {
	w.t.Helper()
	if names := filesContaining(w.t, w.dir, text); len(names) > 0 {
		w.t.Errorf("%q is in %v", text, names)
	}
}

// useOwnConfigDir gives the workspace a configuration folder that has no key yet, and returns where its key would be.
func (w *workspace) useOwnConfigDir() (keyFile string) {
	dir := w.t.TempDir()
	w.env = append(slices.Clip(w.env), "XDG_CONFIG_HOME="+dir)
	return filepath.Join(dir, "simload", "key")
}

const password = "hunter2-of-the-test"

// writePasswordBehavior writes the behavior "tell", which sends a sensitive variable to /work.
func (w *workspace) writePasswordBehavior() {
	w.env = append(w.env, "SIMLOAD_VAR_password="+password)
	w.write("tell.sim.hcl", `
variable "password" { sensitive = true }
action "http_request" "tell" {
  path  = "/work"
  query = { said = var.password }
}
behavior "tell" {
  step "tell" {
    do    = [action.tell]
    think = "20ms"
  }
}`)
}

const twoSessions = "clients = 1\ntotal_sessions = 2"

func TestASensitiveVariableIsInNoFile(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	keyFile := w.useOwnConfigDir()
	w.writePasswordBehavior()
	w.env = append(w.env, "SIMLOAD_VAR_for_another_folder="+password+"-stray")
	w.simulate("tell", twoSessions)
	w.run(exitOK, "plan")
	if _, err := os.Stat(keyFile); err == nil {
		t.Error("a plan that was not saved made a key")
	}
	w.run(exitOK, "plan", "-out", "saved").says("Made a key", keyFile)
	w.apply(exitOK, "saved")
	w.destroy()
	equal(t, "what the target heard", w.target.requests("/work")[0].query.Get("said"), password)
	w.wantInNoFile(password)
	info, err := os.Stat(keyFile)
	must(t, err)
	equal(t, "the key's mode", info.Mode().Perm(), 0o600)
}

func TestAWorkspaceWithoutSecretsNeedsNoKey(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	keyFile := w.useOwnConfigDir()
	w.env = append(w.env, "TOKEN="+password, "SIMLOAD_VAR_for_another_folder="+password)
	w.write("env.sim.hcl", `
action "http_request" "private" {
  path   = "/work"
  bearer = env("TOKEN")
}
behavior "private" {
  step "one" { do = [action.private] }
}`)
	w.simulate("private", twoSessions)
	w.run(exitOK, "plan", "-out", "saved")
	w.apply(exitOK, "saved")
	w.destroy()
	w.wantInNoFile(password)
	if _, err := os.Stat(filepath.Dir(keyFile)); err == nil {
		t.Error("a key was made")
	}
}

func TestGitStagesNothingOfTheDataFolder(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", twoSessions)
	git := func(args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = w.dir, w.withEnv("GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1").env
		return mustRun(t, cmd)
	}
	git("init")
	w.apply(exitOK)
	git("add", "-A")
	equal(t, "what is staged", git("ls-files"), "common.sim.hcl\nmain.sim.hcl\nprovider.sim.hcl\n")

	// A folder of the first release has no such file.
	w.awaitQuiet()
	must(t, os.Remove(filepath.Join(w.dir, ".simload", ".gitignore")))
	w.run(exitOK, "status")
	equal(t, "what is untracked", git("ls-files", "--others", "--exclude-standard"), "")
}

func TestTheStoresPasswordIsInNoFile(t *testing.T) {
	t.Parallel()
	server := natstest.Single(t, natstest.Options{User: "simload", Password: password})
	f := newFleet(t, noRaceBinary, server.URL())
	must(t, os.Remove(filepath.Join(f.dir, "backend.sim.hcl")))
	keyFile := f.useOwnConfigDir()
	named := []string{"SIMLOAD_BACKEND=" + server.URL(), "SIMLOAD_WORKSPACE=" + f.name}
	bare := f.withEnv()
	f.env = append(f.env, named...)
	f.growTo(1)
	f.simulate("browse", "clients = 1")
	f.run(exitOK, "plan", "-out", "saved")
	bare.apply(exitOK, "saved")
	f.wantInNoFile(password)
	bare.run(exitOK, "status").prints("main")

	must(t, os.Remove(keyFile))
	bare.run(exitError, "halt").complains("SIMLOAD_BACKEND")
	f.run(exitOK, "halt")
}

const (
	capturedToken = "tok_9f8e7d6c5b4a"
	privateRemark = "a remark about a customer"
)

// serveLogin points the workspace at a server whose every reply has a token and a remark.
func (w *workspace) serveLogin() {
	w.serve(func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(out,
			fmt.Sprintf(`{"jwt_like":%q,"remark":%q,"n":7,"mood":"sick"}`, capturedToken, privateRemark))
	})
}

// reportTexts returns the latest run's report as JSON, HTML, Markdown and JUnit, concatenated.
func (w *workspace) reportTexts() string {
	w.run(exitOK, "report", "-html", "r.html", "-markdown", "r.md", "-junit", "r.xml")
	return w.run(exitOK, "report", "-json").stdout.String() + w.read("r.html") + w.read("r.md") + w.read("r.xml")
}

func wantNoSecrets(t *testing.T, what, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q is in %s:\n%.10000s", secret, what, text)
		}
	}
}

func TestACapturedTokenIsMaskedWithoutBeingListed(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.serveLogin()
	w.write("user.sim.hcl", `
client "member" {
  state    = { auth = null, n = 0, remark = null }
  on_start = [action.login]
  invariant "few" { always = state.n < 1 }
}
action "http_request" "login" {
  path = "/login"
  set  = { auth = "Bearer ${result.json.jwt_like}", n = result.json.n, remark = result.json.remark }
}
action "http_request" "private" { headers = { Authorization = state.auth } }
behavior "use" {
  client = client.member
  step "one" { do = [action.private] }
}`)
	w.simulate("use", twoSessions)
	tried := w.run(exitFailed, "try", "use")
	tried.prints("state.auth: null -> (sensitive)", `{"jwt_like":"(sensitive)","remark":"`+privateRemark)
	wantNoSecrets(t, "try", tried.String(), capturedToken)
	applied := w.apply(exitFailed)
	applied.prints("state.n: 0 -> 7", `state.remark: null -> "(text of 25 bytes)"`)
	wantNoSecrets(t, "the reports", applied.String()+w.reportTexts(), capturedToken, privateRemark)
	w.wantInNoFile(capturedToken)
}

func TestAProbeReportsItsFiguresAndNotItsReply(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.serveLogin()
	hook := newWebhook(t, nil)
	w.simulate("browse", "clients = 1", `duration = "1s"`, hook.block("webhook"), `guardrail "healthy" {
    probe     = action.work
    condition = result.json.n < 5 || result.json.mood == "well" || strcontains(result.body, "healthy")
    on_breach = "notify"
  }`)
	applied := w.apply(exitOK)
	applied.prints("result.json.n is 7", `result.json.mood is "sick"`, `result.body is "(text of 88 bytes)"`)
	notices := fmt.Sprint(hook.wantEvents(t, "start", "breach", "end"))
	wantContains(t, "the notices", notices, "result.json.n")
	wantNoSecrets(t, "the reports and notices", applied.String()+w.reportTexts()+notices, capturedToken, privateRemark)
}

func TestADestroyOrANewAPITokenRevokesTheLink(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 1")
	applied := w.apply(exitOK)
	first := w.dashboardClient()
	applied.says("Dashboard: "+first.url+"/?token=(sensitive)", "simload status")
	wantNoSecrets(t, "what apply printed", applied.String(), first.token)

	wantRefused := func(old apiClient) apiClient {
		now := w.dashboardClient()
		old.url = now.url
		old.wantError("POST", "/v1/halt", "{}", 401, "unauthorized")
		return now
	}
	w.destroy()
	w.apply(exitOK)
	second := wantRefused(first)

	w.run(exitOK, "halt")
	w.awaitQuiet()
	w.apply(exitOK)
	equal(t, "the token after a halt", w.dashboardClient().token, second.token)
	w.run(exitOK, "halt")
	w.awaitQuiet()
	w.withEnv("SIMLOAD_TOKEN=another-token-0123456789").apply(exitOK)
	wantRefused(second)
}

func TestADestroyRevokesAClustersLink(t *testing.T) {
	t.Parallel()
	f := newFleet(t, noRaceBinary, natstest.Single(t, natstest.Options{}).URL())
	f.growTo(1)
	f.simulate("browse", "clients = 1")
	f.apply(exitOK)
	old := f.dashboardClient()
	f.destroy()
	await(t, "the old link to be refused", func() bool {
		status, _ := old.send("GET", "/v1/status", "")
		return status == http.StatusUnauthorized
	})
}

func TestACookieIsMaskedWhereATargetQuotesIt(t *testing.T) {
	t.Parallel()
	const stem = "c00kie-of-the-test"
	var logins atomic.Int64
	target := http.NewServeMux()
	target.HandleFunc("/login", func(out http.ResponseWriter, _ *http.Request) {
		sid := fmt.Sprintf("s:%s-%d-end", stem, logins.Add(1))
		http.SetCookie(out, &http.Cookie{Name: "sid", Value: url.QueryEscape(sid)})
		http.SetCookie(out, &http.Cookie{Name: "language", Value: "en"})
		fmt.Fprintf(out, `{"visit": %q}`, sid)
	})
	target.HandleFunc("/me", func(out http.ResponseWriter, r *http.Request) {
		sid, _ := r.Cookie("sid") // every client has logged in
		fmt.Fprintf(out, `{"visit": %q}`, sid.Value)
	})
	w := newWorkspace(t)
	w.setBaseURL(startServer(t, target))
	w.write("user.sim.hcl", `
client "service" {
  shared   = true
  state    = { visit = null }
  on_start = [action.login_service]
}
action "http_request" "login_service" {
  path = "/login"
  set  = { visit = result.json.visit }
}
client "member" {
  state    = { visit = null, copied = null }
  on_start = [action.login, action.login]
  invariant "unseen" { always = state.visit == null && state.copied == null }
}
action "http_request" "login" {
  path = "/login"
  set  = { visit = result.json.visit, copied = client.service.state.visit }
}
action "http_request" "me" {
  path = "/me"
  set  = { visit = result.json.visit }
}
behavior "use" {
  client = client.member
  step "ask" {
    do   = [action.me]
    next = step.complain
  }
  step "complain" { fail = "when seen as ${state.visit} and ${state.copied}" }
}`)
	w.simulate("use", twoSessions)
	applied := w.apply(exitFailed)
	applied.prints(`state.visit: null -> "(sensitive)"`, "when seen as (sensitive) and (sensitive)")
	wantNoSecrets(t, "the reports", applied.String()+w.reportTexts(), stem)
	w.wantInNoFile(stem)
}
