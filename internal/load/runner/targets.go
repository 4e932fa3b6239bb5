package runner

import (
	"bytes"
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
)

// keyFor returns the key of the newest process of a block that can take the settings without moving its load to
// another target, or else a new key. settings is nil if they could not be evaluated.
func (b binder) keyFor(block *program.Provider, settings []byte) providerKey {
	key := providerKey{blockName: block.Name, binary: b.options.Binaries[block.Type]}
	var candidates []*provider
	for other, p := range b.running {
		if other.blockName == key.blockName && other.binary == key.binary {
			candidates = append(candidates, p)
			key.target = max(key.target, other.target+1)
		}
	}
	slices.SortFunc(candidates, func(x, y *provider) int { return y.target - x.target })
	for _, p := range candidates {
		if bytes.Equal(p.settings, settings) {
			return p.providerKey
		}
	}
	for _, p := range candidates {
		if settings == nil || p.settings == nil || !b.wouldMove(p, block, settings) {
			return p.providerKey
		}
	}
	return key
}

// wouldMove reports whether new settings name other targets than p's own. It asks a process of its own, since p's may
// be down. If that fails too, the change counts as a move.
func (b binder) wouldMove(p *provider, block *program.Provider, settings []byte) bool {
	process, err := b.startProcess(p)
	if err != nil {
		return true
	}
	defer process.Close()
	var targets [2][]string
	for i, encoded := range [][]byte{p.settings, settings} {
		asked := block.Settings.Block
		asked.Constants, asked.Varying = encoded, nil
		report, err := process.Validate(b.ctx, asked)
		if err != nil {
			return true
		}
		targets[i] = report.Targets
	}
	return planner.MovesLoad(targets[0], targets[1])
}
