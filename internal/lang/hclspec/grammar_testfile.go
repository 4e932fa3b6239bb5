package hclspec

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
