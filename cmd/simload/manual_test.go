package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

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
