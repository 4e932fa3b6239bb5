package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

const (
	// A run's start is set this far ahead, so that its agents learn of it before its first arrival is due.
	embeddedStartDelay = 30 * time.Millisecond
	sharedStartDelay   = 300 * time.Millisecond
	// noticeGrace is how long an agent that exits waits for its last notices to be delivered.
	noticeGrace = 5 * time.Second
)

// Serve runs the embedded agent of a data folder until nothing is left to run or serve. It returns at once if the
// folder has an agent already. The first signal drains every run, and the second halts.
func Serve(ctx context.Context, version string, folder datadir.Folder, signals <-chan os.Signal,
	logTo io.Writer) (err error) {
	a := newAgent(version, logTo)
	// This comes last, so that no command and no other agent waits for a webhook or a collector.
	defer a.closeOutputs()
	a.folder, a.workspace = folder, folder.Workspace()
	if a.store, err = Open(ctx, folder, node.FirstCommandWait); err != nil {
		return err
	}
	defer a.store.Close()
	if !a.store.OwnsServer() {
		return nil
	}
	a.api, err = listen(string(folder), api.Ports(folder).Listen, os.Getenv("SIMLOAD_LISTEN"), "SIMLOAD_LISTEN")
	if err != nil {
		return err
	}
	defer a.api.Close()
	a.acceptCurrentLink(ctx)
	a.programs = &programs{store: a.store, log: a.log, binaries: install.Cache(folder.ProvidersDir())}
	if err := a.store.ServeKeys(); err != nil {
		return fmt.Errorf("serving keys: %w", err)
	}
	if err := a.store.ServeEnvironments(a.programs.environments.compare); err != nil {
		return fmt.Errorf("serving env(): %w", err)
	}

	instructions := notify.HaltInstructions{Command: "simload halt", DataDir: os.Getenv("SIMLOAD_DATA_DIR")}
	if a.workspace != state.DefaultWorkspace {
		instructions.Command += " -workspace " + a.workspace
	}
	instructions.Host, _ = os.Hostname() // a notice is worth sending without the host and the directory
	instructions.Directory, _ = os.Getwd()
	exit := a.run(node.Options{StartDelay: embeddedStartDelay, HaltInstructions: instructions}, signals)
	if a.socket != nil {
		defer a.socket.Close()
	}
	if exit.Err != nil {
		return exit.Err
	}
	a.api.Close()
	if err := a.handOverPage(); err != nil {
		a.log.Printf("the open dashboard is no longer served: %v", err)
	}
	return a.store.RemoveAgent(ctx, exit.Agent)
}

// closeOutputs waits a bounded time for the last notices, spans and metrics to be delivered.
func (a *agent) closeOutputs() {
	var closing sync.WaitGroup
	closing.Go(a.otlp.Close)
	a.webhooks.Close(noticeGrace)
	closing.Wait()
}

// JoinOptions are what `simload agent` was given.
type JoinOptions struct {
	// Version is simload's own.
	Version string
	Backend state.Backend
	// Listen is the HTTP API's host:port, or empty for a free loopback port.
	Listen string
	// ProviderDir, if set, is a folder with the binaries of providers that are not built in.
	ProviderDir string
	// AllowDownload lets the agent run binaries that came through the store.
	AllowDownload bool
	// At the first of the Signals the agent hands its load over and leaves. The second stops its load at once.
	Signals <-chan os.Signal
	Log     io.Writer
}

// Join works for a workspace on a shared store until it is signalled. It waits out any outage after the start, and
// fails later only if the workspace is upgraded to a newer format.
func Join(ctx context.Context, o JoinOptions) error {
	if o.ProviderDir != "" {
		if _, err := os.ReadDir(o.ProviderDir); err != nil {
			return fmt.Errorf("-provider-dir: %w", err)
		}
	}
	dir, err := store.SocketDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // at worst it takes up space

	a := newAgent(o.Version, o.Log)
	a.workspace = o.Backend.Workspace
	defer a.closeOutputs()
	if a.api, err = listen(dir, api.Listen, o.Listen, "-listen"); err != nil {
		return err
	}
	a.api.token.Stable = TokenFromEnv().Stable // dir does not outlive the process
	defer a.api.Close()
	if a.store, err = store.Connect(ctx, o.Backend); err != nil {
		return err
	}
	defer a.store.Close()
	err = a.store.ServeHalts(func(by, reason string) (bool, error) { // for older versions, which cannot write a halt
		response, err := a.halt(by, reason)
		return response.Confirmed, err
	})
	if err != nil {
		return err
	}
	if err := a.store.ServeViews(); err != nil {
		return err
	}
	if err := a.store.CheckPermissions(ctx); err != nil {
		return fmt.Errorf("joining %s: %w", o.Backend, err)
	}
	a.programs = &programs{
		store: a.store, log: a.log, socketDir: dir, binaries: install.Cache(filepath.Join(dir, "providers")),
		providerDir: o.ProviderDir, allowDownload: o.AllowDownload,
	}
	useBatchScheduling()
	a.log.Printf("process %d listens on %s, for %s", os.Getpid(), a.api.URL(), o.Backend)
	a.acceptCurrentLink(ctx)
	go a.serveAPI(func() (func(), bool) { return func() {}, true })

	command := "simload halt --backend " + strings.Join(o.Backend.Addresses(), ",") + " --workspace " + o.Backend.Workspace
	options := node.Options{
		SharedStore: true, StartDelay: sharedStartDelay, HaltInstructions: notify.HaltInstructions{Command: command},
	}
	return a.run(options, o.Signals).Err
}
