package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/cluster/store"
	notice "github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

const (
	// rejoinPause spaces the attempts to join again.
	rejoinPause = 250 * time.Millisecond
	// lastWords bounds the storing of an incarnation's last samples, and then of its last heartbeat.
	lastWords = 3 * time.Second
)

var errSecondSignal = errors.New("it got a second signal")

// JoinOptions are what `simload agent` was given.
type JoinOptions struct {
	Backend state.Backend
	// Listen is the HTTP API's host:port, or empty for a free loopback port.
	Listen string
	// ProviderDir, if set, is a folder of outside providers' binaries.
	ProviderDir string
	// AllowDownload lets the agent run binaries that came through the store.
	AllowDownload bool
	// The first of the Signals has the agent hand its load over and leave; the second stops its load at once.
	Signals <-chan os.Signal
	Log     io.Writer
}

// Join works for a workspace on a shared store until it is signalled. It fails
// only at the start: later outages are waited out.
func Join(ctx context.Context, o JoinOptions) error {
	if o.ProviderDir != "" {
		if _, err := os.ReadDir(o.ProviderDir); err != nil {
			return fmt.Errorf("-provider-dir: %w", err)
		}
	}
	private, err := store.SocketDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(private) //nolint:errcheck // at worst it takes up room
	p := &process{
		options: o, private: private, shelf: install.Cache(filepath.Join(private, "providers")),
		log: log.New(o.Log, "", log.LstdFlags|log.LUTC),
	}
	if p.api, err = listen(private, o.Listen, "-listen"); err != nil {
		return err
	}
	defer p.api.Close()
	defer p.export.close()
	if p.store, err = store.Connect(ctx, o.Backend); err != nil {
		return err
	}
	defer p.store.Close()
	p.sender = notice.NewSender(p.log)
	defer p.sender.Close(linger)

	if err := p.store.ServeHalts(p.haltRelayed); err != nil {
		return err
	}
	if err := p.store.CheckPermissions(ctx); err != nil {
		return fmt.Errorf("joining %s: %w", o.Backend, err)
	}
	defer p.serveProxies(ctx)()

	favourBatches()
	p.log.Printf("process %d listens on %s, for %s", os.Getpid(), p.api.URL(), o.Backend)
	t := &tenure{process: p}
	go p.serveAPI(func() (func(), bool) { return func() {}, true }, t.ready)
	return t.run(ctx)
}

// tenure is a process's time in a cluster: one incarnation after another.
type tenure struct {
	*process
	pulse atomic.Pointer[pulse]
}

func (t *tenure) ready() error {
	if p := t.pulse.Load(); p != nil {
		return p.ready()
	}
	return errors.New("it has not joined the workspace")
}

// run fails only for a workspace that has been upgraded, which no waiting will cure.
func (t *tenure) run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	staying, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	go func() {
		for _, obey := range []func(os.Signal){
			func(sig os.Signal) { leave(fmt.Errorf("got the signal %q", sig)) },
			func(os.Signal) { stop(errSecondSignal) },
		} {
			select {
			case sig := <-t.options.Signals:
				obey(sig)
			case <-ctx.Done():
			}
		}
	}()
	for said := ""; staying.Err() == nil; sleep(staying, rejoinPause) {
		switch err := t.incarnate(ctx, staying); {
		case errors.Is(err, state.ErrNewerFormat):
			return err
		case err == nil:
			said = ""
		case staying.Err() == nil && err.Error() != said:
			said = err.Error()
			t.log.Printf("waiting for the store: %v", err)
		}
	}
	return nil
}

// incarnate lives under one id, to its end. It returns an error only if it could not begin.
func (t *tenure) incarnate(ctx, staying context.Context) error {
	if err := t.store.Reopen(staying); err != nil {
		return err
	}
	if err := t.store.CheckPermissions(staying); err != nil {
		return err
	}
	a := t.newAgent()
	living, end := context.WithCancel(ctx)
	defer end()
	// Until it has begun, there is nothing to hand over.
	begun := context.AfterFunc(staying, end)
	c, err := a.newCandidate(living)
	if err == nil {
		err = c.member.pulse.checkClock(living)
	}
	if !begun() || err != nil {
		return err
	}
	m := c.member
	t.pulse.Store(m.pulse)
	a.log.Printf("agent %s has joined", a.id)

	group, working := errgroup.WithContext(living)
	group.Go(func() error { return c.run(working) })
	m.start(working, group)
	group.Go(func() error { return m.pulse.watchClock(working) })
	group.Go(func() error { return a.watchRoom(working) })
	group.Go(func() error { return a.leave(working, staying, m.pulse) })
	if err = group.Wait(); ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	end()
	t.pulse.Store(nil)
	if errors.Is(err, errIdle) {
		a.log.Printf("agent %s has left", a.id)
	} else {
		a.log.Printf("agent %s has stopped sending: %v", a.id, err)
	}
	m.signOff(staying, err)
	return nil
}
