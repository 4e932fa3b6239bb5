// Package websocket is the built-in provider of the actions websocket_connect, websocket_send and websocket_close.
package websocket

import (
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/websocket/internal/socket"
)

// Serve runs the provider as a child process of simload, and reports version as its own. It does not return.
func Serve(version string) { sdk.Serve(socket.Provider(version)) }
