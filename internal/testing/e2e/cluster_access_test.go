//go:build unix

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"

	"github.com/simload/simload/internal/testing/natstest"
)

// documentedPermissions returns the manual's NATS permissions, adapted to the workspace's name.
func documentedPermissions(t *testing.T, workspace string) string {
	t.Helper()
	page, err := os.ReadFile(moduleRoot + "/docs/cluster.md")
	must(t, err)
	block := regexp.MustCompile(`(?ms)^permissions \{.*?^\}`).Find(page)
	if block == nil {
		t.Fatal("the page lists no permissions")
	}
	return strings.ReplaceAll(string(block), "staging", workspace)
}

func userWith(permissions string) natstest.Options {
	return natstest.Options{
		User: "ada", Password: "s3same",
		Config: "authorization { users: [{\nuser: ada\npassword: s3same\n" + permissions + "\n}] }",
	}
}

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, userWith(""))
	f := newFleet(t, noRaceBinary, servers.URL())
	servers.Reload(userWith(documentedPermissions(t, f.name)).Config)
	f.growTo(2)
	bank := f.newBank()
	ids := f.poolOf(4, cleanCheck)
	f.simulatePooled("linger", "clients = 2")
	f.apply(exitOK)
	bank.awaitCount("/use", 4)
	f.run(exitOK, "pool", "restore", "accounts")
	for _, command := range []string{"runs", "report", "repair"} {
		f.run(exitOK, command)
	}
	f.destroy()
	f.run(exitOK, "halt")
	bank.wantClean(ids...)
	if log := servers.Nodes[0].Log(); strings.Contains(log, "Violation") {
		t.Errorf("the server denied something:\n%s", log)
	}
}

func TestEveryDocumentedPermissionIsNeededAndNamed(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, userWith(""))
	f := newFleet(t, noRaceBinary, servers.URL())
	lines := strings.Split(documentedPermissions(t, f.name), "\n")
	for i, line := range lines {
		subject, isSubject := strings.CutPrefix(strings.TrimSpace(line), `"`)
		if strings.Contains(line, "allow_responses") {
			subject, isSubject = "_INBOX.>", true
		}
		if isSubject {
			servers.Reload(userWith(strings.Join(slices.Delete(slices.Clone(lines), i, i+1), "\n")).Config)
			f.run(exitError, "agent", "--backend", f.url, "--workspace", f.name).
				complains("may not", `"`+strings.TrimRight(subject, `.*>"`))
		}
	}
}

func TestEveryCommandNamesADeniedSubject(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, userWith(""))
	f := newFleet(t, noRaceBinary, servers.URL())
	f.growTo(1)
	f.killAgents()
	f.simulate("visit", steadyLoad, `duration = "1s"`)
	for permissions, named := range map[string]string{
		`publish { deny: "$KV.>" }`:      `publish to "$KV.simload_` + f.name,
		`subscribe { deny: "_INBOX.>" }`: `subscribe to "_INBOX.`,
	} {
		servers.Reload(userWith("permissions { " + permissions + " }").Config)
		for _, args := range [][]string{{"plan"}, {"apply", "-auto-approve"}, {"destroy"}, {"halt"}, {"status"}, {"runs"}} {
			f.run(exitError, args...).complains(named)
		}
	}
	f.target.wantUntouched()
}

func TestAnAgentThatLosesAPermissionStopsAndSaysSo(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, userWith(""))
	f := newFleet(t, noRaceBinary, servers.URL(), shortHeartbeat)
	f.startSteady(1)
	agent := f.members[0]
	servers.Reload(userWith(`permissions { publish { deny: "*.history.>" } }`).Config)
	agent.awaitLog("has stopped sending", 1)
	agent.awaitLog(`may not publish to "simload_`+f.name+".history.", 1)
	f.wantSilenceAfter(time.Now())
	servers.Reload(userWith("").Config)
	agent.awaitLog("has joined", 2)
	f.destroyIncomplete()
}

// wantShortRunPasses applies a short load, which the agents must be able to send.
func (f *fleet) wantShortRunPasses() {
	f.t.Helper()
	f.simulate("visit", steadyLoad, `duration = "300ms"`)
	f.apply(exitOK)
	equal(f.t, "requests", f.gaplessReport().Metrics.Count, 30)
	f.destroy()
}

// newFleetOverTLS starts one agent. It and the commands present a client certificate, and any credentials file.
func newFleetOverTLS(t *testing.T, url string, authority *natstest.Certificate, credentialsFile string) *fleet {
	t.Helper()
	client := authority.Client("ada@example.test", time.Now().Add(time.Hour))
	const tlsBlock = "tls {\nca_file = %q\ncert_file = %q\nkey_file = %q\n}"
	settings := []string{fmt.Sprintf(tlsBlock, authority.CertFile, client.CertFile, client.KeyFile)}
	if credentialsFile != "" {
		settings = append(settings, fmt.Sprintf("credentials_file = %q", credentialsFile))
	}
	f := newFleet(t, noRaceBinary, url, settings...)
	f.growTo(1, "--credentials-file", credentialsFile,
		"--tls-ca-file", authority.CertFile, "--tls-cert-file", client.CertFile, "--tls-key-file", client.KeyFile)
	return f
}

func TestACredentialsFileWithAClientCertificate(t *testing.T) {
	t.Parallel()
	authority, operator := natstest.NewAuthority(t, "company"), natstest.NewOperator(t, nil)
	servers := natstest.Single(t, natstest.Options{Config: authority.MutualTLS("verify") + operator.Config})
	file, _ := operator.User(nil)
	f := newFleetOverTLS(t, servers.URL(), authority, file)
	f.wantShortRunPasses()

	f.run(exitError, "agent", "--backend", f.url, "--tls-ca-file", authority.CertFile).
		complains("give cert_file and key_file")
	expired, seed := operator.User(func(c *jwt.UserClaims) { c.Expires = 1_000_000_000 })
	for file, complaint := range map[string]string{expired: "expired at 2001-09-09", seed: "not its content"} {
		c := f.run(exitError, "halt", "--credentials-file", file)
		c.complains(complaint)
		c.omits(seed)
	}
}

func TestAMappedCertificateOnALeafNodeWithAStrictAccount(t *testing.T) {
	t.Parallel()
	authority := natstest.NewAuthority(t, "company")
	servers := natstest.Single(t, natstest.Options{Config: authority.MutualTLS("verify_and_map") + fmt.Sprintf(`
		accounts { A {
			jetstream { max_file: 100MB, max_bytes_required: true, max_streams: 6, max_consumers: 1, max_ack_pending: 1 }
			users: [{ user: "ada@example.test" }]
		} }
		leafnodes { remotes: [{ url: "nats://%s", account: A }] }`, natstest.FreeAddress(t))})
	f := newFleetOverTLS(t, servers.URL(), authority, "")
	f.wantShortRunPasses()

	old := authority.Client("ada@example.test", time.Now().Add(-time.Hour))
	f.run(exitError, "halt", "--tls-cert-file", old.CertFile, "--tls-key-file", old.KeyFile).
		complains(old.CertFile, "expired at")
}
