package metrics

import (
	"time"

	"github.com/fxamacker/cbor/v2"
)

// Outline is the little of a span that a chart needs. Outlines add up in any
// order. Traffic that is counted apart is not in them.
type Outline struct {
	Start       time.Duration                 `cbor:"1,keyasint"`
	Width       time.Duration                 `cbor:"2,keyasint"`
	All         ActionOutline                 `cbor:"3,keyasint"`
	Service     Sketch                        `cbor:"4,keyasint"`
	Lag         Sketch                        `cbor:"5,keyasint"`
	Actions     map[string]*ActionOutline     `cbor:"6,keyasint,omitempty"`
	Populations map[string]*PopulationOutline `cbor:"7,keyasint,omitempty"`
	Outcomes    map[string]*float64           `cbor:"8,keyasint,omitempty"`
}

// ActionOutline is a set of attempts.
type ActionOutline struct {
	Count   int64  `cbor:"1,keyasint,omitempty"`
	OK      int64  `cbor:"2,keyasint,omitempty"`
	Failed  int64  `cbor:"3,keyasint,omitempty"`
	Latency Sketch `cbor:"4,keyasint"`
}

// PopulationOutline has Desired and Active in client-seconds, and the rest in sessions.
type PopulationOutline struct {
	Desired int64 `cbor:"1,keyasint,omitempty"`
	Active  int64 `cbor:"2,keyasint,omitempty"`
	Started int64 `cbor:"3,keyasint,omitempty"`
	Dropped int64 `cbor:"4,keyasint,omitempty"`
}

// Outlines are those of the samples from First to Last: of a span, and of its late parts.
type Outlines struct {
	First uint64     `cbor:"1,keyasint"`
	Last  uint64     `cbor:"2,keyasint"`
	Parts []*Outline `cbor:"3,keyasint"`
}

// Outlines returns those of the span and its late parts.
func (s *Span) Outlines() *Outlines {
	all := &Outlines{First: s.First, Last: s.Last}
	for _, late := range s.Late {
		all.Parts = append(all.Parts, late.Outline())
	}
	all.Parts = append(all.Parts, s.Outline())
	return all
}

// Outline returns that of the span, without its late parts.
func (s *Span) Outline() *Outline {
	o := &Outline{Start: s.Start, Width: s.Width}
	for key, series := range s.Tally.series {
		if key.Apart == "" {
			o.All.add(series, fineSketch)
			o.Service.add(&series.Service, fineSketch)
			o.Lag.add(&series.Lag, fineSketch)
			entry(&o.Actions, key.Action).add(series, coarseSketch)
		}
	}
	for name, level := range s.ClientSeconds {
		*entry(&o.Populations, name) = PopulationOutline{Desired: int64(level.Desired), Active: int64(level.Active)}
	}
	for name, sessions := range s.Tally.sessions {
		p := entry(&o.Populations, name)
		p.Started, p.Dropped = sessions.Started, sessions.Dropped
	}
	for name, total := range s.Tally.outcomes {
		*entry(&o.Outcomes, name) = *total
	}
	return o
}

func (a *ActionOutline) add(s *Series, dropped int) {
	a.Count, a.OK, a.Failed = a.Count+s.Count(), a.OK+s.OK, a.Failed+s.Failed
	a.Latency.add(&s.Latency, dropped)
}

func (a *ActionOutline) merge(other *ActionOutline) {
	a.Count, a.OK, a.Failed = a.Count+other.Count, a.OK+other.OK, a.Failed+other.Failed
	a.Latency.merge(&other.Latency)
}

// Merge adds what other holds, and leaves Start and Width alone.
func (o *Outline) Merge(other *Outline) {
	o.All.merge(&other.All)
	o.Service.merge(&other.Service)
	o.Lag.merge(&other.Lag)
	for name, a := range other.Actions {
		entry(&o.Actions, name).merge(a)
	}
	for name, p := range other.Populations {
		sum := entry(&o.Populations, name)
		*sum = PopulationOutline{sum.Desired + p.Desired, sum.Active + p.Active, sum.Started + p.Started, sum.Dropped + p.Dropped}
	}
	for name, total := range other.Outcomes {
		*entry(&o.Outcomes, name) += *total
	}
}

// storedOutlines has none of the methods, which the codec would call again.
type storedOutlines Outlines

// MarshalBinary returns the stored form.
func (o *Outlines) MarshalBinary() ([]byte, error) { return cbor.Marshal((*storedOutlines)(o)) }

// UnmarshalBinary reads the stored form.
func (o *Outlines) UnmarshalBinary(data []byte) error {
	return cbor.Unmarshal(data, (*storedOutlines)(o))
}
