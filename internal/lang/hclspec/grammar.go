package hclspec

import (
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/datafile"
)

// A shape is the grammar of one type of block: its labels, its arguments and its nested blocks.
//
// To add an argument, list it here, read it in the package that compiles the block, and add it to docs/blocks.md and
// to the samples in grammar_plan_test.go. Plans show a change to it without further work.
type shape struct {
	labels             []string
	required, optional []string
	blocks             map[string]*shape
	// open allows any other argument and block, such as a provider's own, which only its schema can check.
	open bool
	// repeats allows several blocks with the same name in one parent.
	repeats bool
}

var named = []string{"name"}

var topLevel = &shape{blocks: map[string]*shape{
	"variable": {
		labels:   named,
		optional: []string{"type", "default", "description", "sensitive"},
		blocks:   map[string]*shape{"validation": {required: []string{"condition", "error_message"}, repeats: true}},
	},
	"simload": {
		optional: []string{"include"},
		blocks:   map[string]*shape{"required_providers": {open: true}, "backend": backendShape, "export": exportShape},
		repeats:  true,
	},
	"locals":   {open: true, repeats: true},
	"provider": {labels: named, open: true},
	"action":   {labels: []string{"type", "name"}, optional: ActionArguments, blocks: actionBlocks, open: true},
	"client": {
		labels:   named,
		optional: []string{"state", "on_start", "on_stop", "shared", "sensitive"},
		blocks: map[string]*shape{
			"defaults":   {labels: []string{"type"}, open: true},
			"background": {labels: named, required: []string{"do"}, optional: []string{"every"}},
			"invariant":  {labels: named, optional: []string{"always", "sometimes"}},
		},
	},
	"behavior": {labels: named, optional: []string{"client"}, blocks: map[string]*shape{"step": stepShape}},
	"curve": {
		labels:   named,
		optional: []string{"for_each", "from", "stages", "repeat", "timezone"},
		blocks:   map[string]*shape{"series": seriesShape},
	},
	"pool": {
		labels:   named,
		required: []string{"items", "key"},
		optional: []string{"for_each", "sensitive", "lease", "reuse", "restore_concurrency", "client"},
		blocks: map[string]*shape{
			"check": {labels: named, optional: []string{"do", "healthy", "fix", "uses", "with", "provider"}},
		},
	},
	"dependency": {
		labels:   named,
		required: []string{"listen", "upstream"},
		optional: []string{"preserve_host"},
		blocks: map[string]*shape{
			"tls": {optional: []string{"ca_file", "cert_file", "key_file", "server_name", "insecure"}},
		},
	},
	"simulation": simulationShape,
}}

// ActionArguments and ActionBlocks name what every action takes. The rest of an action block is for its provider.
var (
	ActionArguments = []string{
		"provider", "for_each", "parallel", "when", "percent", "timeout", "take", "let", "expect", "set", "outcomes",
		"measures",
	}
	ActionBlocks = slices.Sorted(maps.Keys(actionBlocks))
)

var actionBlocks = map[string]*shape{
	"retry":      {optional: []string{"attempts", "backoff", "when"}},
	"impatience": {required: []string{"after"}, optional: []string{"refreshes"}},
	"mock":       {optional: []string{"latency", "result", "fail_percent", "messages", "every"}},
	"on_message": {optional: []string{"when", "set", "outcomes", "measures", "until"}},
}

var stepShape = &shape{
	labels:   named,
	optional: []string{"do", "on_failure", "think", "next", "fail"},
	blocks: map[string]*shape{
		"wait":   {required: []string{"until"}, optional: []string{"timeout", "on_timeout"}},
		"branch": {required: []string{"to"}, optional: []string{"when", "percent"}, repeats: true},
	},
}

var seriesShape = &shape{
	required: []string{"file"},
	optional: append([]string{"time", "value", "from", "until", "compress_to", "peak", "columns"}, datafile.Settings()...),
}

var simulationShape = &shape{
	labels:   named,
	optional: []string{"for_each", "params", "seed", "duration", "grace"},
	blocks: map[string]*shape{
		"population": populationShape,
		"threshold":  {labels: named, required: []string{"condition"}, optional: []string{"after", "until"}},
		"limits":     {optional: []string{"max_clients", "max_per_second", "max_duration"}},
		"route":      {labels: named, required: []string{"percent"}, optional: []string{"providers", "params"}},
		"schedule":   {required: []string{"cron"}, optional: []string{"timezone", "announce"}},
		"notify":     {labels: []string{"kind"}, required: []string{"url"}, optional: []string{"mention", "links"}},
		"guardrail": {
			labels: named, required: []string{"condition"},
			optional: []string{"window", "min_samples", "on_breach", "probe", "every"},
		},
		"fault": {
			labels: named, required: []string{"dependency", "kind"},
			optional: []string{"status", "delay", "percent", "after", "lasts", "traffic"},
		},
	},
}

var areaShape = &shape{optional: []string{"center", "radius_m", "geojson"}}

var populationShape = &shape{
	labels:   named,
	required: []string{"behaviors"},
	optional: []string{
		"for_each", "pool", "clients", "arrivals", "scale", "total_sessions", "max_clients",
		"spawn_rate", "drain_rate", "pace", "sessions_per_client", "per", "spacing", "max_wait",
	},
	blocks: map[string]*shape{
		"area":   areaShape,
		"target": {required: []string{"outcome", "per_minute"}, optional: []string{"start", "settle"}},
	},
}

// foreign is the shape of a block that a provider defines.
var foreign = &shape{open: true, repeats: true}

const testPattern = "*.simtest.hcl"

var forceShape = &shape{required: []string{"step", "to"}, optional: []string{"behavior"}, repeats: true}

var faultsShape = &shape{optional: []string{
	"stage", "dependencies", "kinds", "status", "delay", "at_once", "max_cases", "resilience_off", "resilience_on",
	"max_sessions", "recovery",
}}

var testFile = &shape{blocks: map[string]*shape{"test": {
	labels:   named,
	optional: []string{"behavior", "pool", "params", "seed", "timeout", "think"},
	blocks: map[string]*shape{
		"area":   areaShape,
		"force":  forceShape,
		"faults": faultsShape,
		"assert": {required: []string{"condition"}, optional: []string{"error_message"}, repeats: true},
		"client": {
			labels:   named,
			required: []string{"behavior"},
			optional: []string{"pool", "repeat"},
			blocks:   map[string]*shape{"area": areaShape, "force": forceShape},
		},
	},
}}}
