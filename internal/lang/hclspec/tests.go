package hclspec

import (
	"path"

	"github.com/hashicorp/hcl/v2"
)

const testPattern = "*.simtest.hcl"

var forceShape = &shape{required: []string{"step", "to"}, optional: []string{"behavior"}, repeats: true}

var faultsShape = &shape{optional: []string{
	"stage", "dependencies", "kinds", "status", "delay", "at_once", "max_cases", "resilience_off", "resilience_on", "max_sessions", "recovery",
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

// LoadTests reads the test blocks of the *.simtest.hcl files beside the configuration
// and in the folders that it includes, in file order, and adds those files to Files.
// Load leaves them alone, so that a broken test never stands in the way of a plan.
func (c *Config) LoadTests() ([]*Block, hcl.Diagnostics) {
	l, root := &loader{Config: c, declared: map[declaration]*Block{}}, &Block{}
	for _, folder := range c.sourceFolders {
		for _, name := range l.glob(path.Join(literally.Replace(folder), testPattern)) {
			if body := l.parse(name); body != nil {
				anchorFiles(body, name)
				l.decodeBody(root, body, testFile)
			}
		}
	}
	return root.Blocks, l.diags
}
