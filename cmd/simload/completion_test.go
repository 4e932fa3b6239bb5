package main

import (
	"io"
	"strings"
	"testing"
)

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
