package hclspec_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/hclspec"
)

func backendBlock(body string) string { return "simload {\nbackend \"nats\" {\n" + body + "\n}\n}\n" }

func TestBackend(t *testing.T) {
	want := hclspec.Backend{
		URLs: []string{"nats://a:1", "tls://b:2"}, Workspace: "staging", HeartbeatTimeout: 3 * time.Second,
		CredentialsFile: "team/ci.creds", CAFile: "/ca.pem", CertFile: "team/c.pem", KeyFile: "team/k.pem",
		ServerName: "nats",
	}
	for _, url := range []string{`"nats://a:1, tls://b:2"`, `["a:1", "tls://b:2"]`} {
		cfg, diags := load(files{
			"a.sim.hcl": "simload { include = [\"team\"] }\nvariable \"w\" { sensitive = true }",
			"team/b.sim.hcl": backendBlock("url = " + url +
				"\nworkspace = var.w\ncredentials_file = \"ci.creds\"\nheartbeat_timeout = \"3s\"\n" +
				"tls {\nca_file = \"/ca.pem\"\ncert_file = \"c.pem\"\nkey_file = \"k.pem\"\nserver_name = \"nats\"\n}"),
		}, hclspec.Input{Name: "w", Text: "staging"})
		if got, known := cfg.Backend(); len(diags) > 0 || !known || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, known %t, %q", url, got, known, diags)
		}
	}
}

func TestBackendRefused(t *testing.T) {
	const url = "url = \"a:1\"\n"
	for text, want := range map[string]string{
		backendBlock(""):                                       `needs the argument "url"`,
		backendBlock(`url = null`):                             "a string or a list",
		backendBlock(`url = { a = 1 }`):                        "a string or a list",
		backendBlock(`url = []`):                               "names no server",
		backendBlock(`url = "http://me:hunter2@a"`):            "address 1 is not",
		backendBlock(url + `workspace = "a.b"`):                "letters, digits",
		backendBlock(url + `workspac = "a"`):                   `Did you mean "workspace"?`,
		backendBlock(url + `credentials_file = "a\nb"`):        "not its content",
		backendBlock(url + `tls { cert_file = "c" }`):          "go together",
		backendBlock(url) + backendBlock(`url = "b:1"`):        "Conflicting backends",
		strings.Replace(backendBlock(url), "nats", "redis", 1): "only backend",
	} {
		cfg, diags := load(files{"a.sim.hcl": text})
		if _, known := cfg.Backend(); known || len(diags) != 1 || !strings.Contains(diags[0], want) ||
			strings.Contains(diags[0], "hunter2") {
			t.Errorf("%s: known %t, %q; want %q", text, known, diags, want)
		}
	}
}

func TestBackendInBrokenFiles(t *testing.T) {
	good := backendBlock(`url = "a:1"`)
	for name, c := range map[string]struct {
		files          files
		known, present bool
	}{
		"another file":  {files{"a.sim.hcl": good, "b.sim.hcl": "action {{"}, true, true},
		"its heartbeat": {files{"a.sim.hcl": backendBlock("url = \"a:1\"\nheartbeat_timeout = \"1ms\"")}, true, true},
		"no block":      {files{"a.sim.hcl": "# backend \"nats\" {\naction {{"}, true, false},
		"its own file":  {files{"a.sim.hcl": good + "action {{"}, false, false},
		"its variable":  {files{"a.sim.hcl": "variable \"u\" {}\n" + backendBlock("url = var.u")}, false, false},
	} {
		cfg, diags := load(c.files)
		if b, known := cfg.Backend(); len(diags) == 0 || known != c.known || (len(b.URLs) > 0) != c.present {
			t.Errorf("%s: got %+v, known %t, %q", name, b, known, diags)
		}
	}
}
