// Package environ selects and captures the environment variables that a configuration reads with env().
package environ

import (
	"maps"
	"slices"
	"strings"
)

// shellVariables are set by the shell and differ between commands, so a prefix never selects them.
var shellVariables = []string{"_", "OLDPWD", "PWD", "SHLVL"}

// Selection names the environment variables that a configuration may read with env().
type Selection struct {
	Names []string
	// Prefixes are for env() calls that compute a name during a run. Each is the constant start of such a name.
	Prefixes []string
}

// Empty reports whether no variable is selected.
func (s Selection) Empty() bool { return len(s.Names)+len(s.Prefixes) == 0 }

// Covers reports whether a variable is selected.
func (s Selection) Covers(name string) bool {
	if slices.Contains(s.Names, name) {
		return true
	}
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.ContainsFunc(s.Prefixes, hasPrefix) && !slices.Contains(shellVariables, name)
}

// Capture returns the selected variables of a process, given its os.Environ and its os.LookupEnv.
func (s Selection) Capture(environ []string, lookup func(string) (string, bool)) Environment {
	names := slices.Clone(s.Names)
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if s.Covers(name) {
			names = append(names, name)
		}
	}
	env := Environment{Selection: s, Values: map[string]string{}}
	for _, name := range names {
		if text, set := lookup(name); set {
			env.Values[name] = text
		}
	}
	return env
}

// Environment holds the values of some environment variables. They may be secrets, so it is
// never stored or logged, and neither is anything computed from it.
type Environment struct {
	Selection Selection
	// Values has no entry for a selected variable that is not set.
	Values map[string]string
}

// Lookup is os.LookupEnv for these variables.
func (e Environment) Lookup(name string) (string, bool) {
	text, set := e.Values[name]
	return text, set
}

// Differences returns the sorted names that both environments select, but whose values differ or are set in only one.
func (e Environment) Differences(other Environment) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(e.Values)), maps.Keys(other.Values))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		here, setHere := e.Lookup(name)
		there, setThere := other.Lookup(name)
		return here == there && setHere == setThere || !e.Selection.Covers(name) || !other.Selection.Covers(name)
	})
}
