package main

import (
	_ "embed"
	"fmt"
)

//go:embed session.sim.hcl
var sessionBehavior string

// work is one kind of load, which closed clients repeat without a pause.
type work struct {
	name, title string
	// target returns the server and its URL.
	target func(targets) (server, string)
	// configuration is simload's, without the simulation block. The URL replaces its %q.
	configuration string
	// wrkWork names the work of wrk that this one is compared with, if there is one.
	wrkWork string
	// limit is simload's maximum CPU time for a request, as a multiple of wrk's. It is 0 if there is none.
	limit float64
	// reconnects is set if each request must open a connection.
	reconnects bool
}

func (w work) String() string { return w.name }

const getBehavior = `
	action "http_request" "get" { path = "/" }
	behavior "b" {
		step "s" { do = [action.get] }
	}`

const grpcConfiguration = `
	provider "grpc" {
		address   = %q
		plaintext = true
	}
	action "grpc_call" "check" {
		method  = "grpc.health.v1.Health/Check"
		message = { service = "orders" }
	}
	behavior "b" {
		step "s" { do = [action.check] }
	}`

const echoConfiguration = `
	provider "websocket" { base_url = %q }
	client "c" { on_start = [action.connect] }
	action "websocket_connect" "connect" { path = "/echo" }
	action "websocket_send" "send" {
		text = "hello"
		on_message { until = result.text == "hello" }
	}
	behavior "b" {
		client = client.c
		step "s" { do = [action.send] }
	}`

// httpProvider returns a provider block with these settings, and with %q in place of the URL. simload verifies the
// certificate, which the other tools do not.
func httpProvider(settings string) string {
	return fmt.Sprintf(`
		provider "http" {
			base_url = %%q
			%s
		}
		`, settings)
}

const trustNginx = `tls { ca_file = "` + certificateFile + `" }` + "\n"

func plainTarget(t targets) (server, string)     { return t.nginx, t.nginx.plainURL }
func httpsTarget(t targets) (server, string)     { return t.nginx, t.nginx.httpsURL }
func http2Target(t targets) (server, string)     { return t.nginx, t.nginx.http2URL }
func grpcTarget(t targets) (server, string)      { return t.echo, t.echo.grpcAddress }
func websocketTarget(t targets) (server, string) { return t.echo, "ws://" + t.echo.httpAddress }

var works = []work{
	{
		name: "get", title: "plain GET", target: plainTarget, configuration: httpProvider("") + getBehavior,
		wrkWork: "get", limit: 1.4,
	},
	{
		name: "session", title: "session", target: plainTarget, configuration: httpProvider("") + sessionBehavior,
		wrkWork: "get", limit: 1.8,
	},
	{
		name: "https", title: "HTTPS GET", target: httpsTarget, configuration: httpProvider(trustNginx) + getBehavior,
		wrkWork: "https", limit: 1.2,
	},
	{
		name: "http2", title: "HTTP/2 GET", target: http2Target,
		configuration: httpProvider(trustNginx+"http2 = true") + getBehavior, wrkWork: "https", limit: 1.4,
	},
	{
		name: "handshake", title: "TLS handshake and GET", target: httpsTarget,
		configuration: httpProvider(trustNginx+"keep_alive = false") + getBehavior, wrkWork: "handshake", reconnects: true,
	},
	{name: "grpc", title: "unary gRPC call", target: grpcTarget, configuration: grpcConfiguration},
	{name: "websocket", title: "WebSocket message and echo", target: websocketTarget, configuration: echoConfiguration},
}
