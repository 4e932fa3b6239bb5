package view

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// part is the sum of the spans that a window touches.
type part struct {
	// asked is cut off at the run's end. covered is wider where a span crosses its bounds.
	asked, covered state.Window
	spans          int
	tally          metrics.Set
	builder        Builder
}

func (p *part) add(span *metrics.Span) {
	p.covered.After = min(p.covered.After, span.Start)
	p.covered.Until = max(p.covered.Until, min(span.Start+span.Width, span.Elapsed))
	p.tally.Merge(span.Metrics)
	p.builder.Add(span.ChartPoint())
	p.spans++
}

func readPart(ctx context.Context, s *store.Store, run *state.Run, window state.Window) (Run, error) {
	a, err := readApplied(ctx, s, run)
	if err != nil {
		return Run{}, err
	}
	totals, err := a.totals(ctx, s, run)
	if err != nil {
		return Run{}, err
	}
	judged := a.judged(run, totals)
	p, err := sum(ctx, s, judged, window, totals.First)
	if err != nil {
		return Run{}, err
	}
	judged.Elapsed = p.covered.Until - p.covered.After
	return p.builder.Part(run, a.Applied, NewFigures(judged, &p.tally), p.covered, p.covered == p.asked), nil
}

// sum takes the number of the run's first sample, to tell whether the history still begins there.
func sum(ctx context.Context, s *store.Store, run *state.Run, window state.Window, first uint64) (*part, error) {
	p := &part{asked: state.Window{After: window.After, Until: min(cmp.Or(window.Until, run.Elapsed), run.Elapsed)}}
	if p.covered = p.asked; p.asked.After >= p.asked.Until {
		return nil, fmt.Errorf("run %s has nothing after %s and before %s; it lasted %s",
			run.ID, window.After, cmp.Or(window.Until, run.Elapsed).Round(time.Millisecond), run.Elapsed.Round(time.Millisecond))
	}
	oldest := true
	err := s.History(ctx, run.ID, func(span *metrics.Span) {
		if oldest && span.First > first && span.Start > 0 {
			p.covered.After = max(p.covered.After, span.Start)
		}
		if oldest = false; span.Overlaps(window) {
			p.add(span)
		}
	})
	if err == nil && p.spans == 0 {
		err = fmt.Errorf("no figures of run %s are kept for that window; choose a wider one, or none", run.ID)
	}
	return p, err
}
