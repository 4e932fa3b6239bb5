// Package builtin registers the providers that are compiled into simload. To add one, add a row to the table.
package builtin

import (
	"maps"
	"slices"

	"github.com/simload/simload/providers/grpc"
	"github.com/simload/simload/providers/http"
	"github.com/simload/simload/providers/proxy"
	"github.com/simload/simload/providers/sql"
	"github.com/simload/simload/providers/websocket"
)

// Provider is a built-in provider.
type Provider struct {
	// Serve runs the provider. It is called in a child process of simload, with simload's version.
	Serve    func(version string)
	internal bool // a configuration cannot name the provider
}

// Providers holds every built-in provider, by name.
var Providers = map[string]Provider{
	"grpc":      {Serve: grpc.Serve},
	"http":      {Serve: http.Serve},
	"sql":       {Serve: sql.Serve},
	"websocket": {Serve: websocket.Serve},
	"proxy":     {Serve: proxy.Serve, internal: true}, // started for dependency blocks
}

// Names returns the sorted names of the built-in providers that a configuration can use.
func Names() []string {
	isInternal := func(name string) bool { return Providers[name].internal }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(Providers)), isInternal)
}
