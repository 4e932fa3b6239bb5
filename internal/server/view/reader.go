package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/graph"
	"github.com/simload/simload/internal/state"
)

const (
	maxCachedRuns = 3
	// cacheTTL is how long an unused run stays cached. After that its per-second samples may have been compacted.
	cacheTTL = 5 * time.Minute
	// A live run's summary is reused for summaryReuseFactor times as long as it took to compute, up to maxSummaryAge.
	summaryReuseFactor = 100
	maxSummaryAge      = 5 * time.Second
)

// Read returns a run, or a window of it, uncached. Every command gets its figures from here, so that all outputs agree.
func Read(ctx context.Context, s *store.Store, run *state.Run, w state.Window) (Run, error) {
	if w != (state.Window{}) {
		return readWindow(ctx, s, run, w)
	}
	return new(Reader).Run(ctx, s, run)
}

// Reader serves repeated requests for views. It caches the last few runs, so that a request reads only
// the samples since the previous one. It is safe for concurrent use, and does no work between calls. The zero
// Reader is ready to use.
type Reader struct {
	mu    sync.Mutex
	cache []*cachedRun // least recently used first
}

// Run returns the current view of a run. It does not modify run, and the caller must not modify the view.
func (r *Reader) Run(ctx context.Context, s *store.Store, run *state.Run) (Run, error) {
	c := r.lookup(run.ID)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.catchUp(ctx, s, run); err != nil {
		return Run{}, err
	}
	c.refreshSummary(run)
	return c.timeline.runView(run, c.config, c.summary, timelineEnd(run, c.totals)), nil
}

// lookup returns a run's cache entry, which it adds if there is none, and evicts old entries.
func (r *Reader) lookup(id string) *cachedRun {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cache = slices.DeleteFunc(r.cache, func(c *cachedRun) bool { return time.Since(c.lastUsed) > cacheTTL })
	entry := &cachedRun{id: id}
	if i := slices.IndexFunc(r.cache, func(c *cachedRun) bool { return c.id == id }); i >= 0 {
		entry = r.cache[i]
		r.cache = slices.Delete(r.cache, i, i+1)
	}
	entry.lastUsed = time.Now()
	r.cache = append(r.cache, entry)
	r.cache = slices.Delete(r.cache, 0, max(len(r.cache)-maxCachedRuns, 0))
	return entry
}

type cachedRun struct {
	id       string
	lastUsed time.Time // guarded by Reader.mu

	mu           sync.Mutex // guards the fields below
	config       *runConfig
	totals       *metrics.Totals
	timeline     *timelineBuilder
	lastSequence uint64 // of the last sample added to timeline

	summary       *summary
	summaryKey    summaryKey
	summaryExpiry time.Time
}

// summaryKey has the parts of a run's record that a view must show as soon as they change.
type summaryKey struct {
	phase                    state.Phase
	config                   string
	revision, breaches, gaps int
	stopping                 bool
}

// catchUp reads whatever is not cached yet: the configuration, the history, and the newest samples.
func (c *cachedRun) catchUp(ctx context.Context, s *store.Store, run *state.Run) error {
	if c.config == nil || c.config.digest != run.Config { // new thresholds may need totals over other windows
		config, totals, err := readConfigAndTotals(ctx, s, run)
		if err != nil {
			return err
		}
		c.config, c.totals = config, totals
	}
	if c.timeline == nil {
		timeline := new(timelineBuilder)
		last, err := s.ChartPoints(ctx, run.ID, c.totals.Elapsed <= maxFineDuration, timeline.add)
		if err != nil {
			return err
		}
		c.timeline, c.lastSequence = timeline, last
	}
	return s.SamplesSince(ctx, run.ID, min(c.lastSequence, c.totals.CompleteThrough()), func(n store.SequencedSample) {
		c.totals.Add(n.Sequence, n.Sample)
		if n.Sequence > c.lastSequence {
			c.timeline.add(metrics.SpanOf(n.Sequence, n.Sample).ChartPoint())
			c.lastSequence = n.Sequence
		}
	})
}

func (c *cachedRun) refreshSummary(run *state.Run) {
	key := summaryKey{run.Phase, run.Config, run.Revision, len(run.Breaches), len(run.Gaps), run.Stop != nil}
	if now := time.Now(); c.summary == nil || c.summaryKey != key || !run.Phase.Ended() && now.After(c.summaryExpiry) {
		c.summary = newSummary(c.config.withVerdicts(run, c.totals), &c.totals.Metrics)
		c.summaryKey = key
		c.summaryExpiry = now.Add(min(time.Since(now)*summaryReuseFactor, maxSummaryAge))
	}
}

// readWindow adds up the spans (seconds, minutes or hours) of a run's history that overlap a window. Old spans are
// wide, and the oldest may have been deleted, so the view can cover a different window than requested.
func readWindow(ctx context.Context, s *store.Store, run *state.Run, w state.Window) (Run, error) {
	config, totals, err := readConfigAndTotals(ctx, s, run)
	if err != nil {
		return Run{}, err
	}
	judged := config.withVerdicts(run, totals)
	until := cmp.Or(w.Until, judged.Elapsed)
	requested := state.Window{After: w.After, Until: min(until, judged.Elapsed)}
	if requested.After >= requested.Until {
		return Run{}, fmt.Errorf("run %s has nothing after %s and before %s; it lasted %s",
			run.ID, w.After, until.Round(time.Millisecond), judged.Elapsed.Round(time.Millisecond))
	}
	var sum metrics.Set
	var timeline timelineBuilder
	covered, isOldest, found := requested, true, false
	err = s.History(ctx, run.ID, func(span *metrics.Span) {
		if isOldest && span.First > totals.First && span.Start > 0 { // the start of the history was deleted
			covered.After = max(covered.After, span.Start)
		}
		isOldest = false
		if span.Overlaps(w) {
			covered.After = min(covered.After, span.Start)
			covered.Until = max(covered.Until, min(span.Start+span.Width, span.Elapsed))
			sum.Merge(span.Metrics)
			timeline.add(span.ChartPoint())
			found = true
		}
	})
	if err != nil {
		return Run{}, err
	} else if !found {
		return Run{}, fmt.Errorf("no figures of run %s are kept for that window; choose a wider one, or none", run.ID)
	}
	if covered.Until < judged.Elapsed {
		judged.QueueAccounts = nil // they are as of the run's end
	}
	judged.Elapsed = covered.Until - covered.After
	return timeline.windowView(run, config, newSummary(judged, &sum), covered, covered == requested), nil
}

// runConfig is what a view needs of a run's configuration. The sources are not kept, since they contain secrets.
type runConfig struct {
	digest     string
	thresholds []*program.Threshold
	// workload and behaviors are nil if they could not be read.
	workload  *program.Simulation
	behaviors []graph.Behavior
}

// readConfigAndTotals reads a run's configuration and metrics, with no provider and no key. If the run has ended and
// its sources are lost or unreadable, it still succeeds, and the view has no curves or graphs.
func readConfigAndTotals(ctx context.Context, s *store.Store, run *state.Run) (*runConfig, *metrics.Totals, error) {
	c := &runConfig{digest: run.Config}
	sources, err := s.Sources(ctx, run.Config)
	switch {
	case err == nil:
		err = c.readSources(sources, run)
	case keyring.IsKeyError(err):
		err = c.readOverview(ctx, s, run)
	case errors.Is(err, store.ErrSourcesLost) && run.Phase.Ended():
		err = nil
	default:
		err = fmt.Errorf("reading the configuration of run %s: %w", run.ID, err)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, t := range c.thresholds {
		if run.SearchStep != nil {
			t.Window = run.SearchStep.Judged
		}
	}
	totals, err := c.readTotals(ctx, s, run)
	return c, totals, err
}

func (c *runConfig) readSources(sources *store.Sources, run *state.Run) error {
	cfg, diags := sources.Load()
	if !diags.HasErrors() {
		c.thresholds, diags = compile.Thresholds(cfg, run.Simulation)
	}
	if diags.HasErrors() && run.Phase.Ended() {
		return nil
	} else if diags.HasErrors() {
		// A diagnostic may quote a value, and not everyone who sees the page may see the values.
		return fmt.Errorf("this simload cannot read the configuration of run %s; use the version that applied it", run.ID)
	}
	if workload, diags := compile.Workload(cfg, run.Simulation); !diags.HasErrors() {
		c.workload = workload
	}
	g, err := graph.New(cfg, nil)
	if err != nil {
		return err
	}
	c.behaviors = g.Behaviors()
	return nil
}

func (c *runConfig) readOverview(ctx context.Context, s *store.Store, run *state.Run) error {
	o, err := s.Overview(ctx, run.Config)
	if err != nil {
		return fmt.Errorf("reading the configuration of run %s: %w", run.ID, err)
	}
	c.behaviors = o.Behaviors
	if sim, has := o.Simulations[run.Simulation]; has {
		c.thresholds, c.workload = sim.CompileThresholds(), sim.Workload()
	}
	return nil
}

func (c *runConfig) readTotals(ctx context.Context, s *store.Store, run *state.Run) (*metrics.Totals, error) {
	if !run.Phase.Ended() {
		return s.Totals(ctx, run.ID, verdict.Windows(c.thresholds)...)
	}
	totals, err := s.Totals(ctx, run.ID)
	if err != nil {
		return nil, err
	}
	if sum := totals.Metrics.Total(); sum.Count() < run.Live.Count {
		return nil, fmt.Errorf("the figures of run %s are damaged: they hold %d of its %d attempts; run `simload repair`",
			run.ID, sum.Count(), run.Live.Count)
	}
	return totals, nil
}

// withVerdicts returns a copy of a run's record. If the run has not ended, the copy has the verdicts so far.
func (c *runConfig) withVerdicts(run *state.Run, totals *metrics.Totals) *state.Run {
	judged := *run
	if !run.Phase.Ended() {
		verdict.Judge(&judged, c.thresholds, totals)
	}
	return &judged
}
