package report

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/simload/simload/internal/state"
)

// shownBreaches is how many the text lists: the first, and the latest.
const shownBreaches = 10

// Breach is a stretch of the run in which a guardrail did not hold.
type Breach struct {
	Guardrail string             `json:"guardrail"`
	OnBreach  state.BreachAction `json:"on_breach"`
	AtS       float64            `json:"at_s"`
	// UntilS is nil if the guardrail was not true again.
	UntilS    *float64 `json:"until_s"`
	Condition string   `json:"condition"`
	// Figures are what the condition read, by path. A probe's result is text.
	Figures map[string]json.RawMessage `json:"figures"`
	Overdue int64                      `json:"overdue"`
	Error   string                     `json:"error,omitempty"`

	grounds []string
}

// NewBreach presents one breach.
func NewBreach(b state.Breach) Breach {
	shown := Breach{
		Guardrail: b.Guardrail, OnBreach: b.OnBreach, AtS: Seconds(b.At), Condition: b.Condition,
		Figures: map[string]json.RawMessage{}, Overdue: b.Overdue, Error: b.Error,
		grounds: grounds(state.ThresholdResult{Condition: b.Condition, Figures: b.Figures, Error: b.Error}),
	}
	if b.Until > 0 {
		shown.UntilS = new(Seconds(b.Until))
	}
	for _, f := range b.Figures {
		text := json.RawMessage(f.Value)
		if f.Path == "result" || !json.Valid(text) {
			text, _ = json.Marshal(f.Value) // a string cannot fail
		}
		shown.Figures[f.Path] = text
	}
	if b.Overdue > 0 {
		shown.grounds = append(shown.grounds, counted(b.Overdue, "action", "actions")+" out for longer than the window counted as failed")
	}
	return shown
}

var responses = map[state.BreachAction]string{
	state.OnBreachHalt:   "halted the workspace",
	state.OnBreachDrain:  "drained the run",
	state.OnBreachHold:   "froze the curves",
	state.OnBreachNotify: "left the load as it was",
}

func (b Breach) event() string {
	return "broke at " + span(b.AtS) + " and " + responses[b.OnBreach]
}

// Sentence says on one line what broke, when and why.
func (b Breach) Sentence() string {
	sentence := "guardrail " + b.Guardrail + " " + b.event()
	if len(b.grounds) > 0 {
		sentence += ": " + strings.Join(b.grounds, "; ")
	}
	return sentence
}

func (p *page) breaches(breaches []Breach) {
	if len(breaches) == 0 {
		return
	}
	hidden := max(len(breaches)-shownBreaches, 0)
	for _, b := range slices.Concat(breaches[:1], breaches[1+hidden:]) {
		event := b.Guardrail + " " + b.event()
		if b.UntilS != nil {
			event += "; the breach ended at " + span(*b.UntilS)
		}
		p.hang("  "+p.Bad("✗")+" ", event, plain)
		p.hang("    ", oneLine(b.Condition), plain)
		for _, line := range b.grounds {
			p.hang("    ", line, p.Bad)
		}
	}
	if hidden > 0 {
		p.hang("  ", "and "+counted(int64(hidden), "other breach", "other breaches")+", in `simload report -json`", p.Faint)
	}
}
