// Noop is a provider whose one action does nothing, so that a benchmark sees simload's own cost alone.
package main

import (
	"context"

	"github.com/simload/simload/plugins/sdk"
)

type nothing struct{}

func main() {
	p := sdk.New("noop", "1.0.0", func(context.Context, nothing) (nothing, error) { return nothing{}, nil })
	sdk.Action(p, "call", func(nothing, context.Context, nothing) (nothing, error) { return nothing{}, nil })
	sdk.Serve(p)
}
