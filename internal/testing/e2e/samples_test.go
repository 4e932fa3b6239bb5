//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simload/simload/internal/testing/natstest"
)

type attemptSample struct {
	Action, Population, Method, URL, Error, Reply string
	At                                            time.Time
	Latency                                       float64 `json:"latency_ms"`
	OK, Sealed, Apart                             bool
	Client, Session, Status                       int
	RequestID                                     string `json:"request_id"`
	TraceID                                       string `json:"trace_id"`
	Link                                          string
}

func (w *workspace) samples(flags ...string) []attemptSample {
	w.t.Helper()
	c := w.run(exitOK, append([]string{"samples", "-json"}, flags...)...)
	return decode[struct{ Samples []attemptSample }](c).Samples
}

// numberingServer gives each request an id, and logs the id of each request that it has treated badly.
type numberingServer struct {
	slowAt, failAt int64
	count          atomic.Int64

	mu           sync.Mutex
	slow, failed loggedRequest
	senders      map[string]bool
}

type loggedRequest struct {
	id, uri string
	at      time.Time
}

const customerName = "Grace Example"

func (s *numberingServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n := s.count.Add(1)
	logged := loggedRequest{fmt.Sprint("request-", n), r.RequestURI, time.Now()}
	w.Header().Set("X-Request-Id", logged.id)
	s.mu.Lock()
	s.senders[r.Header.Get("Agent")] = true
	switch n {
	case s.slowAt:
		s.slow = logged
		defer s.stall()
	case s.failAt:
		s.failed = logged
		http.Error(w, "no stock for "+customerName+strings.Repeat(".", 2000), http.StatusInternalServerError)
	}
	s.mu.Unlock()
}

// stall outlasts any pause that a busy machine gives the other requests.
func (*numberingServer) stall() { pause(4 * time.Second) }

const numberedBlocks = `
	action "http_request" "order" {
		path    = "/orders/${self.id}/${self.session}"
		query   = { email = "grace@example.com" }
		headers = { Agent = env("AGENT_NAME") }
	}
	behavior "order" {
		step "order" { do = [action.order] }
	}`

func (s attemptSample) wantSame(t *testing.T, logged loggedRequest) {
	t.Helper()
	equal(t, "the request id, against the server's log", s.RequestID, logged.id)
	address, err := url.Parse(s.URL)
	must(t, err)
	equal(t, "the URL", s.Method+" "+address.RequestURI(), "GET "+logged.uri)
	equal(t, "the sender", fmt.Sprintf("%s /orders/%d/%d", s.Population, s.Client, s.Session), "users "+address.Path)
	if s.At.After(logged.at) || logged.at.Sub(s.At).Seconds()*1000 > s.Latency {
		t.Errorf("the server got at %v what was sent at %v and took %v ms", logged.at, s.At, s.Latency)
	}
}

// It fills the machine, so it does not run in parallel with tests that check times.
func TestOneSlowAndOneFailedRequestAreFoundAmongManyOnThreeAgents(t *testing.T) {
	const total = 100_000
	f := newFleet(t, noRaceBinary, natstest.Single(t, natstest.Options{}).URL())
	server := &numberingServer{slowAt: 21_234, failAt: 73_456, senders: map[string]bool{}}
	f.setBaseURL(startServer(t, server))
	f.write("order.sim.hcl", numberedBlocks)
	f.growTo(3)
	f.simulate("order", fmt.Sprint("clients = 48\nspawn_rate = 1000\ntotal_sessions = ", total),
		`threshold "none_failed" { condition = metrics.failed == 0 }`)
	applied := f.apply(exitFailed)
	equal(t, "requests", server.count.Load(), total)
	server.mu.Lock()
	defer server.mu.Unlock()
	equal(t, "agents that sent", len(server.senders), 3)

	slowest, failed := f.samples("-slowest", "1"), f.samples("-failed")
	if len(slowest) != 1 || len(failed) != 1 {
		t.Fatalf("got %+v and %+v, want one of each", slowest, failed)
	}
	slowest[0].wantSame(t, server.slow)
	equal(t, "the slow one", fmt.Sprint(slowest[0].OK, slowest[0].Status, slowest[0].Reply), "true 200")
	failed[0].wantSame(t, server.failed)
	equal(t, "the failed one", fmt.Sprint(failed[0].OK, failed[0].Status, failed[0].Error), "false 500status_500")
	equal(t, "its reply", failed[0].Reply, ("no stock for " + customerName + strings.Repeat(".", 512))[:512])
	equal(t, "the trace id without tracing", failed[0].TraceID, "")
	if all := f.samples(); len(all) > total/100 {
		t.Errorf("%d samples are kept", len(all))
	}

	f.run(exitOK, "samples").prints(server.slow.id, server.failed.id, customerName, "email=grace")
	for _, summary := range []*command{applied, f.run(exitOK, "report")} {
		summary.prints(server.slow.id, server.failed.id, "`simload samples ")
		summary.omits(customerName, "grace")
	}
	for _, format := range []string{"-html", "-markdown", "-junit", "-csv"} {
		f.run(exitOK, "report", format, "-").omits(customerName, "grace%40", "grace@")
	}
	f.run(exitOK, "report", "-json").omits(customerName, "grace%40", "grace@")
}

func TestSamplesOfASealedRunNeedTheKeyOnlyForURLsAndReplies(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t).withEnv("AGENT_NAME=alone")
	server := &numberingServer{failAt: 2, senders: map[string]bool{}}
	w.write("provider.sim.hcl", fmt.Sprintf(`provider "http" {
		base_url = %q
		headers  = { X-Api-Key = "key-of-the-team" }
	}`, startServer(t, server)))
	w.write("order.sim.hcl", numberedBlocks)
	newKey := func() string { return strings.TrimSpace(w.run(exitOK, "keygen").stdout.String()) }
	old, next := newKey(), newKey()
	w.simulate("order", "clients = 1\ntotal_sessions = 3")
	w.withEnv("SIMLOAD_KEY=" + old).apply(exitFailed)
	run := w.report().Run

	opens := func(keys string) bool {
		s := w.withEnv("SIMLOAD_KEY="+keys).samples(run, "-failed")[0]
		equal(t, "the request id", s.RequestID, "request-2")
		equal(t, "the reply is shown", strings.Contains(s.Reply, customerName), !s.Sealed)
		equal(t, "the URL is shown", s.URL != "", !s.Sealed)
		equal(t, "its query is shown", strings.Contains(s.URL, "/orders/0/1?email="), !s.Sealed)
		return !s.Sealed
	}
	equal(t, "with the key, and with another", [2]bool{opens(old), opens(next)}, [2]bool{true, false})
	w.withEnv("SIMLOAD_KEY="+next).run(exitOK, "samples").prints("they are sealed")
	w.awaitQuiet()
	w.withEnv("SIMLOAD_KEY=" + old + "," + next).apply(exitOK)
	w.awaitQuiet()
	w.withEnv("SIMLOAD_KEY=" + next).apply(exitOK)
	equal(t, "after the key has changed", [2]bool{opens(old), opens(next)}, [2]bool{false, true})
}

func TestSamplesOfPoolChecksAndBadFlags(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.run(exitError, "samples").complains("there is no run")
	w.newBank()
	w.poolOf(2, cleanCheck)
	w.simulatePooled("touch", churn(1, 3), allowShortfall)
	w.apply(exitOK).omits("simload samples")
	w.awaitQuiet()
	for _, flags := range [][]string{{"-action", "fix"}, {"-action", "fix", "-pool", "accounts"}} {
		fixes := w.samples(flags...)
		if len(fixes) == 0 {
			t.Fatalf("%v lists nothing", flags)
		}
		if s := fixes[0]; s.Population != "pool.accounts" || !s.Apart || !s.OK || !strings.Contains(s.URL, "/fix?id=a") {
			t.Errorf("%v: got %+v", flags, s)
		}
	}
	w.run(exitOK, "samples", "-failed").prints("There is no such sample")
	w.run(exitError, "samples", "-action", "fox").complains(`no action named "fox"`, `"fix"`)
	w.run(exitError, "samples", "-pool", "acounts").complains(`no pool named "acounts"`)
	w.run(exitError, "samples", "-slowest", "0").complains("at least 1")
	w.run(exitError, "samples", "main", "-pool", "accounts").complains("not both")
}

const signAndPay = `
	action "http_request" "sign" {
		path  = %s
		apart = true
	}
	action "http_request" "pay" { path = "/pay" }
	behavior "pay" {
		step "sign" {
			do   = [action.sign]
			next = step.pay
			%s
		}
		step "pay" { do = [action.pay] }
	}`

func TestAnActionApartIsCountedAndJudgedByItself(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	var signed atomic.Int64
	w.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/sign" && signed.Add(1)%5 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	const load = "arrivals = 100\ntotal_sessions = 10"
	w.write("pay.sim.hcl", fmt.Sprintf(signAndPay, `"/sign"`, "on_failure = step.pay"))
	w.simulate("pay", load, `threshold "t" { condition = metrics.action.sign.failed == 0 }`)
	w.run(exitError, "validate").complains(`metrics.apart["action.sign"]`)
	w.simulate("pay", load, `threshold "t" { condition = metrics.apart["action.sign"].failed == 2 }`,
		`threshold "totals" { condition = metrics.count == 10 && metrics.failed == 0 && metrics.bytes.sent > 0 }`)
	w.apply(exitOK).prints("action.sign")

	// An "errors" threshold that reads only the totals does not excuse the sessions that such an action ends.
	w.write("pay.sim.hcl", fmt.Sprintf(signAndPay, `"/sign"`, ""))
	w.simulate("pay", load, `threshold "errors" { condition = metrics.error_rate < 0.5 }`)
	w.apply(exitFailed).prints("2 of 10 sessions failed")

	w.write("pay.sim.hcl", strings.Replace(fmt.Sprintf(signAndPay, `"/sign"`, "on_failure = step.pay"), "apart = true",
		"apart = true\nexpect = result.status == 201", 1))
	w.simulate("pay", load)
	w.apply(exitFailed).prints("10 of the action's 10 attempts failed")
}

func TestSamplesMaskTheSecretPartsOfAnAddress(t *testing.T) {
	t.Parallel()
	const path = "path-of-a-webhook"
	host := strings.TrimPrefix(startServer(t, http.NotFoundHandler()), "http://")
	address := "http://" + host + "/" + path + "/"
	for setting, want := range map[string]string{
		`env("ADDRESS")`: "http://" + host + "/(sensitive)/orders/0/0",
		"var.address":    "http://(sensitive)/(sensitive)/orders/0/0",
	} {
		w := newWorkspace(t).withEnv("AGENT_NAME=alone", "ADDRESS="+address)
		w.write("provider.sim.hcl", fmt.Sprintf("provider \"http\" { base_url = %s }", setting))
		if setting == "var.address" {
			w.write("address.sim.hcl", fmt.Sprintf("variable \"address\" {\ndefault = %q\nsensitive = true\n}",
				strings.Replace(address, "http", "HTTP", 1)))
		}
		w.write("order.sim.hcl", numberedBlocks)
		w.simulate("order", "clients = 1\ntotal_sessions = 1")
		w.apply(exitFailed).omits(path)
		got, _, _ := strings.Cut(w.samples()[0].URL, "?")
		equal(t, "the URL with "+setting, got, want)
	}
}

func TestAnActionApartCannotHideAHangOrARefusal(t *testing.T) {
	t.Parallel()
	const arrivals = "arrivals = 20"
	for name, c := range map[string]struct {
		path, settings string
		code           int
		says           string
	}{
		"guardrail": {`"/hangs"`, `duration = "20s"
			guardrail "signer" {
				condition = metrics.apart["action.sign"].error_rate < 0.05
				window    = "1s"
			}`, exitStopped, "guardrail.signer"},
		"sessions": {`"/hangs"`, "duration = \"1s\"\ngrace = \"1s\"", exitFailed, "8 of 20 sessions failed"},
		"delivered": {
			`"/${[1, 2][self.id % 3]}"`, `duration = "1s"`, exitFailed, "before they could be sent",
		},
	} {
		inParallel(t, name, func(t *testing.T) {
			w := newWorkspace(t)
			var signed atomic.Int64
			w.serve(func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/hangs" && signed.Add(1) > 12 {
					<-r.Context().Done()
				}
			})
			w.write("pay.sim.hcl", fmt.Sprintf(signAndPay, c.path, "on_failure = step.pay"))
			w.simulate("pay", arrivals, c.settings)
			w.apply(c.code).says(c.says)
		})
	}
}
