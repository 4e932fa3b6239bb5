// Package proxy is the built-in provider behind each dependency block. Only simload itself can use its actions.
package proxy

import (
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/proxy/internal/relay"
)

// Serve runs the provider as a child process of simload, and reports version as its own. It does not return.
func Serve(version string) { sdk.Serve(relay.Provider(version)) }
