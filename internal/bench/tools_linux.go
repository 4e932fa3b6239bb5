package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// load is what every tool is asked for: closed clients that GET one URL without a pause.
type load struct {
	url              string
	clients, seconds int
	dir              string // for the tools' files
}

type tool struct {
	name string
	// prepare writes what the tool needs, and returns its command line.
	prepare func(load) ([]string, error)
}

func wrkTool(binary string) tool {
	return tool{"wrk", func(l load) ([]string, error) {
		return []string{binary, "-t1", fmt.Sprint("-c", l.clients), fmt.Sprintf("-d%ds", l.seconds), l.url + "/"}, nil
	}}
}

const simloadConfiguration = `provider "http" { base_url = %q }

action "http_request" "get" { path = "/" }

behavior "get" {
  step "get" { do = [action.get] }
}

simulation "bench" {
  duration = "%ds"
  population "clients" {
    behaviors  = { get = 1 }
    clients    = %d
    spawn_rate = 100000
  }
  threshold "errors" { condition = metrics.failed == 0 }
}
`

func simloadTool(binary string) tool {
	return tool{"simload", func(l load) ([]string, error) {
		text := fmt.Appendf(nil, simloadConfiguration, l.url, l.seconds, l.clients)
		command := []string{"env", "SIMLOAD_DATA_DIR=" + filepath.Join(l.dir, "data"), binary, "-chdir=" + l.dir, "apply", "-auto-approve"}
		return command, os.WriteFile(filepath.Join(l.dir, "bench.sim.hcl"), text, 0o600)
	}}
}
