// Package proto is the wire protocol between simload and its providers. Providers written in Go use package sdk
// instead.
package proto

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.75.0 generate

// Minor is the revision of the protocol within its major version.
const Minor = 1

// The values that both sides of go-plugin's handshake must agree on.
const (
	Major = 1 // the protocol's version
	// simload sets the environment variable CookieKey to CookieValue, so a provider can tell if it was started by hand.
	CookieKey   = "SIMLOAD_PROVIDER"
	CookieValue = "started-by-simload"
)
