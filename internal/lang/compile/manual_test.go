package compile

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// hclspec holds the other blocks to the manual. It leaves an action's arguments to this package.
func TestTheManualIndexesWhatEveryActionTakes(t *testing.T) {
	index, err := os.ReadFile("../../../docs/blocks.md")
	if err != nil {
		t.Fatal(err)
	}
	row := string(regexp.MustCompile("(?m)^\\| \\[`action`\\].*").Find(index))
	for _, name := range actionArguments {
		if !strings.Contains(row, "`"+name+"`") {
			t.Errorf("docs/blocks.md does not give action the argument %s", name)
		}
	}
}
