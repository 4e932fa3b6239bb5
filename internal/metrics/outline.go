package metrics

import (
	"time"

	"github.com/fxamacker/cbor/v2"
)

// ChartPoint is the little of a span that a chart needs. Outlines add up in any
// order. Traffic that is counted apart is not in them.
type ChartPoint struct {
	Start       time.Duration               `cbor:"1,keyasint"`
	Width       time.Duration               `cbor:"2,keyasint"`
	All         ActionPoint                 `cbor:"3,keyasint"`
	Service     Sketch                      `cbor:"4,keyasint"`
	Lag         Sketch                      `cbor:"5,keyasint"`
	Actions     map[string]*ActionPoint     `cbor:"6,keyasint,omitempty"`
	Populations map[string]*PopulationPoint `cbor:"7,keyasint,omitempty"`
	Outcomes    map[string]*float64         `cbor:"8,keyasint,omitempty"`
}

// ActionPoint is a set of attempts.
type ActionPoint struct {
	Count   int64  `cbor:"1,keyasint,omitempty"`
	OK      int64  `cbor:"2,keyasint,omitempty"`
	Failed  int64  `cbor:"3,keyasint,omitempty"`
	Latency Sketch `cbor:"4,keyasint"`
}

// PopulationPoint has Desired and Active in client-seconds, and the rest in sessions.
type PopulationPoint struct {
	Desired int64 `cbor:"1,keyasint,omitempty"`
	Active  int64 `cbor:"2,keyasint,omitempty"`
	Started int64 `cbor:"3,keyasint,omitempty"`
	Dropped int64 `cbor:"4,keyasint,omitempty"`
}

// ChartPoints are those of the samples from First to Last: of a span, and of its late parts.
type ChartPoints struct {
	First  uint64        `cbor:"1,keyasint"`
	Last   uint64        `cbor:"2,keyasint"`
	Points []*ChartPoint `cbor:"3,keyasint"`
}

// ChartPoints returns those of the span and its late parts.
func (s *Span) ChartPoints() *ChartPoints {
	all := &ChartPoints{First: s.First, Last: s.Last}
	for _, late := range s.Late {
		all.Points = append(all.Points, late.ChartPoint())
	}
	all.Points = append(all.Points, s.ChartPoint())
	return all
}

// ChartPoint returns that of the span, without its late parts.
func (s *Span) ChartPoint() *ChartPoint {
	o := &ChartPoint{Start: s.Start, Width: s.Width}
	for key, series := range s.Metrics.series {
		if key.Apart == "" {
			o.All.add(series, fineSketch)
			o.Service.add(&series.Service, fineSketch)
			o.Lag.add(&series.Lag, fineSketch)
			entry(&o.Actions, key.Action).add(series, coarseSketch)
		}
	}
	for name, level := range s.ClientSeconds {
		*entry(&o.Populations, name) = PopulationPoint{Desired: int64(level.Desired), Active: int64(level.Active)}
	}
	for name, sessions := range s.Metrics.sessions {
		p := entry(&o.Populations, name)
		p.Started, p.Dropped = sessions.Started, sessions.Dropped
	}
	for name, total := range s.Metrics.outcomes {
		*entry(&o.Outcomes, name) = *total
	}
	return o
}

func (a *ActionPoint) add(s *Series, dropped int) {
	a.Count, a.OK, a.Failed = a.Count+s.Count(), a.OK+s.OK, a.Failed+s.Failed
	a.Latency.add(&s.Latency, dropped)
}

func (a *ActionPoint) merge(other *ActionPoint) {
	a.Count, a.OK, a.Failed = a.Count+other.Count, a.OK+other.OK, a.Failed+other.Failed
	a.Latency.merge(&other.Latency)
}

// Merge adds what other holds, and leaves Start and Width alone.
func (o *ChartPoint) Merge(other *ChartPoint) {
	o.All.merge(&other.All)
	o.Service.merge(&other.Service)
	o.Lag.merge(&other.Lag)
	for name, a := range other.Actions {
		entry(&o.Actions, name).merge(a)
	}
	for name, p := range other.Populations {
		sum := entry(&o.Populations, name)
		*sum = PopulationPoint{sum.Desired + p.Desired, sum.Active + p.Active, sum.Started + p.Started, sum.Dropped + p.Dropped}
	}
	for name, total := range other.Outcomes {
		*entry(&o.Outcomes, name) += *total
	}
}

// storedOutlines has none of the methods, which the codec would call again.
type storedOutlines ChartPoints

// MarshalBinary returns the stored form.
func (o *ChartPoints) MarshalBinary() ([]byte, error) { return cbor.Marshal((*storedOutlines)(o)) }

// UnmarshalBinary reads the stored form.
func (o *ChartPoints) UnmarshalBinary(data []byte) error {
	return cbor.Unmarshal(data, (*storedOutlines)(o))
}
