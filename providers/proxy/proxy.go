// Package proxy is the built-in provider behind each dependency block. simload controls the proxy through its actions,
// which a configuration cannot use.
package proxy

import (
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/proxy/internal/relay"
)

// Serve runs the provider as a child process of simload, and reports version as its own. It does not return.
func Serve(version string) { sdk.Serve(relay.Provider(version)) }
