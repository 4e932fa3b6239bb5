//go:build unix

package e2e

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"text/template"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/simload/simload/internal/testing/natstest"
)

// The canaries that are allowed in certain outputs. No other canary may appear in any.
const (
	ageKey         = "age key"
	dashboardToken = "dashboard's token"
	accountBody    = "reply that an invariant does not read"
)

// leasedColumns are the canaries that a lease's holder may see, as part of the item.
var leasedColumns = []string{"sensitive column", "unlisted column as bearer", "sensitive key"}

// neverSent are the canaries that no server should receive, so nothing proves that simload read them.
var neverSent = []string{
	"undeclared SIMLOAD_VAR_", "base_url's password", "mock's token", "mock's shared token", "mock's queued token",
	"imported HAR", "imported OpenAPI", "imported curl", "refused export's header",
}

func TestNoCanaryLeaks(t *testing.T) {
	t.Parallel()
	inParallel(t, "embedded", func(t *testing.T) {
		c := newCanaryTest(t)
		c.runCommands()
		// The agent command needs a shared store, and says so.
		c.run(exitError, "agent")
		c.addOwnKey()
		c.verify("/.simload/agent.log", "/.simload/store/")
	})
	inParallel(t, "NATS", func(t *testing.T) {
		c := newCanaryTest(t)
		relay := c.joinCluster()
		c.runCommands()
		c.leaveCluster(relay)
		c.verify("/.simload/backend.json", "/jetstream/", "traffic to NATS", "traffic from NATS")
	})
}

// canaryTest is a workspace that records all that simload writes or sends, apart from its requests to the target.
type canaryTest struct {
	*fleet
	canaries *canaries
	// received is what the intended receivers of the secrets got.
	received *lockedBuffer
	notices  *lockedBuffer
	// exported holds the bodies of the OTLP requests.
	exported *lockedBuffer
	// inputs holds the files that the test wrote, by path.
	inputs     map[string]string
	home, temp string
	prometheus []string
	// backend is what SIMLOAD_BACKEND holds for the commands that are given it.
	backend     string
	invocations [][]string
	outputs     []canaryOutput
}

type canaryOutput struct {
	place, data string
	allowed     []string
}

func newCanaryTest(t *testing.T) *canaryTest {
	c := &canaryTest{
		fleet:    &fleet{workspace: newEmptyWorkspace(t), name: "canary"},
		canaries: &canaries{}, received: &lockedBuffer{}, notices: &lockedBuffer{}, exported: &lockedBuffer{},
		inputs: map[string]string{}, home: t.TempDir(), prometheus: []string{unusedAddress(t)},
	}
	// The path of t.TempDir is too long for the providers' sockets.
	temp, err := os.MkdirTemp("", "")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(temp) })
	c.temp = temp
	target := canaryTarget{c.canaries, c.received}
	hook := startServer(t, http.HandlerFunc(c.receiveNotice))
	collector := httptest.NewTLSServer(http.HandlerFunc(c.receiveExport))
	t.Cleanup(collector.Close)
	c.writeFiles("workspace.txtar", map[string]string{
		"HTTP":       strings.TrimPrefix(startServer(t, target), "http://"),
		"HTTPS":      target.serveTLS(t, c.writeClientKey()),
		"GRPC":       target.serveGRPC(t),
		"SQL":        serveTCP(t, target.refuseLogin),
		"Hook":       strings.TrimPrefix(hook, "http://"),
		"Prometheus": c.prometheus[0],
		"Collector":  collector.URL,
	})
	plant := c.canaries.plant
	c.env = append(c.env,
		"HOME="+c.home, "XDG_CONFIG_HOME="+c.home, "XDG_CACHE_HOME="+c.home, "TMPDIR="+temp, "SIMLOAD_LOG=trace",
		"SIMLOAD_VAR_by_environment="+plant("SIMLOAD_VAR_"),
		"SIMLOAD_VAR_elsewhere="+plant("undeclared SIMLOAD_VAR_"),
		"SIMLOAD_TOKEN="+plant("SIMLOAD_TOKEN"),
		"CANARY_SETTING="+plant("env() in a provider"),
		"CANARY_ARGUMENT="+plant("env() in an action"),
		"CANARY_BEARER="+plant("env() as bearer"),
		"CANARY_EXPORT="+plant("env() in an export"),
		"OTEL_EXPORTER_OTLP_HEADERS=x-key="+plant("OTEL_EXPORTER_OTLP_HEADERS"),
		"CANARY_SLACK="+hook+"/slack/"+plant("Slack's path from env()"))
	return c
}

func (c *canaryTest) writeInput(name, text string) {
	c.write(name, text)
	c.inputs[filepath.Join(c.dir, name)] = text
}

func (c *canaryTest) writeFiles(archive string, addresses map[string]string) {
	functions := template.FuncMap{"canary": c.canaries.plant}
	files, err := template.New(archive).Funcs(functions).ParseFiles("testdata/canary/" + archive)
	must(c.t, err)
	var text bytes.Buffer
	must(c.t, files.Execute(&text, addresses))
	for _, file := range txtar.Parse(text.Bytes()).Files {
		c.writeInput(file.Name, string(file.Data))
	}
}

// writeClientKey writes a TLS certificate and its key, and returns the secret part of the key's text.
func (c *canaryTest) writeClientKey() string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(c.t, err)
	fields := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, fields, fields, public, private)
	must(c.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(c.t, err)
	c.writeInput("client.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	c.writeInput("client.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	secret := base64.StdEncoding.EncodeToString(key[len(key)-30:])
	c.canaries.add("TLS key_file", secret)
	return secret
}

// receiveNotice records a notice. The webhook is meant to receive the secret in its path, and no other.
func (c *canaryTest) receiveNotice(_ http.ResponseWriter, r *http.Request) {
	fmt.Fprintln(c.received, r.URL.Path)
	r.RequestURI = "/" + strings.Split(r.URL.Path, "/")[1]
	notice, _ := httputil.DumpRequest(r, true) // a notice that is cut short is missed by awaitNotices
	fmt.Fprintf(c.notices, "%s\n", notice)
}

// receiveExport records an OTLP request. The collector is meant to receive the secrets in its headers. It answers with
// a partial success that quotes them, so that the log and the report have a cause with secrets to mask.
func (c *canaryTest) receiveExport(w http.ResponseWriter, r *http.Request) {
	headers := fmt.Sprint(r.Header["X-Team"], r.Header["X-Group"], r.Header["X-Key"])
	fmt.Fprintln(c.received, headers)
	_, _ = io.Copy(c.exported, r.Body) // a request that is cut short is searched all the same
	// The replies for spans and for metrics have the same encoding.
	reply, _ := proto.Marshal(&traceservice.ExportTraceServiceResponse{
		PartialSuccess: &traceservice.ExportTracePartialSuccess{RejectedSpans: 1, ErrorMessage: "over quota: " + headers},
	})
	w.Header().Set("Content-Type", "application/x-protobuf")
	_, _ = w.Write(reply)
}

// addKey adds the age key in the text as a canary, without the prefix that every key has.
func (c *canaryTest) addKey(text string) {
	key := regexp.MustCompile(`AGE-SECRET-KEY-1(\w+)`).FindStringSubmatch(text)
	if key == nil {
		c.t.Fatalf("no key in %q", text)
	}
	c.canaries.add(ageKey, key[1])
	fmt.Fprintln(c.received, key[1])
}

func (c *canaryTest) ownKeyFile() string { return filepath.Join(c.home, "simload", "key") }

func (c *canaryTest) addOwnKey() {
	text, err := os.ReadFile(c.ownKeyFile())
	if err != nil {
		c.t.Errorf("simload made no key: %v", err)
		return
	}
	c.addKey(string(text))
}

// joinCluster starts two agents. The server asks for no password, so that each way to give one can have its own.
func (c *canaryTest) joinCluster() *recordingRelay {
	relay := &recordingRelay{server: natstest.Single(c.t, natstest.Options{}).Nodes[0].Address}
	address := serveTCP(c.t, relay.forward)
	urlWith := func(name string) string { return fmt.Sprintf("nats://ada:%s@%s", c.canaries.plant(name), address) }
	block := "simload {\n  backend \"nats\" {\n    url       = %q\n    workspace = %q\n  }\n}\n"
	c.writeInput("backend.sim.hcl", fmt.Sprintf(block, urlWith("backend block's password"), c.name))
	c.backend = urlWith("SIMLOAD_BACKEND of a command")

	// keygen is meant to print a key.
	key := c.allowing(ageKey).run(exitOK, "keygen").stdout.String()
	c.addKey(key)
	c.writeInput("agents.key", key)
	c.prometheus = append(c.prometheus, unusedAddress(c.t))
	for _, listen := range c.prometheus {
		machine := c.otherMachine("SIMLOAD_BACKEND="+urlWith("SIMLOAD_BACKEND of an agent"), "SIMLOAD_WORKSPACE="+c.name,
			"SIMLOAD_KEY_FILE="+filepath.Join(c.dir, "agents.key"), "SIMLOAD_PROMETHEUS_LISTEN="+listen)
		c.members = append(c.members, &member{command: machine.start("agent"), name: "the agent at " + listen})
	}
	c.t.Cleanup(c.killAgents)
	c.env = append(c.env, "SIMLOAD_KEY="+strings.TrimSpace(key))
	c.growTo(len(c.members))
	return relay
}

func (c *canaryTest) leaveCluster(relay *recordingRelay) {
	for _, m := range c.members {
		m.signal(syscall.SIGTERM)
	}
	for _, m := range c.members {
		c.recordCommand(m.exits(exitOK), nil)
	}
	// NATS is meant to receive the password in a client's CONNECT.
	connect := regexp.MustCompile(`^CONNECT .*"pass":"(\w+)"`)
	for _, connection := range relay.recorded() {
		sent := connection.sent.String()
		if password := connect.FindStringSubmatch(sent); password != nil {
			fmt.Fprintln(c.received, password[1])
			sent = strings.Replace(sent, password[1], "", 1)
		}
		// The store holds the dashboard's token in clear, since status gives the link without the key.
		c.record("traffic to NATS", sent, dashboardToken)
		c.record("traffic from NATS", connection.answered.String(), dashboardToken)
	}
}
