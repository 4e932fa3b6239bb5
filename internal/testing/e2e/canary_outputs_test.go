//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// canaryRunner runs commands whose standard output may hold some canaries.
type canaryRunner struct {
	test    *canaryTest
	allowed []string
}

func (c *canaryTest) allowing(names ...string) canaryRunner { return canaryRunner{c, names} }

func (c *canaryTest) run(code int, args ...string) *command {
	c.t.Helper()
	return c.allowing().run(code, args...)
}

func (c *canaryTest) runInBothForms(code int, args ...string) *command {
	c.t.Helper()
	return c.allowing().runInBothForms(code, args...)
}

func (r canaryRunner) run(code int, args ...string) *command {
	r.test.t.Helper()
	ran := r.test.start(args...).wait()
	r.test.recordCommand(ran, r.allowed)
	return ran.exits(code)
}

// runInBothForms runs a command as it is and with -json, and returns the first.
func (r canaryRunner) runInBothForms(code int, args ...string) *command {
	r.test.t.Helper()
	plain := r.run(code, args...)
	r.run(code, append(slices.Clip(args), "-json")...)
	return plain
}

func (c *canaryTest) recordCommand(ran *command, allowed []string) {
	args := ran.cmd.Args[1:]
	c.invocations = append(c.invocations, args)
	if i := slices.Index(args, "-var-file"); i >= 0 && slices.Contains(args[i:], "-json") {
		args = append(slices.Clone(args[:i]), "-json")
	} else if i >= 0 {
		args = args[:i]
	}
	c.record(fmt.Sprintf("stdout of `%s`", strings.Join(args, " ")), ran.stdout.String(), allowed...)
	c.record(fmt.Sprintf("stderr of `%s`", strings.Join(args, " ")), ran.stderr.String())
}

// callAPI counts the client's token as received, since the answer shows that it was accepted.
func (c *canaryTest) callAPI(api apiClient, method, path, body string, want int, allowed ...string) string {
	c.t.Helper()
	status, answer := api.send(method, path, body)
	if status != want {
		c.t.Fatalf("%s %s: got %d %s, want %d", method, path, status, answer, want)
	}
	fmt.Fprintln(c.received, api.token)
	c.record("the answer to "+method+" "+path, answer, allowed...)
	return answer
}

func (c *canaryTest) record(place, data string, allowed ...string) {
	isSame := func(o canaryOutput) bool { return o.place == place && o.data == data }
	if !slices.ContainsFunc(c.outputs, isSame) {
		c.outputs = append(c.outputs, canaryOutput{place, data, allowed})
	}
}

// recordFiles reads TMPDIR and all the test's folders: the workspace, the homes and the NATS server's.
func (c *canaryTest) recordFiles() {
	for _, root := range []string{filepath.Dir(c.dir), c.temp} {
		must(c.t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			var data []byte
			if err == nil && entry.Type().IsRegular() {
				data, err = os.ReadFile(path)
			}
			if os.IsNotExist(err) {
				return nil // a running agent has removed it
			}
			// An input file may hold secrets, as long as simload has not changed it.
			if string(data) != c.inputs[path] {
				c.record("the file "+strings.TrimPrefix(path, root), path+"\n"+string(data), c.allowedIn(path)...)
			}
			return err
		}))
	}
}

func (c *canaryTest) allowedIn(path string) []string {
	switch {
	case path == c.ownKeyFile():
		return []string{ageKey}
	case strings.Contains(path, "/jetstream/"):
		// The store holds the dashboard's token in clear, since status gives the link without the key.
		return []string{dashboardToken}
	}
	return nil
}

// verify searches everything recorded for leaks. Each of places must occur in the name of some recorded output.
func (c *canaryTest) verify(slots ...string) {
	c.wantEveryCommand()
	c.awaitQuiet()
	c.recordFiles()
	// A notice carries the link, so that its readers can halt the load.
	c.record("the notices", c.notices.String(), dashboardToken)
	if !strings.Contains(c.exported.String(), "url.full") || !strings.Contains(c.exported.String(), "simload.actions") {
		c.t.Error("the OTLP export lacks spans or metrics")
	}
	c.record("the OTLP export", c.exported.String())
	for _, place := range append(slots, "first.plan", "trace.jsonl", "tests.xml", "report.html") {
		if !slices.ContainsFunc(c.outputs, func(o canaryOutput) bool { return strings.Contains(o.place, place) }) {
			c.t.Errorf("nothing was recorded of %s", place)
		}
	}
	entered := c.canaries.search([]byte(c.received.String()))
	for name := range c.canaries.all() {
		if _, found := entered[name]; !found && !slices.Contains(neverSent, name) {
			c.t.Errorf("the canary %q never reached its receiver", name)
		}
	}
	c.wantNoLeaks()
}

// wantNoLeaks gives one error for each canary that has leaked, with a line for each place.
func (c *canaryTest) wantNoLeaks() {
	leaks, count := map[string][]string{}, 0
	for _, o := range c.outputs {
		for name, s := range c.canaries.search([]byte(o.data)) {
			isListed := func(line string) bool { return strings.HasPrefix(line, o.place+", ") }
			if !slices.Contains(o.allowed, name) && !slices.ContainsFunc(leaks[name], isListed) {
				leaks[name] = append(leaks[name], fmt.Sprintf("%s, encoded as %v: %q", o.place, s.encodings, s.context))
				count++
			}
		}
	}
	values := c.canaries.all()
	for _, name := range slices.Sorted(maps.Keys(leaks)) {
		c.t.Errorf("the canary %q, %s, has leaked to:\n%s", name, values[name], strings.Join(leaks[name], "\n"))
	}
	c.t.Logf("%d leaks, from %d of %d canaries, after %d invocations", count, len(leaks), len(values), len(c.invocations))
}

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	listedOutput  = regexp.MustCompile(`(?m)^ +-(-json|-markdown) |^ +-(-[a-z]+) file +(?:write|save)`)
)

// wantEveryCommand requires that each command in the help was run, also with each flag that selects an output.
func (c *canaryTest) wantEveryCommand(path ...string) {
	help := c.run(exitOK, append([]string{"help"}, path...)...).stdout.String()
	for _, listed := range listedCommand.FindAllStringSubmatch(help, -1) {
		c.wantEveryCommand(append(slices.Clip(path), listed[1])...)
	}
	c.wantInvocation(path, "")
	for _, flag := range listedOutput.FindAllStringSubmatch(help, -1) {
		c.wantInvocation(path, flag[1]+flag[2])
	}
}

func (c *canaryTest) wantInvocation(path []string, flag string) {
	matches := func(args []string) bool {
		return len(args) >= len(path) && slices.Equal(args[:len(path)], path) && (flag == "" || slices.Contains(args, flag))
	}
	if !slices.ContainsFunc(c.invocations, matches) {
		c.t.Errorf("`simload %s %s` was not run", strings.Join(path, " "), flag)
	}
}
