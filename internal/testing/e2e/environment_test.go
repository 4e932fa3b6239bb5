//go:build unix

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/natstest"
)

const tenantBlocks = `
action "http_request" "tenant" { path = "/${env("TENANT")}" }
behavior "tenant" {
  step "visit" {
    do    = [action.tenant]
    think = "50ms"
  }
}
`

func newTenantWorkspace(t *testing.T, settings ...string) *workspace {
	w := newWorkspace(t)
	w.write("tenant.sim.hcl", tenantBlocks)
	w.simulate("tenant", "clients = 1", settings...)
	return w
}

// wantNoTraceOf looks for secrets, and for their plain hashes, in every file of the workspace.
func (w *workspace) wantNoTraceOf(secrets ...string) {
	must(w.t, filepath.WalkDir(w.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, secret := range secrets {
			hash := fmt.Sprintf("%x", sha256.Sum256([]byte(secret)))[:16]
			for _, trace := range []string{secret, hash, base64.RawStdEncoding.EncodeToString([]byte(secret))} {
				if bytes.Contains(content, []byte(trace)) {
					w.t.Errorf("%s holds %s as %s", path, secret, trace)
				}
			}
		}
		return err
	}))
}

func TestAChangedEnvironmentIsPlannedAndApplied(t *testing.T) {
	t.Parallel()
	w := newTenantWorkspace(t)
	first, second := w.withEnv("TENANT=tenant-one"), w.withEnv("TENANT=tenant-two")
	first.apply(exitOK)
	w.target.awaitCount("/tenant-one", 1)
	first.withEnv("UNRELATED=1").run(exitOK, "plan", "-detailed-exitcode")

	plan := second.run(exitChanges, "plan", "-detailed-exitcode", "-out", "saved.plan")
	plan.prints("env.TENANT", "its value changed")
	plan.omits("tenant-")
	first.apply(exitError, "saved.plan").complains("stale", "TENANT")
	w.apply(exitError, "saved.plan").complains("TENANT, which is not set")
	equal(t, "requests before the apply", w.target.count("/tenant-two"), 0)

	second.apply(exitOK, "saved.plan")
	w.target.awaitCount("/tenant-two", 1)
	before := w.target.count("/tenant-one")
	w.target.awaitCount("/tenant-two", 4)
	equal(t, "requests with the old value", w.target.count("/tenant-one"), before)
	second.run(exitOK, "plan", "-detailed-exitcode")

	first.apply(exitOK)
	w.target.awaitCount("/tenant-one", before+1)
	w.destroy()
	w.awaitQuiet()
	w.wantNoTraceOf("tenant-one", "tenant-two")
}

func TestAChangedEnvironmentMovesAProviderOnlyForWhatWasPlanned(t *testing.T) {
	t.Parallel()
	w, elsewhere := newWorkspace(t), newTarget(t)
	w.write("provider.sim.hcl", `provider "http" { base_url = env("TARGET") }`)
	w.simulate("browse", "clients = 1", `for_each = toset(["a", "b"])`)
	w.withEnv("TARGET=" + w.target.url).apply(exitOK)
	w.target.awaitMore()

	moved := w.withEnv("TARGET=" + elsewhere.url)
	moved.apply(exitError, "-target", `simulation.main["a"]`).
		complains("env.TARGET of provider.http", `-target simulation.main["b"]`)
	elsewhere.wantUntouched()
	moved.apply(exitOK)
	elsewhere.awaitCount("/work", 4)
	before := w.target.total()
	elsewhere.awaitMore()
	equal(t, "requests to the old target", w.target.total(), before)
}

func TestAScheduleAndItsNoticesTakeTheLatestEnvironment(t *testing.T) {
	t.Parallel()
	w := newTenantWorkspace(t, `duration = "300ms"`, `schedule { cron = "* * * * * *" }`,
		`notify "webhook" { url = env("HOOK") }`)
	for _, name := range []string{"one", "two"} {
		w.withEnv("TENANT="+name, "HOOK="+w.target.url+"/hook-"+name).apply(exitOK)
		w.target.awaitCount("/"+name, 1)
		w.target.awaitCount("/hook-"+name, 1)
	}
}

const tenantPool = `
pool "accounts" {
  items = [{ id = "a" }, { id = "b" }]
  key   = "id"
  check "exists" { do = [action.tenant] }
}
`

func TestAnApplyOverrulesTheEnvironmentOfTheCommandThatStartedTheAgent(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("tenant.sim.hcl", tenantBlocks+tenantPool)
	w.withEnv("TENANT=one").apply(exitOK)
	equal(t, "checks", w.target.count("/one"), 2)
	w.killAgent()

	w.withEnv("TENANT=stray").run(exitOK, "lease", "acquire", "accounts")
	w.withEnv("TENANT=two").apply(exitOK).prints("pool.accounts", "env.TENANT")
	equal(t, "checks of the free item with the new value", w.target.count("/two"), 1)
	w.withEnv("TENANT=two").apply(exitOK)
	equal(t, "checks after an apply that changes nothing", w.target.count("/two"), 1)
	w.destroy()
	equal(t, "checks once the leased item is back", w.target.count("/two"), 2)
	equal(t, "checks with the value that no apply gave", w.target.count("/stray"), 0)
}

func TestAPoolIsNotCheckedWithoutItsEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("tenant.sim.hcl", tenantBlocks+tenantPool)
	w.withEnv("TENANT=one").apply(exitOK)
	w.killAgent()
	w.run(exitError, "pool", "restore", "accounts", "-all").complains("TENANT")
	equal(t, "requests", w.target.total(), 2)
	w.withEnv("TENANT=one").apply(exitOK)
	equal(t, "checks", w.target.count("/one"), 4)
}

func TestAnUnsetVariableIsRefusedBeforeAnythingIsSent(t *testing.T) {
	t.Parallel()
	w := newTenantWorkspace(t)
	w.write("tenant.simtest.hcl", `test "tenant" { behavior = behavior.tenant }`)
	for _, command := range []string{
		"plan", "apply -auto-approve", "try tenant", "test",
		"search main -population users -min 1 -max 2 -auto-approve",
	} {
		w.run(exitError, strings.Fields(command)...).complains("TENANT, which is not set", "tenant.sim.hcl line 2")
	}
	w.target.wantUntouched()
	w.run(exitOK, "validate")
	w.withEnv("TENANT=").run(exitOK, "plan")
	w.run(exitOK, "try", "once")
	w.simulate("once", "clients = 1")
	w.run(exitOK, "plan")
}

func TestInAClusterAnAgentThatLacksAVariableSendsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, usualBinary, natstest.Single(t, natstest.Options{}).URL())
	f.write("tenant.sim.hcl", tenantBlocks)
	f.simulate("tenant", "clients = 2\ntotal_sessions = 6")
	f.growTo(1)
	refused := f.withEnv("TENANT=applied").start("apply", "-auto-approve").wait()
	if refused.code == exitOK || !strings.Contains(refused.String(), "TENANT (tenant.sim.hcl line 2)") {
		t.Errorf("want the variable named: %s", refused)
	}
	f.target.wantUntouched()

	without := f.env
	f.env = append(slices.Clone(without), "TENANT=own")
	f.growTo(2)
	f.env = without
	f.apply(exitOK)
	equal(t, "requests with the agent's own value", f.target.count("/own"), 6)
	equal(t, "all requests", f.target.total(), 6)
}

func TestAProvidersRefusalDoesNotQuoteTheEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("provider.sim.hcl",
		fmt.Sprintf("provider \"http\" {\nbase_url = %q\nheaders = { (env(\"HEADER\")) = 1 }\n}\n", w.target.url))
	w.simulate("once", "clients = 1")
	w.withEnv("HEADER=private name").apply(exitError).complains("is not a valid name for a header")
	w.awaitQuiet()
	w.wantNoTraceOf("private name")
}

func TestAnotherShellCannotMoveASavedPlanOrAPoolsChecks(t *testing.T) {
	t.Parallel()
	w, other := newWorkspace(t), newTarget(t)
	w.write("provider.sim.hcl", `provider "http" { base_url = env("TARGET") }`)
	w.write("tenant.sim.hcl", tenantBlocks+tenantPool)
	planned, stray := w.withEnv("TENANT=one", "TARGET="+w.target.url), w.withEnv("TENANT=one", "TARGET="+other.url)
	planned.run(exitOK, "plan", "-out", "saved")
	stray.apply(exitError, "saved").complains("stale", "provider.http")
	planned.apply(exitOK, "saved")
	w.killAgent()

	stray.run(exitError, "pool", "restore", "accounts", "-all").complains("provider.http", "another host")
	w.run(exitOK, "halt")
	w.awaitQuiet()
	planned.destroy()
	equal(t, "checks at the applied target", w.target.count("/one"), 4)
	other.wantUntouched()
}
