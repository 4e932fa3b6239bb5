package view

import (
	"time"

	"github.com/simload/simload/internal/state"
)

// Workspace is all that a page shows beside a run.
type Workspace struct {
	Halted bool `json:"halted"`
	// Halt is set while one that somebody asked for is in force.
	Halt *state.Halt `json:"halt"`
	// Simulations holds the latest run of each, by name.
	Simulations []Entry    `json:"simulations"`
	Schedules   []Schedule `json:"schedules"`
	Pools       []Pool     `json:"pools"`
	Agents      []Agent    `json:"agents"`
	// Runs are the latest 200, newest first, those still going included.
	Runs []Entry `json:"runs"`
}

// Entry is a run in a list.
type Entry struct {
	Run        string       `json:"run"`
	Simulation string       `json:"simulation"`
	Phase      state.Phase  `json:"phase"`
	Result     state.Result `json:"result"`
	Reason     string       `json:"reason"`
	CreatedAt  time.Time    `json:"created_at"`
	DurationS  float64      `json:"duration_s"`
	Count      int64        `json:"count"`
	Failed     int64        `json:"failed"`
	// Clients is over all populations.
	Clients state.Level `json:"clients"`
}

// Schedule is a simulation that is armed.
type Schedule struct {
	Simulation string    `json:"simulation"`
	Cron       string    `json:"cron"`
	Timezone   string    `json:"timezone"`
	Next       time.Time `json:"next"`
	Skipped    int       `json:"skipped"`
	LastSkip   string    `json:"last_skip"`
}

// Pool is a pool's items by state. It says nothing of what they hold.
type Pool struct {
	Name    string           `json:"name"`
	Counts  state.ItemCounts `json:"counts"`
	Closed  bool             `json:"closed"`
	Problem string           `json:"problem"`
}

// Agent is one that is alive.
type Agent struct {
	ID          string `json:"id"`
	Host        string `json:"host"`
	Coordinates bool   `json:"coordinates"`
	Clients     int    `json:"clients"`
	Cores       int    `json:"cores"`
	// CPU, of its cores, and Share, of the load, are from 0 to 1.
	CPU       float64  `json:"cpu"`
	Share     float64  `json:"share"`
	LagMillis *float64 `json:"lag_ms"`
	// Idle says why it takes no load, of all runs or of some.
	Idle string `json:"idle"`
}
