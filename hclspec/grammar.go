package hclspec

// A shape is what one type of block may hold.
type shape struct {
	labels             []string
	required, optional []string
	blocks             map[string]*shape
	// open lets through other arguments and blocks: a provider's own, which only
	// its schema can judge.
	open bool
	// repeats allows several blocks of one name in one parent.
	repeats bool
}

var named = []string{"name"}

var topLevel = &shape{blocks: map[string]*shape{
	"variable": {
		labels:   named,
		optional: []string{"type", "default", "description", "sensitive"},
		blocks:   map[string]*shape{"validation": {required: []string{"condition", "error_message"}, repeats: true}},
	},
	"locals":   {open: true, repeats: true},
	"provider": {labels: named, open: true},
	"action":   {labels: []string{"type", "name"}, open: true},
	"client": {
		labels:   named,
		optional: []string{"state", "on_start", "on_stop"},
		blocks: map[string]*shape{
			"defaults":   {labels: []string{"type"}, open: true},
			"background": {labels: named, required: []string{"every", "do"}},
		},
	},
	"behavior": {labels: named, optional: []string{"client"}, blocks: map[string]*shape{"step": stepShape}},
	"curve":    {labels: named, optional: []string{"from", "stages", "repeat", "timezone"}, blocks: map[string]*shape{"series": seriesShape}},
	"simulation": {
		labels:   named,
		optional: []string{"params", "seed", "duration", "grace"},
		blocks: map[string]*shape{
			"population": populationShape,
			"threshold":  {labels: named, required: []string{"condition"}},
		},
	},
}}

var stepShape = &shape{
	labels:   named,
	optional: []string{"do", "on_failure", "think", "next", "fail"},
	blocks: map[string]*shape{
		"wait":   {required: []string{"until"}, optional: []string{"timeout", "on_timeout"}},
		"branch": {required: []string{"to"}, optional: []string{"when", "percent"}, repeats: true},
	},
}

var seriesShape = &shape{required: []string{"file"}, optional: []string{"time", "value", "from", "until", "compress_to", "peak"}}

var populationShape = &shape{
	labels:   named,
	required: []string{"behaviors"},
	optional: []string{"clients", "arrivals", "spawn_rate", "drain_rate"},
	blocks:   map[string]*shape{"area": {optional: []string{"center", "radius_m", "geojson"}}},
}

// foreign is the shape of a block that a provider defines.
var foreign = &shape{open: true, repeats: true}

// unsupported lists the arguments and blocks of the language that this version
// refuses, by the type of block that holds them; "" is a file.
var unsupported = map[string][]string{
	"":           {"simload", "pool", "test", "dependency"},
	"provider":   {"alias"},
	"action":     {"provider", "for_each", "parallel", "measures", "take", "retry", "impatience", "mock", "on_message"},
	"client":     {"shared", "sensitive", "invariant"},
	"curve":      {"for_each"},
	"simulation": {"for_each", "limits", "guardrail", "route", "schedule", "notify", "fault"},
	"population": {
		"for_each", "pool", "scale", "total_sessions", "sessions_per_client", "pace",
		"per", "spacing", "max_clients", "max_wait", "target",
	},
	"threshold": {"after", "until"},
}

// unsupportedActions lists the action types that this version refuses.
var unsupportedActions = []string{"simload_set", "grpc_call", "websocket_connect", "websocket_send", "sql_query"}
