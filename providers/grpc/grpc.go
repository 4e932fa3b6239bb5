// Package grpc is the built-in provider of the action grpc_call.
package grpc

import (
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/grpc/internal/client"
	"github.com/simload/simload/providers/internal/release"
)

// Serve runs the provider as a child of simload, whose version it takes. It does not return.
func Serve(version string) {
	release.Set(version)
	sdk.Serve(client.Provider())
}
