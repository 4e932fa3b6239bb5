package hclspec

import "github.com/simload/simload/internal/base/datafile"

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
	"simload":  {optional: []string{"include"}, blocks: map[string]*shape{"required_providers": {open: true}, "backend": backendShape, "export": exportShape}, repeats: true},
	"locals":   {open: true, repeats: true},
	"provider": {labels: named, open: true},
	"action": {
		labels: []string{"type", "name"},
		open:   true,
		blocks: map[string]*shape{
			"retry":      {optional: []string{"attempts", "backoff", "when"}},
			"impatience": {required: []string{"after"}, optional: []string{"refreshes"}},
			"mock":       {optional: []string{"latency", "result", "fail_percent", "messages", "every"}},
			"on_message": {optional: []string{"when", "set", "outcomes", "measures", "until"}},
		},
	},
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
	"curve":    {labels: named, optional: []string{"for_each", "from", "stages", "repeat", "timezone"}, blocks: map[string]*shape{"series": seriesShape}},
	"pool": {
		labels:   named,
		required: []string{"items", "key"},
		optional: []string{"for_each", "sensitive", "lease", "reuse", "restore_concurrency", "client"},
		blocks:   map[string]*shape{"check": {labels: named, optional: []string{"do", "healthy", "fix", "uses", "with", "provider"}}},
	},
	"dependency": {
		labels:   named,
		required: []string{"listen", "upstream"},
		optional: []string{"preserve_host"},
		blocks:   map[string]*shape{"tls": {optional: []string{"ca_file", "cert_file", "key_file", "server_name", "insecure"}}},
	},
	"simulation": {
		labels:   named,
		optional: []string{"for_each", "params", "seed", "duration", "grace"},
		blocks: map[string]*shape{
			"population": populationShape,
			"threshold":  {labels: named, required: []string{"condition"}, optional: []string{"after", "until"}},
			"limits":     {optional: []string{"max_clients", "max_per_second", "max_duration"}},
			"guardrail":  {labels: named, required: []string{"condition"}, optional: []string{"window", "min_samples", "on_breach", "probe", "every"}},
			"route":      {labels: named, required: []string{"percent"}, optional: []string{"providers", "params"}},
			"fault":      {labels: named, required: []string{"dependency", "kind"}, optional: []string{"status", "delay", "percent", "after", "lasts", "traffic"}},
			"schedule":   {required: []string{"cron"}, optional: []string{"timezone", "announce"}},
			"notify":     {labels: []string{"kind"}, required: []string{"url"}, optional: []string{"mention", "links"}},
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

var seriesShape = &shape{required: []string{"file"}, optional: append([]string{"time", "value", "from", "until", "compress_to", "peak", "columns"}, datafile.Settings()...)}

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
