//go:build unix

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// shop is a service with the dependencies stock and tax. It counts its own requests.
type shop struct {
	*workspace
	proxies map[string]string
	mu      sync.Mutex
	counts  map[string]int
}

const shopBlocks = `
action "http_request" "ask" { path = "/${param.route}" }
action "http_request" "off" { path = "/off" }
action "http_request" "on" { path = "/on" }
action "http_request" "check" { path = "/check" }
behavior "ask" {
  step "ask" { do = [action.ask] }
}
pool "users" {
  items = [{ id = "a" }]
  key   = "id"
  check "whole" { do = [action.check] }
}
`

func newShop(t *testing.T) *shop {
	s := &shop{workspace: newWorkspace(t), proxies: map[string]string{}, counts: map[string]int{}}
	blocks := shopBlocks
	for _, name := range []string{"stock", "tax"} {
		s.proxies[name] = unusedAddress(t)
		blocks += fmt.Sprintf("dependency %q {\nlisten = %q\nupstream = %q\n}\n", name, s.proxies[name], s.target.url)
	}
	s.setBaseURL(startServer(t, s))
	s.write("shop.sim.hcl", blocks)
	return s
}

// call gives the status, or 0 for no answer.
func (s *shop) call(dependency string) int {
	return getStatus("http://" + s.proxies[dependency] + "/work")
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.counts[r.URL.Path]++
	s.mu.Unlock()
	ok := true
	switch r.URL.Path {
	case "/both": // mishandles a reset of tax
		s.call("stock")
		ok = s.call("tax") != 0
	case "/check":
		ok = s.call("stock") == 200
	case "/chain":
		_ = s.call("stock") == 200 && s.call("tax") == 200
	case "/fallback":
		_ = s.call("stock") == 200 || s.call("tax") == 200
	case "/retry":
		for i := 0; i < 3 && s.call("stock") != 200; {
			i++
		}
	case "/broken":
		ok = false
	case "/stuck":
		<-r.Context().Done()
	}
	if !ok {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (s *shop) count(path string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[path]
}

// faultTest is a test of one of the shop's routes.
func faultTest(name, route, faults, more string) string {
	return fmt.Sprintf(`test %q {
  behavior = behavior.ask
  params   = { route = %q }
  faults {
    resilience_off = [action.off]
    resilience_on  = [action.on]
    %s
  }
  %s
}
`, name, route, faults, more)
}

type stageResults struct {
	Tests []struct {
		Name, Status string
		Cases        int
		Failures     []struct {
			Injected []struct{ Dependency, Call, Kind string }
		}
	}
}

func TestIsolatedBlamesTheMishandledCallAndReplaysIt(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.write("a.simtest.hcl", faultTest("both", "both", "at_once = 2", "pool = pool.users"))
	c := s.run(exitFailed, "test", "-json", "-junit", "junit.xml")
	equal(t, "results", fmt.Sprint(decode[stageResults](c).Tests), "[{both failed 25 [{[{tax GET /work reset}]}]}]")
	c.complains("25 of 25 cases", "20 passed, 5 failed", "tax:GET /work    ok       FAIL     ok       ok",
		"contain one of these: 4")
	equal(t, "sessions, checks, off and on",
		fmt.Sprint(s.count("/both"), s.count("/check"), s.count("/off"), s.count("/on")), "25 26 1 1")

	replay := regexp.MustCompile(`Replay: simload (.*)`).FindStringSubmatch(c.String())[1]
	shell := exec.Command("sh", "-c", `"$0" `+replay, filepath.Clean(s.binary))
	shell.Dir, shell.Env = s.dir, s.env
	out, _ := shell.Output()
	if shell.ProcessState.ExitCode() != exitFailed || !strings.Contains(string(out), "1 case, 1 failed") ||
		s.count("/both") != 27 {
		t.Errorf("%s made %d sessions, and printed:\n%s", replay, s.count("/both")-25, out)
	}
	wantContains(t, "junit.xml", s.read("junit.xml"), `failures="1"`, "tax:GET /work=reset")
	s.run(exitError, "test", "-case", "tax:GET /wrok=reset").prints(`no call tax:GET /wrok. Did you mean "tax:GET /work"?`,
		"seen:\n        stock:GET /work\n        tax:GET /work\n")
	if strings.Contains(c.String(), " \n") {
		t.Errorf("a line ends with a space:\n%q", c)
	}
	s.run(exitError, "test", "-case", "txa:GET /work=reset").complains(`"tax"`)
	equal(t, "processes left", len(s.processes()), 0)
}

func TestTheStagesCountTheirCases(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	const stock = "dependencies = [dependency.stock]\n"
	s.write("a.simtest.hcl", faultTest("chain", "chain", "at_once = 2", "")+ // 1 + 4 + 4
		faultTest("fallback", "fallback", "at_once = 2", // 1 + 4 + 4×4
			`assert { condition = observed.tax.calls == (contains(injected[*].dependency, "stock") ? 1 : 0) }`)+
		faultTest("retry", "retry", stock+"at_once = 2", "")+ // 1 + 4, which a retry invalidates
		faultTest("outlasts", "retry", stock+"stage = \"integrated\"\nkinds = [\"error\", \"reset\"]", // 1 + 2
			`assert { condition = observed.stock.calls == (length(injected) > 0 ? 3 : 1) }`)+
		faultTest("measures", "retry", stock+"stage = \"mechanism\"\nmax_sessions = 2", // 1 + 1
			`assert { condition = observed.stock.attempts == 3 && length(observed.stock.backoff_ms) == 2 && `+
				`observed.stock.circuit_opened_after == null }`)+
		"test \"plain\" {\nbehavior = behavior.ask\nparams = { route = \"check\" }\n}")
	c := s.run(exitError, "test", "-json")
	equal(t, "results", fmt.Sprint(decode[stageResults](c).Tests),
		"[{chain passed 9 []} {fallback passed 21 []} {retry error 5 []} {outlasts passed 3 []} {measures passed 2 []} "+
			"{plain passed 1 []}]")
	c.complains("stock:GET /work was retried",
		"tax:GET /work    4/4      4/4      4/4      4/4\n      n/m: the call was failed only in combinations")
	equal(t, "sessions", fmt.Sprint(s.count("/chain"), s.count("/fallback")), "9 21")
}

func TestAStageStopsWithItsCause(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.write("a.simtest.hcl",
		faultTest("broken", "broken", "", "")+faultTest("uncalled", "check", `kinds = ["delay"]`+"\ndelay = \"1ms\"", "")+
			faultTest("many", "both", "at_once = 2\nmax_cases = 24", ""))
	s.run(exitError, "test").prints("the fault-free pass failed", "dependency.tax was never called",
		"block's dependencies\n      isolated: no verdict after 2 cases\n", "there are 25 cases, and max_cases is 24",
		"3 with an error")
	equal(t, "resilience_on", s.count("/on"), 3)

	taken, err := net.Listen("tcp", s.proxies["tax"])
	must(t, err)
	defer func() { _ = taken.Close() }()
	s.run(exitError, "test").prints("dependency.tax", "in use")
	equal(t, "resilience_off", s.count("/off"), 3)

	s.write("a.simtest.hcl", faultTest("typos", "both", "kinds = [\"rest\", \"delay\"]\ndependencies = [dependency.stok]",
		"assert { condition = observed.tax.atempts == 1 }"))
	s.run(exitError, "validate").complains(`not "rest"`, "for how long", `"stock"`, `"attempts"`)
}

func TestResilienceIsSwitchedBackOnUnlessHalted(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.write("a.simtest.hcl", faultTest("stuck", "stuck", "", `timeout = "20s"`))
	s.write("shop_wait.sim.hcl",
		"behavior \"waits\" {\nstep \"wait\" {\ndo = [action.check]\nwait { until = false }\n}\n}")
	s.write("b.simtest.hcl", strings.Replace(faultTest("waits", "", "", ""), "behavior.ask", "behavior.waits", 1))

	c := s.start("test", "-filter", "waits")
	await(t, "a session", func() bool { return s.count("/check") == 1 })
	c.signal(syscall.SIGINT)
	c.exits(exitStopped).prints("interrupted")
	equal(t, "resilience_on", s.count("/on"), 1)

	c = s.start("test", "-filter", "stuck")
	await(t, "a session", func() bool { return s.count("/stuck") == 1 })
	s.run(exitOK, "halt")
	c.exits(exitStopped).prints("RESILIENCE MAY STILL BE OFF", "resilience_on did not run: halted")
	equal(t, "resilience_on", s.count("/on"), 1)
}

func TestNoResilienceWarningForAServiceThatIsDown(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	const warning = "RESILIENCE MAY STILL BE OFF"
	refusing := strings.NewReplacer("[action.off]", "[action.fails]", "[action.on]", "[action.fails]")
	s.write("fails.sim.hcl", `action "http_request" "fails" { path = "/broken" }`)
	s.write("a.simtest.hcl", refusing.Replace(faultTest("both", "both", "", "")))
	s.run(exitError, "test").prints("resilience_off failed", "500", warning)

	s.setBaseURL("http://" + refusingAddress(t))
	c := s.run(exitError, "test")
	c.prints("resilience_off failed", "refused")
	c.omits(warning)
}

func TestATestBesideAnAppliedDependency(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.write("a.simtest.hcl",
		faultTest("both", "both", "", "")+"test \"plain\" {\nbehavior = behavior.ask\nparams = { route = \"check\" }\n}")
	s.apply(exitOK)
	if c := s.run(exitError, "test", "-filter", "both"); strings.Contains(c.String(), "is applied") {
		t.Errorf("a refused test still says where its calls go:\n%s", c)
	}
	c := s.run(exitError, "test")
	c.prints("`simload destroy` first", "PASS  plain")
	c.complains("dependency.stock is applied")
	s.destroy()
}
