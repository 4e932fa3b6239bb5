// Package proxy is the built-in provider behind each dependency block. Its actions
// are simload's controls of the proxy, and no part of the language.
package proxy

import (
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/release"
	"github.com/simload/simload/providers/proxy/internal/relay"
)

// Serve runs the provider as a child of simload, whose version it takes. It does not return.
func Serve(version string) {
	release.Set(version)
	sdk.Serve(relay.Provider())
}
