package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
)

func requireGit(t *testing.T) {
	t.Helper()
	_, err := exec.LookPath("git")
	requireTool(t, err, "git")
}

// movedBlocks use everything that could depend on a block's name or on its file's folder.
const movedBlocks = `
client "admin" {
  shared = true
  state  = { batch = "${self.population} ${random_int(1, 1000000)}" }
}

client "shopper" {
  state    = { name = fake("name"), lucky = random_int(1, 1000000) }
  on_start = [action.login]
  defaults "http_request" {
    headers = { X-Behavior = "is ${self.behavior}", X-Draw = random_int(1, 1000000), X-Population = self.population }
  }
}

action "http_request" "login" {
  method = "POST"
  path   = "/login/${self.id}/${local.realm}"
  json   = { name = state.name, lucky = state.lucky, batch = client.admin.state.batch, note = file("note.txt") }
}

action "http_request" "search" {
  percent  = 80
  for_each = [1, 2]
  let      = { word = pick(csv("words.csv")).word }
  path     = "/search/${self.id}/${let.word}/${each.value}"
}

behavior "search" {
  client = client.shopper
  step "search" {
    do = [action.search]
    branch {
      percent = uniform(20, 60)
      to      = step.search
    }
  }
}

behavior "buy" {
  client = client.shopper
  step "buy" { do = [action.login, behavior.search] }
}

locals { realm = "eu" }
`

// stayingBlocks have a behavior whose name sorts between those of the moved ones, but not between their full names.
const stayingBlocks = `
action "http_request" "home" { path = "/home/${self.id}/${random_int(1, 1000000)}" }

behavior "linger" {
  step "home" { do = [action.home] }
}

simulation "main" {
  seed = 7
  population "users" {
    behaviors      = { "MODULE.buy" = 1, linger = 1, "MODULE.search" = 2 }
    arrivals       = 200
    total_sessions = 100
  }
}
`

func TestMovingBlocksIntoAModuleChangesNoRequest(t *testing.T) {
	t.Parallel()
	requestsWith := func(folder, prefix, calls string) []string {
		var mu sync.Mutex
		var seen []string
		w := newEmptyWorkspace(t)
		w.serve(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r.Header.Del("X-Simload-Run")
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, fmt.Sprintln(r.Method, r.URL, r.Header, string(body)))
		})
		w.write(folder+"/moved.sim.hcl", movedBlocks)
		w.write(folder+"/note.txt", "a note")
		w.write(folder+"/words.csv", "word\nkettle\ntoaster\nwhisk\n")
		w.write("outer/main.sim.hcl", `module "inner" { source = "../shop" }`)
		w.write("main.sim.hcl", calls+strings.ReplaceAll(stayingBlocks, "MODULE.", prefix))
		w.apply(exitOK)
		mu.Lock()
		defer mu.Unlock()
		return slices.Sorted(slices.Values(seen))
	}
	before := requestsWith(".", "", "")
	if len(slices.Compact(slices.Clone(before))) < 300 {
		t.Fatalf("only %d requests came", len(before))
	}
	for prefix, call := range map[string]string{
		"zoo.":              `module "zoo" { source = "./shop" }`,
		`a[\"k 1\"].inner.`: "module \"a\" {\n  source = \"./outer\"\n  for_each = toset([\"k 1\"])\n}",
	} {
		after := requestsWith("shop", prefix, call)
		equal(t, "requests with the prefix "+prefix, len(after), len(before))
		for i := range min(len(before), len(after)) {
			if after[i] != before[i] {
				t.Fatalf("with the prefix %s, the server saw\n%sin place of\n%s", prefix, after[i], before[i])
			}
		}
	}
}

// repository is a git repository with a module in the folder load, which calls one in the folder login.
type repository struct {
	t   *testing.T
	dir string
}

func newRepository(t *testing.T) repository {
	t.Helper()
	requireGit(t)
	r := repository{t, filepath.Join(t.TempDir(), "team repo")}
	must(t, os.CopyFS(r.dir, fstest.MapFS{
		"login/main.sim.hcl": {Data: []byte(`action "http_request" "ask" { path = file("path.txt") }`)},
		"load/main.sim.hcl": {Data: []byte(`module "login" { source = "../login" }
behavior "visit" {
  step "s" { do = [module.login.action.ask] }
}`)},
	}))
	r.git("init", "--initial-branch=main")
	return r
}

func (r repository) git(args ...string) string {
	r.t.Helper()
	settings := []string{"-C", r.dir, "-c", "user.name=t", "-c", "user.email=t@example.com"}
	cmd := exec.Command("git", append(settings, args...)...)
	cmd.Env = append(baseEnv(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	return strings.TrimSpace(mustRun(r.t, cmd))
}

// commit makes the module ask for a path, and returns the commit.
func (r repository) commit(path string) string {
	r.t.Helper()
	must(r.t, os.WriteFile(filepath.Join(r.dir, "login", "path.txt"), []byte(path), 0o600))
	r.git("add", ".")
	r.git("commit", "--message", path)
	return r.git("rev-parse", "HEAD")
}

func (r repository) callFrom(w *workspace, ref string) {
	r.t.Helper()
	w.write("module.sim.hcl", fmt.Sprintf("module \"team\" { source = %q }\n", "git::file://"+r.dir+"//load"+ref))
	w.simulate(`"team.visit"`, "arrivals = 50\ntotal_sessions = 3")
}

func TestAModuleFromGitIsPinnedAndTravelsWithAPlan(t *testing.T) {
	t.Parallel()
	r, w := newRepository(t), newWorkspace(t)
	first := r.commit("/first")
	r.git("tag", "--annotate", "--message", "v1", "v1")
	r.callFrom(w, "?ref=v1")
	w.run(exitError, "plan").complains("module.sim.hcl line 1", "run `simload init`")
	w.run(exitOK, "init").prints(first[:12])
	pinned := w.read(lockFile)
	wantContains(t, "the lock file", pinned, first)

	second := r.commit("/second")
	r.git("tag", "--force", "v1")
	for range 2 { // with the fetched files, and as on another machine
		w.run(exitError, "init").complains("has moved", first[:12], second[:12], "init -upgrade")
		equal(t, "the lock file after a moved tag", w.read(lockFile), pinned)
		must(t, os.RemoveAll(filepath.Join(w.dir, ".simload")))
	}
	w.run(exitError, "plan").complains("has not been fetched here")
	w.run(exitOK, "init", "-upgrade").prints(second[:12])

	fetched, err := filepath.Glob(filepath.Join(w.dir, ".simload", "fetched-modules", "*", "login", "path.txt"))
	must(t, err)
	must(t, os.WriteFile(fetched[0], []byte("/edited"), 0o600))
	w.run(exitError, "plan").complains("have changed since they were fetched")
	w.run(exitOK, "init")

	must(t, os.RemoveAll(r.dir))
	w.run(exitOK, "init").says("does not answer")
	pinned = w.read(lockFile)
	w.run(exitError, "init", "-upgrade").complains("cannot be fetched")
	equal(t, "the lock file after a failed fetch", w.read(lockFile), pinned)
	w.run(exitOK, "plan", "-out", "saved.plan")
	must(t, os.RemoveAll(filepath.Join(w.dir, ".simload", "fetched-modules")))
	w.run(exitOK, "apply", "saved.plan")
	equal(t, "requests of the pinned commit", w.target.count("/second"), 3)
	equal(t, "requests in all", w.target.total(), 3)
}

func TestABranchOrACommitStaysPinned(t *testing.T) {
	t.Parallel()
	r := newRepository(t)
	first := r.commit("/first")
	workspaces := map[string]*workspace{}
	for _, ref := range []string{"", "?ref=main", "?ref=" + first[:8]} {
		workspaces[ref] = newWorkspace(t)
		r.callFrom(workspaces[ref], ref)
		workspaces[ref].run(exitOK, "init")
	}
	second := r.commit("/second")
	for ref, w := range workspaces {
		must(t, os.RemoveAll(filepath.Join(w.dir, ".simload")))
		w.run(exitOK, "init").prints(first[:12])
		w.run(exitOK, "try", "team.visit")
		equal(t, ref+": requests of the pinned commit", w.target.count("/first"), 1)
		newest := second
		if strings.Contains(ref, first[:8]) {
			newest = first
		}
		w.run(exitOK, "init", "-upgrade").prints(newest[:12])
		kept, err := os.ReadDir(filepath.Join(w.dir, ".simload", "fetched-modules"))
		must(t, err)
		equal(t, ref+": the checkouts and their hashes", len(kept), 2)
	}
	w := newWorkspace(t)
	r.callFrom(w, "?ref=v9")
	w.run(exitError, "init").complains("has no tag or branch named v9")
	if _, err := os.Stat(filepath.Join(w.dir, lockFile)); err == nil {
		t.Error("a failed init wrote a lock file")
	}
}

func TestCompanyRunsStagingAndProductionSideBySide(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.copyExample("company")
	type totals struct{ Orders, Invoices int64 }
	urls := map[string]string{}
	totalsOf := func(name string) (seen totals) {
		reply, err := http.Get(urls[name] + "/totals")
		must(t, err)
		defer reply.Body.Close()
		must(t, json.NewDecoder(reply.Body).Decode(&seen))
		return seen
	}
	for name, port := range map[string]string{"staging": "8081", "production": "8082"} {
		urls[name] = strings.TrimPrefix(startService(t, "company"), "-var=base_url=")
		file := "workspaces/" + name + ".simvars"
		w.write(file, strings.Replace(w.read(file), "http://127.0.0.1:"+port, urls[name], 1))
		w.run(exitOK, "workspace", "new", name)
		w.apply(exitOK, "-var=shoppers=40").says(name)
	}
	await(t, "invoices in both", func() bool {
		return totalsOf("staging").Invoices >= 5 && totalsOf("production").Invoices >= 5
	})
	for _, name := range []string{"staging", "production"} {
		before := totalsOf(name).Invoices
		await(t, "further invoices in "+name, func() bool { return totalsOf(name).Invoices > before })
		in := w.withEnv("SIMLOAD_WORKSPACE=" + name)
		in.destroy()
		m := in.report().Metrics
		equal(t, name, totalsOf(name), totals{int64(m.Action["shop.order"].OK), int64(m.Action["billing.invoice"].OK)})
		equal(t, name+": failed actions", m.Failed, 0)
	}
	w.run(exitOK, "test").prints("shop.buys")
}

func TestMovingAPoolIntoAModuleSpendsNoItemTwice(t *testing.T) {
	t.Parallel()
	const coupons = `pool "coupons" {
  items = [for code in range(FIRST, FIRST + 4) : { code = code }]
  key   = "code"
  reuse = false
}`
	w := newWorkspace(t)
	w.write("pool.sim.hcl", strings.ReplaceAll(coupons, "FIRST", "0"))
	w.apply(exitOK)
	w.run(exitOK, "lease", "acquire", "coupons")
	w.destroy()

	w.write("pool.sim.hcl", "module \"shop\" {\n  source = \"./shop\"\n  for_each = { \"a.b\" = 1 }\n}")
	w.write("shop/main.sim.hcl", strings.ReplaceAll(coupons, "FIRST", "2"))
	w.apply(exitError).complains(`pool.shop["a.b"].coupons has 2 items of pool.coupons`)
	w.write("shop/main.sim.hcl", strings.ReplaceAll(coupons, "FIRST", "4"))
	w.apply(exitOK)
	w.run(exitOK, "lease", "acquire", `shop["a.b"].coupons`)
	w.destroy()
}
