package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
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
