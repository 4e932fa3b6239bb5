package state

// QueueAccount is what the coordinator knows of a run's queue beyond the agents' samples.
type QueueAccount struct {
	// Left is the queue's depth, and Lost the values that vanished with an agent and are charged to this run.
	Left int64 `json:"left,omitempty"`
	Lost int64 `json:"lost,omitempty"`
	// Unreported counts the values that an agent put after its last sample.
	Unreported int64 `json:"unreported,omitempty"`
}

// LiveQueue is a queue as a run's latest samples show it.
type LiveQueue struct {
	// Put, Taken and Dropped cover the whole run.
	Put     int64 `json:"put"`
	Taken   int64 `json:"taken"`
	Dropped int64 `json:"dropped"`
	// Left is the depth, and OldestMillis the age of the oldest value. Waiting counts the clients that wait for one.
	Left         int64   `json:"left"`
	OldestMillis float64 `json:"oldest_ms"`
	Waiting      int64   `json:"waiting"`
}
