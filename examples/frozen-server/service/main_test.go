package main

import (
	"slices"
	"testing"
	"time"
)

func TestTrueP90OfEachRunIs2100ms(t *testing.T) {
	f, epoch := newFreezer(), time.Unix(1e9, 0)
	for run, offset := range map[string]time.Duration{"first": 0, "second": 4 * time.Second} {
		var delays []time.Duration
		for at := time.Duration(0); at < 9*time.Second; at += 10 * time.Millisecond {
			delays = append(delays, f.delay(run, epoch.Add(offset+at)))
		}
		slices.Sort(delays)
		if p90 := delays[len(delays)*9/10-1]; p90 != 2100*time.Millisecond {
			t.Errorf("the %s run has a p90 of %v", run, p90)
		}
	}
}
