package hclspec

import (
	"slices"
	"testing"
)

// GrammarArguments returns the path of every argument in the grammar, such as "action.retry.backoff", for the tests
// in package hclspec_test. A block that also takes arbitrary arguments has one more, named "*".
func GrammarArguments() (paths []string) {
	shapes := map[string]*shape{}
	addShapes(shapes, "", topLevel)
	addShapes(shapes, "", testFile)
	for path, s := range shapes {
		for _, name := range slices.Concat(s.required, s.optional) {
			paths = append(paths, path+"."+name)
		}
		if s.allowsOthers {
			paths = append(paths, path+".*")
		}
	}
	return sorted(paths)
}

func TestTheManualIndexesWhatEveryActionTakes(t *testing.T) {
	listed := readIndex(t)["action"]
	for _, name := range ActionArguments {
		if !slices.Contains(slices.Concat(listed.required, listed.optional), name) {
			t.Errorf("docs/blocks.md does not give action the argument %s", name)
		}
	}
}
