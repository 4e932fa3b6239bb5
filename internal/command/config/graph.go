package config

import (
	"context"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/output/graph"
)

// Graph draws the named behaviors, or all of them, after the checks of Validate,
// whose warnings it returns.
func (w Loader) Graph(ctx context.Context, inputs []hclspec.Input, behaviors []string) (*graph.Graph, Diagnostics, error) {
	l, err := w.Load(ctx, inputs, true)
	if err != nil {
		return nil, Diagnostics{}, err
	}
	g, err := graph.New(l.Config, behaviors)
	return g, l.Warnings, err
}
