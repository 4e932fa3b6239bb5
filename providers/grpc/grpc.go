// Package grpc is the built-in provider of the action grpc_call.
package grpc

import (
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/grpc/internal/client"
)

// Serve runs the provider as a child of simload. It does not return.
func Serve() { sdk.Serve(client.Provider()) }
