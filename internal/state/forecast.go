package state

// Basis is what a forecast's figure rests on.
type Basis string

// The bases of a figure. One that has none is known after apply.
const (
	// Exact is the expectation that the configuration alone decides, if every action succeeds in good time.
	Exact         Basis = "exact"
	FromLastRun   Basis = "last_run"
	FromRehearsal Basis = "rehearsal"
)

// Prefix goes before a figure in text, so that an estimate cannot pass for exact.
func (b Basis) Prefix() string {
	if b == Exact {
		return ""
	}
	return "~"
}

// Forecast is what a run is expected to do. A figure is nil if it is not known.
type Forecast struct {
	// Counted is false when there are only rates: without an end, or for a run that is under way.
	Counted   bool     `json:"counted"`
	DurationS *float64 `json:"duration_s"`
	// Expected is of all actions together.
	ActionForecast
	PeakClients  *float64                  `json:"peak_clients"`
	ClientsBasis Basis                     `json:"peak_clients_basis,omitempty"`
	Action       map[string]ActionForecast `json:"action"`
	Pool         map[string]PoolNeed       `json:"pool,omitempty"`
	// Now is set for a simulation that is running.
	Now *CurrentLoad `json:"now,omitempty"`
	// Run is the one that FromLastRun means.
	Run string `json:"run,omitempty"`
	// Notes are sentences on what the figures rest on, and on what was passed over.
	Notes []string `json:"notes,omitempty"`
}

// ActionForecast is the forecast of an action.
type ActionForecast struct {
	Count         *float64 `json:"count"`
	CountBasis    Basis    `json:"count_basis,omitempty"`
	PeakPerSecond *float64 `json:"peak_per_second"`
	PeakBasis     Basis    `json:"peak_basis,omitempty"`
}

// PoolNeed sets the items that a run needs against those that are neither spent nor quarantined.
type PoolNeed struct {
	Needed *float64 `json:"needed"`
	Basis  Basis    `json:"basis,omitempty"`
	Has    int      `json:"has"`
}

// CurrentLoad is a running simulation's last whole second.
type CurrentLoad struct {
	PerSecond int64 `json:"per_second"`
	Clients   int   `json:"clients"`
}

// RunForecast is kept with a run: its forecast, and what later ones need in order to learn from it.
type RunForecast struct {
	Figures Forecast `json:"forecast"`
	// BehaviorDigest is a digest of all that decides what a client does. It is empty if that changed during the run.
	BehaviorDigest string `json:"conduct,omitempty"`
	// ProvidersDigest is a digest of the providers' settings.
	ProvidersDigest string `json:"providers,omitempty"`
	// Joins holds, for each closed population, the clients that its rises start.
	Joins map[string]float64 `json:"joins,omitempty"`
	// Levels holds each population's planned load.
	Levels map[string]LoadLevel `json:"levels,omitempty"`
}

// LoadLevel is a population's load over a run, in clients or in arrivals a second.
type LoadLevel struct {
	Mean float64 `json:"mean"`
	Peak float64 `json:"peak"`
}
