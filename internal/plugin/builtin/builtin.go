// Package builtin registers the providers that are compiled into simload. To add one, add a row to the table.
package builtin

import (
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/providers/grpc"
	"github.com/simload/simload/providers/http"
	"github.com/simload/simload/providers/proxy"
	"github.com/simload/simload/providers/sql"
	"github.com/simload/simload/providers/websocket"
)

// Provider is a built-in provider.
type Provider struct {
	// Serve runs the provider. It is called in a child process of simload, with simload's version.
	Serve func(version string)
	// errorKinds lets the compiler reject a threshold on a kind of error that cannot occur.
	errorKinds schema.ErrorKinds
	// internal is set for a provider that a configuration cannot name.
	internal bool
}

// Providers holds every built-in provider, by name.
var Providers = map[string]Provider{
	"grpc": {Serve: grpc.Serve, errorKinds: kinds(networkKinds + `stream_reset bad_response reflection
		unknown_method unsupported_method status_cancelled status_unknown status_invalid_argument
		status_deadline_exceeded status_not_found status_already_exists status_permission_denied
		status_resource_exhausted status_failed_precondition status_aborted status_out_of_range
		status_unimplemented status_internal status_unavailable status_data_loss status_unauthenticated`)},
	"http": {Serve: http.Serve, errorKinds: kinds(networkKinds+statusKinds+`stream_reset proxy http2 bad_response
		not_event_stream too_many_redirects host_not_allowed generator_stopped`, `^status_([3-9]\d\d|3xx)$`)},
	"sql": {Serve: sql.Serve, errorKinds: kinds(networkKinds+`login open_transaction sqlstate_23505`,
		`^sqlstate_[0-9A-Z]{5}$`)},
	"websocket": {Serve: websocket.Serve, errorKinds: kinds(networkKinds+statusKinds+`close_1011 not_connected
		bad_response`, `^status_([1-9]\d\d|[1-3]xx)$`, `^close_[1-4]\d\d\d$`)},
	// The proxy is started for dependency blocks.
	"proxy": {Serve: proxy.Serve, internal: true},
}

const (
	networkKinds = ` connection_reset connection_closed network tls `
	statusKinds  = ` status_4xx status_5xx status_400 status_401 status_403 status_404 status_409 status_429
		status_500 status_502 status_503 status_504 `
)

func kinds(names string, patterns ...string) schema.ErrorKinds {
	return schema.ErrorKinds{Names: names, Patterns: patterns, Complete: true}
}

// ErrorKinds returns the kinds of error of any provider. An outside provider's author
// chooses its kinds, and often uses HTTP's, so those are known and any other may occur too.
func ErrorKinds(name string) schema.ErrorKinds {
	if p, ok := Providers[name]; ok && !p.internal {
		return p.errorKinds
	}
	outside := Providers["http"].errorKinds
	outside.Complete = false
	return outside
}

// Names returns the sorted names of the built-in providers that a configuration can use.
func Names() []string {
	isInternal := func(name string) bool { return Providers[name].internal }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(Providers)), isInternal)
}
