// Package http is the built-in provider of the action http_request.
package http

import (
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/client"
)

// Serve runs the provider as a child of simload. It does not return.
func Serve() { sdk.Serve(client.Provider()) }
