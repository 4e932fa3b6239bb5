package metrics

import (
	"bytes"
	"encoding/json"

	"github.com/simload/simload/internal/state"
)

// Sample is what one agent counted in a run since its sample before.
type Sample struct {
	state.Progress
	Metrics *Set
}

// MarshalBinary returns a line of JSON and then the stored tally, which would
// take longer to read as JSON than to add up.
func (s *Sample) MarshalBinary() ([]byte, error) {
	line, err := json.Marshal(s.Progress)
	if err != nil {
		return nil, err
	}
	tally, err := s.Metrics.MarshalBinary()
	return append(append(line, '\n'), tally...), err
}

// UnmarshalBinary replaces s by a stored sample.
func (s *Sample) UnmarshalBinary(data []byte) error {
	line, tally, _ := bytes.Cut(data, []byte{'\n'})
	*s = Sample{Metrics: new(Set)}
	if err := json.Unmarshal(line, &s.Progress); err != nil {
		return err
	}
	return s.Metrics.UnmarshalBinary(tally)
}
