package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestStacksAreReadAsPerfPrintsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-z\[][a-z./(*) ]{0,20}[a-z\]]`)
		want := rapid.SliceOf(rapid.SliceOfN(name, 1, 5)).Draw(t, "stacks")
		var text strings.Builder
		for _, functions := range want {
			text.WriteString("\n")
			for _, function := range functions {
				suffix := rapid.SampledFrom([]string{"", ".abi0"}).Draw(t, "suffix")
				fmt.Fprintf(&text, "\t%16x %s%s\n", rapid.Uint64().Draw(t, "address"), function, suffix)
			}
			text.WriteString("\n")
		}
		got := parseStacks(text.String())
		if !slices.EqualFunc(got, want, func(a stack, b []string) bool { return slices.Equal(a, b) }) {
			t.Fatalf("got %q", got)
		}
	})
}

const workerRoot = modulePrefix + "internal/load/runner.(*loop).run"

func TestWhatIsSharedCountsEvenUnderAWorker(t *testing.T) {
	for function, want := range map[string]class{
		"runtime.mallocgc":                                     own,
		"runtime.gcAssistAlloc":                                collector,
		"runtime.stopTheWorldWithSema":                         shared,
		"internal/sync.(*Mutex).lockSlow":                      shared,
		modulePrefix + "internal/load/engine.(*Engine).Step":   own,
		modulePrefix + "internal/load/engine.(*Engine).sample": shared,
		"runtime.futex":                                        shared,
		"runtime.netpoll":                                      shared,
		modulePrefix + "internal/agent.publish":                shared,
		"github.com/nats-io/nats%2ego.(*Conn).do":              shared,
	} {
		if got := attribute(stack{"runtime.memmove", function, workerRoot, "runtime.goexit"}); got.class != want {
			t.Errorf("%s: got %+v", function, got)
		}
	}
}

func TestUnknownWorkIsSharedAndNamed(t *testing.T) {
	unknown := stack{"runtime.memmove", modulePrefix + "x.serve", modulePrefix + "x.Start.gowrap1", "runtime.goexit"}
	a := newAccount([]stack{unknown, {workerRoot}, {workerRoot}, {"runtime.gcBgMarkWorker"}})
	if got := a.largestShared(8); !slices.Equal(got, []entry{{shared, "x.serve"}}) || a.percentOf(shared) != 25 {
		t.Errorf("got %+v, with %g%%", got, a.percentOf(shared))
	}
}

func TestAmdahlsLaw(t *testing.T) {
	// Of 100 s, 4 stay and 96 are divided by 16.
	if got := amdahl(4, 16); math.Abs(got-100.0/(4+6)) > 1e-9 {
		t.Errorf("got %g", got)
	}
}
