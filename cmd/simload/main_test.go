package main

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/testing/fuzztest"
)

func TestHelpFitsEightyColumns(t *testing.T) {
	var check func(c *cobra.Command)
	check = func(c *cobra.Command) {
		var out strings.Builder
		c.SetOut(&out)
		if err := c.Help(); err != nil || !strings.Contains(out.String(), "Usage:") {
			t.Errorf("%s: %v\n%s", c.CommandPath(), err, &out)
		}
		for line := range strings.SplitSeq(out.String(), "\n") {
			// An example stays whole, to be copied.
			if termfmt.Width(line) > 80 && !strings.Contains(c.Example, line) {
				t.Errorf("%s: %q is too wide", c.CommandPath(), line)
			}
		}
		for _, member := range c.Commands() {
			check(member)
		}
	}
	check(new(app).root())
}

func TestFlagsCompleteWithOneDash(t *testing.T) {
	for typed, want := range map[string]string{
		"apply -auto":              "-auto-approve",
		"apply -d":                 "-destroy -detach",
		"plan -var a=b -va":        "-var -var-file",
		"-chdir there report -jun": "-junit",
		"halt -auto":               "",
	} {
		args := strings.Fields("__completeNoDesc " + typed)
		if !completesOneDashFlag(args) {
			t.Fatalf("%q is left to cobra", typed)
		}
		var out strings.Builder
		root := (&app{}).root()
		root.SetErr(io.Discard)
		if err := completeOneDashFlag(root, args, &out); err != nil {
			t.Fatal(err)
		}
		offered, _, _ := strings.Cut(out.String(), ":")
		if got := strings.Join(strings.Fields(offered), " "); got != want {
			t.Errorf("%q offers %q, want %q", typed, got, want)
		}
	}
	for _, typed := range []string{"apply -auto", "__complete apply --auto", "__complete plan -out=", "__complete app"} {
		if completesOneDashFlag(strings.Fields(typed)) {
			t.Errorf("%q is taken for a flag to complete", typed)
		}
	}
}

func manualPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// offered lists the commands below c that a user can run.
func offered(c *cobra.Command) (all []*cobra.Command) {
	for _, sub := range c.Commands() {
		if sub.Hidden {
			continue
		}
		if sub.Runnable() {
			all = append(all, sub)
		}
		all = append(all, offered(sub)...)
	}
	return all
}

// A command needs a row in docs/commands.md. Its flags may be on that page, or on one that the row links to.
func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	commands := manualPage(t, "commands.md")
	for _, c := range offered(new(app).root()) {
		name := strings.TrimPrefix(c.CommandPath(), "simload ")
		row := regexp.MustCompile("(?m)^\\| [^|]*`" + name + "[` ].*").FindString(commands)
		if row == "" {
			t.Errorf("docs/commands.md has no row for %s", name)
		}
		pages := commands
		for _, link := range regexp.MustCompile(`\]\(([\w-]+\.md)`).FindAllStringSubmatch(row, -1) {
			pages += manualPage(t, link[1])
		}
		c.LocalFlags().AddFlagSet(c.InheritedFlags())
		c.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && !regexp.MustCompile("[` ]--?"+f.Name+"[` =]").MatchString(pages) {
				t.Errorf("the manual says nothing of %s -%s", name, f.Name)
			}
		})
	}
}

// FuzzFlags holds that the rewriting only ever adds a dash to a flag, and leaves none for cobra to read as short flags.
func FuzzFlags(f *testing.F) {
	root := new(app).root()
	fuzztest.Run(f, 300, []string{
		"apply -auto-approve -var a=-b -var-file=-x", "-chdir -dir plan -out -plan -json", "fmt -check - -- -file",
		"plan --var -var -h",
	}, func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		got := withTwoDashes(root, args)
		if len(got) != len(args) || !slices.Equal(withTwoDashes(root, got), got) || strings.Join(args, " ") != line {
			t.Fatalf("got %q, which is not settled", got)
		}
		for i, arg := range args {
			long := len(arg) > 2 && arg[0] == '-' && arg[1] != '-'
			mayBeValue := i > 0 && strings.HasPrefix(args[i-1], "-") && !strings.Contains(args[i-1], "=") ||
				slices.Contains(args[:i], "--")
			isValue := i == 1 && got[0] == "--chdir" || i > 1 && got[i-1] == "--var" && !strings.HasPrefix(args[i-2], "-")
			if changed := got[i] != arg; changed && (!long || isValue || got[i] != "-"+arg) || !changed && long && !mayBeValue {
				t.Fatalf("%q became %q", arg, got[i])
			}
		}
	})
}
