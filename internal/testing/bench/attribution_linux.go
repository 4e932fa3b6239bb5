package main

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// class says whether more cores can divide a piece of work.
type class int

const (
	// shared is work that the workers have in common, or that stops or holds up the others.
	shared class = iota
	// own is a worker's or a stream's own work.
	own
	// collector is the garbage collector's work that runs on any number of cores, beside the program.
	collector
	// scheduler is the Go scheduler's work for one core, apart from its locks, its poller and waking threads.
	scheduler
)

// entry is a line of the account of a profile.
type entry struct {
	class class
	name  string
}

// rule gives an entry to each stack that has a function whose name matches.
type rule struct {
	entry
	functions *regexp.Regexp
}

func newRule(c class, name string, patterns ...string) rule {
	return rule{entry{c, name}, regexp.MustCompile(strings.Join(patterns, "|"))}
}

const modulePrefix = "github.com/simload/simload/"

// rules are tried in order, so what is shared is found even when a worker calls it.
var rules = []rule{
	newRule(shared, "the collector's pauses",
		`^runtime\.(stopTheWorld|startTheWorld|gcStart|gcMarkDone|gcMarkTermination|forEachP|gcstopm)`),
	newRule(shared, "contended locks",
		`sync\.\(\*(RW)?Mutex\)\.(lockSlow|unlockSlow|rUnlockSlow)$`, `sync\.runtime_(Semacquire\w*Mutex|Semrelease)`,
		`^runtime\.(procyield|osyield|semasleep|unlock2Wake)`),
	newRule(shared, "putting threads to sleep and waking them", `^runtime\.futex`),
	newRule(shared, "the runtime's network poller", `^runtime\.netpoll(Break)?$`),
	newRule(collector, "the collector", `^runtime\.(gcBgMarkWorker|gcAssistAlloc|gcDrain|bgsweep|sweepone)`),
	newRule(shared, "the store", `^github\.com/nats-io/`, `/internal/cluster/store\.`),
	newRule(shared, "the node and samples", `/internal/(agent|cluster/[\w/]+)\.`),
	newRule(shared, "the engine, which serves all workers", `/load/engine\.\(\*Engine\)\.`, `/load/(mailbox|quota)\.`),
	newRule(own, "workers", `/internal/load/runner\.\(\*loop\)\.`),
	newRule(own, "streams", `/internal/plugin/host\.\(\*link\)\.`, `/internal/plugin/wire\.\(\*Outbox\)\.Drain`,
		`/plugins/sdk/internal/serve\.\(\*(stream|poller)\)\.`, `/providers/internal/epoll\.\(\*Poller\)\.run`),
	newRule(scheduler, "the scheduler", `^runtime\.(mcall|schedule|morestack)$`),
}

// attribute returns the entry of a stack. One that no rule knows is shared, under the name of its goroutine's function,
// so a function that is renamed or added can only raise the shared part.
func attribute(s stack) entry {
	s = slices.DeleteFunc(slices.Clone(s), stepsFirstWorker.MatchString)
	for _, r := range rules {
		if slices.ContainsFunc(s, r.functions.MatchString) {
			return r.entry
		}
	}
	for _, function := range slices.Backward(s) {
		if !startsGoroutine.MatchString(function) {
			return entry{shared, strings.TrimPrefix(function, modulePrefix)}
		}
	}
	return entry{shared, "[unknown]"}
}

// stepsFirstWorker matches the two functions of the engine under which the first worker does its own work.
var stepsFirstWorker = regexp.MustCompile(`/load/engine\.\(\*Engine\)\.(Step|fireTimers)$`)

// startsGoroutine matches the outer frames that say nothing of what a goroutine or thread is for.
var startsGoroutine = regexp.MustCompile(`^\[unknown\]$|^runtime\.(goexit|mstart\d?)$|\.gowrap\d+$|WaitGroup\)\.Go`)

// account has the number of samples of each entry.
type account map[entry]int

func newAccount(stacks []stack) account {
	a := account{}
	for _, s := range stacks {
		a[attribute(s)]++
	}
	return a
}

func (a account) add(other account) {
	for e, samples := range other {
		a[e] += samples
	}
}

// percent returns the share of all samples that the matching entries have.
func (a account) percent(matches func(entry) bool) float64 {
	var matched, total int
	for e, samples := range a {
		total += samples
		if matches(e) {
			matched += samples
		}
	}
	return 100 * float64(matched) / float64(total)
}

func (a account) percentOf(c class) float64 {
	return a.percent(func(e entry) bool { return e.class == c })
}

// largestShared returns up to n shared entries, the largest first.
func (a account) largestShared(n int) []entry {
	entries := slices.SortedFunc(maps.Keys(a), func(x, y entry) int {
		return cmp.Or(cmp.Compare(a[y], a[x]), cmp.Compare(x.name, y.name))
	})
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.class != shared })
	return entries[:min(n, len(entries))]
}

// amdahl returns the speed on that many cores over the speed on one, if that share of the work cannot be divided.
func amdahl(sharedPercent float64, cores int) float64 {
	serial := sharedPercent / 100
	return 1 / (serial + (1-serial)/float64(cores))
}
