package state

import "time"

// Halt says who halted a workspace, when and why.
type Halt struct {
	// By is user@host.
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

// Attribution is such as "by ops@build-3 at 2026-03-10 15:04:05 UTC".
func (h *Halt) Attribution() string {
	return "by " + h.By + " at " + h.At.UTC().Format("2006-01-02 15:04:05 MST")
}
