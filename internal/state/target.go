package state

import "time"

// TargetStatus is how a population with a target is doing.
type TargetStatus struct {
	Outcome string `json:"outcome"`
	// Wanted is the rate asked for now. PerMinute is the one last measured, and
	// is nil until there is one.
	Wanted    float64  `json:"wanted_per_minute"`
	PerMinute *float64 `json:"per_minute"`
	// Reached tells that the target has been met since the last apply.
	Reached bool `json:"reached"`
	// OutOfReach says why the target cannot be met at present, if it cannot.
	OutOfReach string `json:"out_of_reach,omitempty"`
	// Missed is all the time for which it was out of reach, and Cause the latest reason.
	Missed time.Duration `json:"missed_ns,omitempty"`
	Cause  string        `json:"cause,omitempty"`

	Attainment Attainment `json:"attainment,omitzero"`
}

// Attainment is how well a target has been met: since it first was, or else at the latest number of clients.
type Attainment struct {
	Met bool `json:"met,omitempty"`
	// Fallen is set if the target's curve fell far below its peak before it was met. The amounts then include the peak.
	Fallen bool `json:"fallen,omitempty"`
	// TooHigh is the time for which the target was out of reach and the rate below it.
	TooHigh time.Duration `json:"too_high_ns,omitempty"`
	// Wanted and Counted are amounts of the outcome. Slack is the difference that
	// steering may leave, and Variance that of Counted.
	Wanted   float64 `json:"wanted"`
	Counted  float64 `json:"counted"`
	Slack    float64 `json:"slack"`
	Variance float64 `json:"variance"`
	// Lead is what reading a curve ahead adds to Counted if the outcome comes at once. It is negative on a fall.
	Lead float64 `json:"lead,omitempty"`
}

// Restart sets the amounts back to zero.
func (a *Attainment) Restart() { *a = Attainment{Met: a.Met, TooHigh: a.TooHigh} }
