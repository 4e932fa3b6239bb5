// Package proto is the wire protocol between simload and its providers.
// Providers written in Go use package sdk instead.
package proto

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.75.0 generate

// The values that both sides of go-plugin's handshake must agree on.
const (
	// Major is the protocol's version.
	Major = 1
	// CookieKey is an environment variable that simload sets to CookieValue,
	// so that a provider started by hand can say what it is.
	CookieKey   = "SIMLOAD_PROVIDER"
	CookieValue = "started-by-simload"
)
