package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
)

// FuzzFlags holds that the rewriting only ever adds a dash to a flag, and leaves none for cobra to read as short flags.
func FuzzFlags(f *testing.F) {
	root := new(app).root()
	fuzztest.Run(f, 300, []string{
		"apply -auto-approve -var a=-b -var-file=-x", "-chdir -dir plan -out -plan -json", "fmt -check - -- -file", "plan --var -var -h",
	}, func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		got := withTwoDashes(root, args)
		if len(got) != len(args) || !slices.Equal(withTwoDashes(root, got), got) || strings.Join(args, " ") != line {
			t.Fatalf("got %q, which is not settled", got)
		}
		for i, arg := range args {
			long := len(arg) > 2 && arg[0] == '-' && arg[1] != '-'
			mayBeValue := i > 0 && strings.HasPrefix(args[i-1], "-") && !strings.Contains(args[i-1], "=") || slices.Contains(args[:i], "--")
			isValue := i == 1 && got[0] == "--chdir" || i > 1 && got[i-1] == "--var" && !strings.HasPrefix(args[i-2], "-")
			if changed := got[i] != arg; changed && (!long || isValue || got[i] != "-"+arg) || !changed && long && !mayBeValue {
				t.Fatalf("%q became %q", arg, got[i])
			}
		}
	})
}
