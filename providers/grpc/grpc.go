// Package grpc is the built-in provider of the action grpc_call.
package grpc

import (
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/grpc/internal/client"
)

// Serve runs the provider as a child process of simload, and reports version as its own. It does not return.
func Serve(version string) { sdk.Serve(client.Provider(version)) }
