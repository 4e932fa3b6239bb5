package state

// Basis is the source of a figure in a forecast. Odd JSON keys in this file keep the spelling of stored format 1.
type Basis string

// The bases of a figure. A figure without one is known only after apply.
const (
	// Exact is the expected value that follows from the configuration alone, if every action succeeds promptly.
	Exact         Basis = "exact"
	FromLastRun   Basis = "last_run"
	FromRehearsal Basis = "rehearsal"
)

// Prefix returns "~" for an estimate, to print before the figure so that it is not mistaken for an exact one.
func (b Basis) Prefix() string {
	if b == Exact {
		return ""
	}
	return "~"
}

// Forecast is what a run is expected to do. A figure is nil if it is not known.
type Forecast struct {
	// HasTotals is false if only rates are forecast: for a run that has no end, or that is already running.
	HasTotals bool     `json:"counted"`
	DurationS *float64 `json:"duration_s"`
	// ActionForecast covers all actions together.
	ActionForecast
	PeakClients  *float64                  `json:"peak_clients"`
	ClientsBasis Basis                     `json:"peak_clients_basis,omitempty"`
	Action       map[string]ActionForecast `json:"action"`
	Pool         map[string]PoolNeed       `json:"pool,omitempty"`
	// Now is the present load, if the simulation is already running.
	Now *CurrentLoad `json:"now,omitempty"`
	// Run is the id of the earlier run behind the figures whose basis is FromLastRun.
	Run string `json:"run,omitempty"`
	// Notes are sentences about the forecast's assumptions, and about data that it did not use.
	Notes []string `json:"notes,omitempty"`
}

// ActionForecast is the forecast of an action.
type ActionForecast struct {
	Count         *float64 `json:"count"`
	CountBasis    Basis    `json:"count_basis,omitempty"`
	PeakPerSecond *float64 `json:"peak_per_second"`
	PeakBasis     Basis    `json:"peak_basis,omitempty"`
}

// PoolNeed compares the items that a run needs with those in the pool that are neither spent nor quarantined.
type PoolNeed struct {
	Needed *float64 `json:"needed"`
	Basis  Basis    `json:"basis,omitempty"`
	Usable int      `json:"has"`
}

// CurrentLoad is the load of a running simulation in its last full second.
type CurrentLoad struct {
	PerSecond int64 `json:"per_second"`
	Clients   int   `json:"clients"`
}

// RunForecast is a run's forecast, with the data that later forecasts need in order to use the run as their basis.
type RunForecast struct {
	Figures Forecast `json:"forecast"`
	// BehaviorDigest covers everything that determines what clients do. It is empty if that changed during the run.
	BehaviorDigest string `json:"conduct,omitempty"`
	// ProvidersDigest is a digest of the providers' settings.
	ProvidersDigest string `json:"providers,omitempty"`
	// Joins holds, by closed population, the number of clients that start because its curve rises.
	Joins map[string]float64 `json:"joins,omitempty"`
	// Levels holds each population's planned load.
	Levels map[string]LoadLevel `json:"levels,omitempty"`
}

// LoadLevel is a population's load over a run, in clients or in arrivals a second.
type LoadLevel struct {
	Mean float64 `json:"mean"`
	Peak float64 `json:"peak"`
}
