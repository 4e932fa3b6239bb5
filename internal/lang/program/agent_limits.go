package program

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// defaultTakeTimeout is how long an action waits for an item if its timeout is not a constant.
const defaultTakeTimeout = 30 * time.Second

// TakeTimeout returns how long the action waits for the pool items that it takes.
func (a *Action) TakeTimeout() time.Duration {
	if a.Timeout != nil {
		timeout, constant := a.Timeout.Constant()
		if d, err := timeout.AsDuration(); constant && err == nil {
			return d
		}
	}
	return defaultTakeTimeout
}

// MaxClientsOf returns the part of the simulation's max_clients that goes with some shards, or math.MaxInt.
func (s *Simulation) MaxClientsOf(share *traffic.Share) (clients int) {
	if s.Limits.MaxClients == 0 {
		return math.MaxInt
	}
	// Each closed population numbers its clients from 0, and so fills the low shards first. The limit is therefore divided
	// among the agents one population at a time.
	undivided := int64(s.Limits.MaxClients)
	for _, p := range s.Populations {
		if p.Model == Closed && p.Target == nil {
			peak := min(int64(p.PeakClients(s.End)), undivided)
			clients, undivided = clients+int(share.Count(peak)), undivided-peak
		}
	}
	return clients + int(share.Count(undivided))
}
