package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

var (
	//go:embed locustfile.py
	locustfile []byte
	//go:embed k6/*.js
	k6Scripts embed.FS
)

// tool is a load generator.
type tool struct {
	name string
	// install is the command that installs it.
	install string
	// works names what it can do. It is nil if that is everything.
	works []string
	// everyRound is set for the tools that simload is judged against. The others skip every other round, to save time.
	everyRound bool
	// prepare returns a run of the program, which lasts for runSeconds.
	prepare func(b *bench, program string, w work) (toolRun, error)
}

func (t tool) String() string { return t.name }

// toolRun is a command that is ready to run.
type toolRun struct {
	command []string
	// verify, if set, compares the tool's own count with the server's, once the command has ended.
	verify func(count) error
}

const (
	simloadName = "simload"
	// baseName is the name of the older simload, in the folder that -base names.
	baseName = "base"
	wrkName  = "wrk"
)

var tools = []tool{
	{name: simloadName, install: "make build", everyRound: true, prepare: prepareSimload},
	{
		name: wrkName, install: "apt-get install wrk", works: []string{"get", "https", "handshake"}, everyRound: true,
		prepare: prepareWrk,
	},
	{name: baseName, install: "make build", everyRound: true, prepare: prepareSimload},
	{name: "h2load", install: "apt-get install nghttp2-client", works: []string{"http2"}, prepare: prepareH2load},
	{name: "ghz", install: "make bench", works: []string{"grpc"}, prepare: prepareGhz},
	{name: "k6", install: "micromamba create -y -p bin/k6 -c conda-forge k6", prepare: prepareK6},
	{name: "vegeta", install: "make bench", works: []string{"get"}, prepare: prepareVegeta},
	{
		name: "locust", install: "micromamba create -y -p bin/locust -c conda-forge locust",
		works: []string{"get", "session"}, prepare: prepareLocust,
	},
}

// find returns the path of a tool's program. It looks in bin, in an environment of conda there, and on PATH.
func (b *bench) find(t tool) (string, error) {
	switch t.name {
	case simloadName:
		return findProgram(t.install, filepath.Join(b.bin, simloadName))
	case baseName:
		return findProgram(t.install, filepath.Join(b.base, simloadName))
	}
	return findProgram(t.install, filepath.Join(b.bin, t.name), filepath.Join(b.bin, t.name, "bin", t.name), t.name)
}

func (b *bench) pinned(command ...string) toolRun {
	return toolRun{command: onCores([]int{b.toolCore}, command...)}
}

func (b *bench) runDuration() string { return fmt.Sprint(b.runSeconds(), "s") }

func prepareSimload(b *bench, program string, w work) (toolRun, error) {
	_, url := w.target(b.targets)
	simulation := simulationConfig(durationArg(b.runSeconds()), clientsArg(b.clients))
	ws := b.newWorkspace(fmt.Sprintf(w.configuration, url)+simulation, b.toolCore)
	ws.program = program
	verify := func(served count) error {
		r, err := ws.report()
		if err != nil {
			return err
		}
		if served.Requests < r.Metrics.OK || served.Requests > r.Metrics.Count {
			return fmt.Errorf("simload counted %d requests and %d answers, but the server counted %d", r.Metrics.Count,
				r.Metrics.OK, served.Requests)
		}
		return nil
	}
	return toolRun{ws.command("apply", "-auto-approve"), verify}, ws.err
}

func prepareWrk(b *bench, program string, w work) (toolRun, error) {
	_, url := w.target(b.targets)
	command := []string{program, "-t1", "-c", strconv.Itoa(b.clients), "-d", b.runDuration(), url + "/"}
	if w.reconnects {
		command = append(command, "-H", "Connection: close")
	}
	return b.pinned(command...), nil
}

// prepareH2load puts all of the clients on one connection, as simload does.
func prepareH2load(b *bench, program string, w work) (toolRun, error) {
	_, url := w.target(b.targets)
	return b.pinned(program, "-t1", "-c1", "-m", strconv.Itoa(b.clients), "-D", b.runDuration(), url+"/"), nil
}

func prepareGhz(b *bench, program string, w work) (toolRun, error) {
	_, address := w.target(b.targets)
	return b.pinned(program, "--insecure", "--call=grpc.health.v1.Health.Check", `--data={"service":"orders"}`,
		"--concurrency="+strconv.Itoa(b.clients), "--duration="+b.runDuration(), address), nil
}

// prepareK6 turns off k6's REST API, usage reports and extension downloads.
func prepareK6(b *bench, program string, w work) (toolRun, error) {
	_, url := w.target(b.targets)
	name := "http.js"
	if w.name == "grpc" || w.name == "websocket" {
		name = w.name + ".js"
	}
	script := filepath.Join(b.dir, name)
	text, err := k6Scripts.ReadFile("k6/" + name)
	run := b.pinned("env", "K6_AUTO_EXTENSION_RESOLUTION=false", program, "run", "--address=", "--no-usage-report",
		"--quiet", "--vus", strconv.Itoa(b.clients), "--duration", b.runDuration(), "--env", "URL="+url,
		"--env", "WORK="+w.name, "--env", fmt.Sprint("SECONDS=", b.runSeconds()), script)
	return run, errors.Join(err, os.WriteFile(script, text, 0o600))
}

func prepareVegeta(b *bench, program string, w work) (toolRun, error) {
	_, url := w.target(b.targets)
	targets, clients := filepath.Join(b.dir, "targets"), strconv.Itoa(b.clients)
	run := b.pinned(program, "attack", "-rate=0", "-workers="+clients, "-max-workers="+clients,
		"-duration="+b.runDuration(), "-targets="+targets, "-output="+os.DevNull)
	return run, os.WriteFile(targets, []byte("GET "+url+"/\n"), 0o600)
}

func prepareLocust(b *bench, program string, w work) (toolRun, error) {
	runTime := fmt.Sprint(b.runSeconds()+1, "s") // Locust counts its own start in this
	_, url := w.target(b.targets)
	script, clients := filepath.Join(b.dir, "locustfile.py"), strconv.Itoa(b.clients)
	userClass := strings.ToUpper(w.name[:1]) + w.name[1:]
	run := b.pinned(program, "-f", script, "--headless", "--only-summary", "-u", clients, "-r", clients, "-t",
		runTime, "-H", url, userClass)
	return run, os.WriteFile(script, locustfile, 0o600)
}
