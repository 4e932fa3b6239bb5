//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/natstest"
)

func (w *workspace) newKey() string {
	return strings.TrimSpace(w.run(exitOK, "keygen").stdout.String())
}

func (w *workspace) withKeys(keys ...string) *workspace {
	return w.withEnv("SIMLOAD_KEY=" + strings.Join(keys, ","))
}

// writeCouponBehavior writes the behavior "spend", which takes from a pool of eight single-use items with that key.
func (w *workspace) writeCouponBehavior(key string) {
	w.write("spend.sim.hcl", fmt.Sprintf(`
pool "coupons" {
  items     = [for n in range(8) : { id = n, code = "${%q}-${n}" }]
  key       = %q
  sensitive = ["code"]
  reuse     = false
}
action "http_request" "buy" {
  take  = { coupon = pool.coupons }
  path  = "/buy"
  query = { coupon = let.coupon.code }
}
behavior "spend" {
  step "buy" { do = [action.buy] }
}`, password, key))
	w.simulate("spend", twoSessions)
}

func (w *workspace) wantSpentOnce(n int) {
	w.t.Helper()
	equal(w.t, "coupons that were sent", len(w.coupons()), n)
	equal(w.t, "distinct ones", len(slices.Compact(slices.Sorted(slices.Values(w.coupons())))), n)
}

func TestWithoutTheKeyLoadStopsAndReportsAreTheSame(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.useOwnConfigDir()
	w.writePasswordBehavior()
	w.write("limit.txt", "1000")
	w.write("limits.sim.hcl", `
variable "most" {
  default   = 918273645546372
  sensitive = true
}
locals { limits = { tell = 0.5 } }
curve "day" {
  stages = [{ to = 2, over = "1s" }, { to = 2, over = "1h" }]
}`)
	w.simulate("tell", "clients = curve.day",
		`threshold "each" { condition = alltrue([for name, most in local.limits : metrics.action[name].error_rate < most]) }`,
		`threshold "filed" { condition = metrics.count > tonumber(file("limit.txt")) * 1000 }`,
		`threshold "hidden" { condition = metrics.count < var.most }`)
	keyed := w.withKeys(w.newKey())
	keyed.apply(exitOK, "-detach")
	await(t, "some figures", func() bool { return keyed.report().Metrics.Count > 0 })

	for _, other := range []*workspace{w, w.withKeys(w.newKey()), w.withKeys("no key")} {
		equal(t, "the verdicts so far", fmt.Sprint(other.report().Thresholds),
			"map[delivered:passed each:passed errors:passed filed:failed hidden:pending sessions:passed]")
		other.run(exitOK, "status").prints("running")
		other.run(exitError, "plan").complains("SIMLOAD_KEY", "simload destroy")
	}
	w.run(exitOK, "halt")
	w.awaitQuiet()
	equal(t, "the verdict on the secret limit", w.report().Thresholds["hidden"], "passed")
	for _, format := range [][]string{{"-json"}, {"-html", "-"}} {
		args := append([]string{"report"}, format...)
		equal(t, "report "+format[0], w.run(exitOK, args...).stdout.String(), keyed.run(exitOK, args...).stdout.String())
	}
	for _, limit := range []string{"918273645546372", "9.18273645546372"} {
		equal(t, "files with the secret limit", fmt.Sprint(filesContaining(t, filepath.Join(w.dir, ".simload"), limit)), "[]")
	}
}

func TestAWrongKeyLosesNoLedgerAndNoHistory(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"id", "code"} {
		inParallel(t, "keyed by "+key, func(t *testing.T) {
			w := newWorkspace(t)
			w.useOwnConfigDir()
			w.writeCouponBehavior(key)
			right, wrong := w.withKeys(w.newKey()), w.withKeys(w.newKey())
			right.run(exitOK, "plan", "-out", "saved")
			wrong.apply(exitError, "saved").complains("saved is sealed", "SIMLOAD_KEY")
			right.apply(exitOK, "saved")
			w.awaitQuiet()
			for _, other := range []*workspace{w, wrong} {
				other.apply(exitError).complains("SIMLOAD_KEY")
				other.run(exitError, "lease", "acquire", "coupons").complains("SIMLOAD_KEY")
				equal(t, "spent", other.poolStatus().Pools["coupons"].Spent, 2)
			}
			right.apply(exitOK)
			w.wantSpentOnce(4)
			w.awaitQuiet()

			wrong.destroy()
			if key == "id" {
				wrong.apply(exitOK).says("sealed with another key")
			} else {
				wrong.apply(exitError).complains("SIMLOAD_KEY", "another name")
				right.apply(exitOK)
			}
			w.wantSpentOnce(6)
			equal(t, "free", w.poolStatus().Pools["coupons"].Free, 2)
			equal(t, "runs", len(decode[struct{ Runs []struct{} }](w.run(exitOK, "runs", "-json")).Runs), 3)
			w.awaitQuiet()
			equal(t, "files with a coupon", len(filesContaining(t, filepath.Join(w.dir, ".simload"), password)), 0)
		})
	}
}

func TestTheKeyCanBeChangedUnderLoad(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.useOwnConfigDir()
	w.writePasswordBehavior()
	w.writeCouponBehavior("code")
	old, next := w.newKey(), w.newKey()
	w.withKeys(old).apply(exitOK)
	w.simulate("tell", "clients = 1")
	w.withKeys(old).apply(exitOK)

	w.write("keys", "# the new one\r\n"+next+"\r\n"+old+"\r\n")
	w.withEnv("SIMLOAD_KEY_FILE=keys").apply(exitOK).prints("No changes")
	w.simulate("tell", "clients = 2")
	w.withKeys(next).apply(exitOK)
	w.target.awaitMore()
	w.withKeys(old).run(exitError, "plan").complains("does not open it")
	w.withKeys(next).destroy()

	w.simulate("spend", twoSessions)
	w.withKeys(next).apply(exitOK)
	w.wantSpentOnce(4)
	equal(t, "free", w.poolStatus().Pools["coupons"].Free, 4)
}

func TestAnAgentWithoutTheKeyTakesNoShards(t *testing.T) {
	t.Parallel()
	f := newFleet(t, noRaceBinary, natstest.Single(t, natstest.Options{}).URL())
	f.useOwnConfigDir()
	f.growTo(1)
	keyless := f.withEnv()
	f.env = append(f.env, "SIMLOAD_KEY="+f.newKey())
	f.writePasswordBehavior()
	f.simulate("tell", twoSessions)
	f.apply(exitError).says("SIMLOAD_KEY")
	f.target.wantUntouched()

	f.growTo(2)
	f.writeCouponBehavior("code")
	f.apply(exitOK)
	f.wantSpentOnce(2)
	keyless.run(exitError, "lease", "acquire", "coupons", "-as-applied").complains("SIMLOAD_KEY")
	f.run(exitOK, "lease", "acquire", "coupons").prints(password)
	equal(t, "leased", keyless.poolStatus().Pools["coupons"].Leased, 1)
	keyless.destroy()
}

func TestNeitherAProviderNorEnvSeesTheKey(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.writePasswordBehavior()
	w.write("peek.sim.hcl", `
action "http_request" "peek" {
  path  = "/work"
  query = { seen = try(env("SIMLOAD_KEY"), "nothing") }
}
behavior "peek" {
  step "one" { do = [action.peek] }
}`)
	w.simulate("peek", "clients = 1", `limits { max_per_second = 20 }`)
	key := w.newKey()
	w.withKeys(key).apply(exitOK)
	equal(t, "what env() gave", w.target.requests("/work")[0].query.Get("seen"), "nothing")
	for _, pid := range w.providers() {
		environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		must(t, err)
		wantNoSecrets(t, "a provider's environment", string(environment), key)
	}
}

// firstSecrets has a store in which the first release left a variable and two pools' keys in clear.
const firstSecrets fixtures = "testdata/first_secrets"

func TestWhatTheFirstReleaseStoredIsSealedAtTheNextWrite(t *testing.T) {
	t.Parallel()
	const secret = "stored-in-clear"
	for _, write := range []string{"apply", "destroy"} {
		inParallel(t, write, func(t *testing.T) {
			w := firstSecrets.withStore(t, "store")
			w.useOwnConfigDir()
			w.env = append(w.env, "SIMLOAD_VAR_password="+secret)
			before := w.contents()
			equal(t, "files with the secret at first", len(filesContaining(t, w.dir, secret)), 2)
			w.run(exitOK, write, "-auto-approve").says("Made a key")
			w.awaitQuiet()
			w.wantInNoFile(secret)
			w.run(exitOK, "repair").prints("No damage")

			keyless := w.withEnv("XDG_CONFIG_HOME=" + t.TempDir())
			after := keyless.contents()
			for command, said := range before {
				if strings.HasPrefix(command, "report") {
					wantWithin(t, command, after[command], said)
				}
			}
			if write == "destroy" {
				w.apply(exitOK)
			}
			sent := regexp.MustCompile(`\D`).ReplaceAllString(strings.Join(slices.Sorted(slices.Values(w.coupons())), ""), "")
			equal(t, "the coupons that were left", sent, "23")
		})
	}
}

func TestWhatTheFirstReleaseStoredOnAServerIsSealed(t *testing.T) {
	t.Parallel()
	w := firstSecrets.withStore(t, "store")
	server := natstest.Single(t, natstest.Options{Data: os.DirFS(filepath.Join(w.dir, ".simload", "store"))})
	must(t, os.RemoveAll(filepath.Join(w.dir, ".simload")))
	w.useOwnConfigDir()
	w.env = append(w.env, "SIMLOAD_BACKEND="+server.URL())
	inConfigurations := func() (n int) {
		for _, name := range filesContaining(t, server.Nodes[0].Backup(), "stored-in-clear") {
			n += strings.Count(name, "_objects")
		}
		return n
	}
	equal(t, "files of configurations with the secret at first", inConfigurations(), 1)
	w.destroy().says("Made a key")
	equal(t, "such files afterwards", inConfigurations(), 0)
	equal(t, "the last run's count", w.report().Metrics.Count, 2)
}

func TestAVariablesMarkIsComparedWithWhatTheFirstReleaseStored(t *testing.T) {
	t.Parallel()
	w := firstSecrets.withStore(t, "store")
	w.useOwnConfigDir()
	w.env = append(w.env, "SIMLOAD_VAR_password=stored-in-clear")
	if text := w.run(exitOK, "plan").stdout.String(); strings.Contains(text, "~ pool") {
		t.Errorf("a pool changes although the files have not:\n%s", text)
	}
	w.write(fixtureConfig, strings.Replace(firstSecrets.read(t, fixtureConfig), "sensitive = true", "", 1))
	w.run(exitOK, "plan").prints("~ var.password.sensitive")
}
