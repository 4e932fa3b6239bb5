// Package samples lists the single attempts that a run has kept. Its JSON types are a public format.
package samples

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/state"
)

// Sample is one attempt. A field that does not apply, or that the provider did not give, is null.
type Sample struct {
	Action string `json:"action"`
	// At is when the attempt was sent.
	At        time.Time `json:"at"`
	LatencyMs *float64  `json:"latency_ms"`
	ServiceMs *float64  `json:"service_ms"`
	OK        bool      `json:"ok"`
	// Error is the kind of error, or "interrupted".
	Error   *string `json:"error"`
	Message *string `json:"message"`

	Population string  `json:"population"`
	Route      *string `json:"route"`
	Client     int64   `json:"client"`
	Session    int64   `json:"session"`
	// Apart is set for an attempt that is in no total.
	Apart bool `json:"apart"`

	Method    *string `json:"method"`
	URL       *string `json:"url"`
	Status    *int    `json:"status"`
	RequestID *string `json:"request_id"`
	TraceID   *string `json:"trace_id"`
	// TraceSampled is set if the trace was recorded. Only then is there a Link to it.
	TraceSampled bool    `json:"trace_sampled"`
	Link         *string `json:"link"`
	// Reply is given only for a failure.
	Reply *string `json:"reply,omitempty"`
	// Sealed is set if the URL and the reply are left out, since no key opens them.
	Sealed bool `json:"sealed,omitempty"`

	failed bool
}

// Filter chooses samples. The zero Filter chooses all, in the order of time.
type Filter struct {
	Action string
	Failed bool
	// Slowest, unless 0, is how many to list, the slowest first.
	Slowest int
	// Charted leaves out the attempts that are in no total, and so on no chart.
	Charted bool
	// Window is a period of the run in which the attempts ended. The zero Window is the whole run.
	Window state.Window
}

// Listing is the samples that a filter has chosen.
type Listing struct {
	Run        string `json:"run,omitempty"`
	Simulation string `json:"simulation,omitempty"`
	Pool       string `json:"pool,omitempty"`
	// AfterS and UntilS are the filter's window, widened to whole stretches.
	AfterS  float64  `json:"after_s,omitempty"`
	UntilS  float64  `json:"until_s,omitempty"`
	Samples []Sample `json:"samples"`
}

// OfRun lists the samples of a run, and those of its pools' checks, which no window includes.
func OfRun(run *state.Run, log *exemplar.Log, checks []exemplar.Exemplar, f Filter) Listing {
	all := slices.Concat(log.Exemplars, checks)
	if w := &f.Window; *w != (state.Window{}) {
		w.After, w.Until = w.After.Truncate(log.Width), (w.Until + log.Width - 1).Truncate(log.Width)
		all = slices.DeleteFunc(slices.Clone(log.Exemplars), func(x exemplar.Exemplar) bool {
			return x.Ended < w.After || w.Until > 0 && x.Ended >= w.Until
		})
	}
	return Listing{
		Run: run.ID, Simulation: run.Simulation, AfterS: f.Window.After.Seconds(), UntilS: f.Window.Until.Seconds(),
		Samples: list(all, f, run.Declared.TraceLink),
	}
}

// OfPool lists the samples of a pool's checks and fixes.
func OfPool(name string, log *exemplar.Log, f Filter) Listing {
	return Listing{Pool: name, Samples: list(log.Exemplars, f, "")}
}

func list(all []exemplar.Exemplar, f Filter, link string) []Sample {
	samples := []Sample{}
	for i := range all {
		x := &all[i]
		if (f.Action == "" || f.Action == x.Action) && (!f.Failed || x.Error != "") && (!f.Charted || !x.Apart) {
			samples = append(samples, newSample(x, link))
		}
	}
	slices.SortStableFunc(samples, func(a, b Sample) int { return a.At.Compare(b.At) })
	if f.Slowest > 0 {
		return slowest(samples, f.Slowest)
	}
	return samples
}

// slowest returns the n slowest samples. One without a latency comes last.
func slowest(samples []Sample, n int) []Sample {
	samples = slices.Clone(samples)
	slices.SortStableFunc(samples, func(a, b Sample) int { return cmp.Compare(orZero(b.LatencyMs), orZero(a.LatencyMs)) })
	return samples[:min(n, len(samples))]
}

func newSample(x *exemplar.Exemplar, link string) Sample {
	s := Sample{
		Action: x.Action, At: time.Unix(0, x.SentAt).UTC().Truncate(time.Microsecond),
		LatencyMs: orNull(millis(x.Latency)), ServiceMs: orNull(millis(x.Service)),
		OK: x.Error == "" && !x.Interrupted, Error: orNull(x.Error), Message: orNull(x.Message), failed: x.Error != "",
		Population: x.Population, Route: orNull(x.Route), Client: x.Client, Session: x.Session, Apart: x.Apart,
		Method: orNull(x.Method), URL: orNull(x.URL), Status: x.Status, RequestID: orNull(x.RequestID),
		TraceSampled: x.Sampled, Sealed: len(x.Sealed) > 0,
	}
	if x.Interrupted {
		s.Error = new("interrupted")
	}
	if x.Query != "" {
		s.URL = new(x.URL + "?" + x.Query)
	}
	if s.failed && !s.Sealed {
		s.Reply = &x.Reply
	}
	if x.TraceID != [16]byte{} {
		s.TraceID = new(hex.EncodeToString(x.TraceID[:]))
	}
	if x.Sampled && link != "" {
		s.Link = new(strings.ReplaceAll(link, state.TraceIDPlaceholder, *s.TraceID))
	}
	return s
}

// millis rounds up to a microsecond, so that only no time at all gives 0.
func millis(d time.Duration) float64 { return float64((d+time.Microsecond-1)/time.Microsecond) / 1000 }

// orNull returns nil for the zero value.
func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

func orZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
