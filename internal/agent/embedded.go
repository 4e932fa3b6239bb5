package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/cluster/store/datadir"
	notice "github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

const (
	// startLead gives the one agent time to hear of a run before its first arrival is due.
	startLead = 30 * time.Millisecond

	// firstCommand is how long a new agent waits for the command that started it.
	firstCommand = 10 * time.Second

	idleCheck = 20 * time.Millisecond

	// lastLook is how long an idle agent stays for an open dashboard to show how the runs ended.
	lastLook = 3 * time.Second
)

// Serve runs the agent of a data folder until nothing is left to run or serve.
// It returns at once if the folder has an agent already. The first signal
// drains every run, and the second halts.
func Serve(ctx context.Context, folder datadir.Folder, signals <-chan os.Signal, logTo io.Writer) error {
	logger := log.New(logTo, "", log.LstdFlags|log.LUTC)
	sender := notice.NewSender(logger)
	// This comes last, so that no command and no other agent waits for a webhook.
	defer sender.Close(linger)
	s, err := Open(ctx, folder, firstCommand)
	if err != nil {
		return err
	}
	defer s.Close()
	if !s.OwnsServer() {
		return nil
	}
	a := (&process{folder: folder, store: s, shelf: install.Cache(folder.ProvidersDir()), log: logger, sender: sender}).newAgent()
	if a.api, err = listen(string(folder), os.Getenv("SIMLOAD_LISTEN"), "SIMLOAD_LISTEN"); err != nil {
		return err
	}
	a.api.lasting = true // the data folder keeps it
	defer a.api.Close()
	defer a.export.close()
	closeProxies := a.serveProxies(ctx)
	err = a.work(ctx, signals)
	closeProxies()
	if a.socket != nil {
		defer a.socket.Close()
	}
	if !errors.Is(err, errIdle) {
		return err
	}
	a.log.Printf("agent %s is done: %v", a.id, err)
	return s.RemoveAgent(ctx, a.id)
}

// work is the embedded agent's: a cluster of one, which wins its election at once.
func (a *agent) work(ctx context.Context, signals <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	c, err := a.newCandidate(ctx)
	if err != nil {
		return err
	}
	if err := a.store.ServeKeys(); err != nil {
		return fmt.Errorf("serving keys: %w", err)
	}
	if err := c.member.serveEnvironments(); err != nil {
		return fmt.Errorf("serving env(): %w", err)
	}
	// The leader must be listening before the first command, sample or heartbeat.
	c.seated = func(l *leader) (err error) {
		if a.socket, err = a.store.Serve(); err != nil {
			return fmt.Errorf("serving the store: %w", err)
		}
		a.private = a.socket.Dir()
		favourBatches()
		a.log.Printf("agent %s started as process %d", a.id, os.Getpid())
		c.member.start(ctx, group)
		group.Go(func() error { return c.member.recoverFromLapses(ctx) })
		group.Go(func() error { return a.obey(ctx, signals) })
		group.Go(func() error { return a.awaitIdle(ctx, l.coordination, l.keeper) })
		group.Go(func() error { return a.watchDisk(ctx, a.folder.CheckFreeSpace) })
		go a.serveAPI(a.socket.KeepOpen, c.member.pulse.ready)
		return nil
	}
	group.Go(func() error { return c.run(ctx) })
	return group.Wait()
}

func (a *agent) obey(ctx context.Context, signals <-chan os.Signal) error {
	for halt := false; ; halt = true {
		select {
		case <-ctx.Done():
			return nil
		case sig := <-signals:
			a.signals.Add(1)
			stop := state.Stop{Reason: fmt.Sprintf("its agent got the signal %q", sig), Early: true, Halt: halt}
			_, err := a.store.UpdateWorkspace(ctx, func(w *state.Workspace) error {
				w.LoseSchedules()
				w.StopAll(stop)
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
}

// finished reports whether the agent may end. After a signal it stays only to
// restore the pools, and not to serve them.
func (a *agent) finished(state *state.Records) bool {
	if a.signals.Load() == 0 {
		return state.Idle()
	}
	return atRest(state)
}

func atRest(state *state.Records) bool {
	for _, p := range state.Pools {
		if p.Busy {
			return false
		}
	}
	return state.RunsEnded()
}

// awaitIdle ends the agent when it is not needed, or its data is gone.
func (a *agent) awaitIdle(ctx context.Context, c *coordination, k *keeper) error {
	began, busy := time.Now(), time.Now()
	for {
		pause := idleCheck
		if !c.idle.Load() || !k.idle.Load() {
			pause, busy = 10*idleCheck, time.Now()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-c.fellIdle:
		case <-k.fellIdle:
		case <-time.After(pause):
		}
		if !a.socket.VerifyFolder() {
			return errors.New("halted, because the data folder, or a part of it, was deleted or damaged")
		}
		if time.Since(busy) < lastLook && a.signals.Load() == 0 && a.api.ViewedWithin(lastLook) {
			continue
		}
		if c.idle.Load() && k.idle.Load() && a.socket.CloseIfUnused(func(used bool) bool {
			if !used && time.Since(began) < firstCommand {
				return false
			}
			// The coordinator may not have heard of an order yet; the store has.
			state, err := a.store.Read(ctx)
			return err == nil && a.finished(state)
		}) {
			return errIdle
		}
	}
}
