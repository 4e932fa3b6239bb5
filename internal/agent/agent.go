// Package agent wires a runner and a coordinator to the store, and keeps the
// heartbeat that allows it to send. The rules are theirs; it has none of its own.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/install"
	"github.com/simload/simload/internal/model"
	notice "github.com/simload/simload/internal/notify"
	"github.com/simload/simload/internal/store"
)

const (
	// HeartbeatTimeout is how long an agent with the embedded store may go on
	// sending after its last heartbeat.
	HeartbeatTimeout = 3 * time.Second

	// lostAfter is how long an agent may have been away, frozen or asleep, and
	// still take up its runs again.
	lostAfter = 30 * time.Second

	// startLead gives the one agent time to hear of a run before its first arrival is due.
	startLead = 30 * time.Millisecond

	// firstCommand is how long a new agent waits for the command that started it.
	firstCommand = 10 * time.Second

	idleCheck = 20 * time.Millisecond
)

var errIdle = errors.New("nothing is left to run")

type agent struct {
	id     string
	folder store.Folder
	store  *store.Store
	socket *store.Socket
	shelf  install.Shelf
	api    *api
	log    *log.Logger
	sender *notice.Sender
	// signals counts those that asked the agent to end.
	signals atomic.Int32
}

// Serve runs the agent of a data folder until nothing is left to run or serve.
// It returns at once if the folder has an agent already. The first signal
// drains every run, and the second halts.
func Serve(ctx context.Context, folder store.Folder, signals <-chan os.Signal, logTo io.Writer) error {
	logger := log.New(logTo, "", log.LstdFlags|log.LUTC)
	sender := notice.NewSender(logger)
	// This comes last, so that no command and no other agent waits for a webhook.
	defer sender.Close(linger)
	s, err := Open(ctx, folder, firstCommand)
	if err != nil {
		return err
	}
	defer s.Close()
	if !s.Held() {
		return nil
	}
	a := &agent{id: uuid.NewString()[:8], folder: folder, store: s, shelf: install.Shelf(folder.Providers()), log: logger, sender: sender}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	k, err := a.newKeeper(ctx)
	if err != nil {
		return err
	}
	if a.api, err = listen(folder); err != nil {
		return err
	}
	defer a.api.Close()
	if a.socket, err = folder.Serve(s); err != nil {
		return fmt.Errorf("serving the store: %w", err)
	}
	defer a.socket.Close()

	favourBatches()
	a.log.Printf("agent %s started as process %d", a.id, os.Getpid())
	if err = a.work(ctx, k, signals); !errors.Is(err, errIdle) {
		return err
	}
	a.log.Printf("agent %s is done: %v", a.id, err)
	return s.RemoveAgent(ctx, a.id)
}

func (a *agent) work(ctx context.Context, k *keeper, signals <-chan os.Signal) error {
	group, ctx := errgroup.WithContext(ctx)
	// The coordinator must be listening before this agent's first sample or heartbeat.
	c, err := a.newCoordination(ctx)
	if err != nil {
		return err
	}
	m := a.newMember()
	c.program = m.program
	n, err := a.newNotices(ctx, m)
	if err != nil {
		return err
	}
	group.Go(func() error { return n.run(ctx) })
	group.Go(func() error { return c.run(ctx) })
	group.Go(func() error { return k.run(ctx, m.program) })
	group.Go(func() error { return m.pulse.run(ctx) })
	group.Go(func() error { return m.courier.run(ctx) })
	group.Go(func() error { return m.run(ctx) })
	group.Go(func() error { return a.keepSchedules(ctx) })
	group.Go(func() error { return a.obey(ctx, signals) })
	group.Go(func() error { return a.awaitIdle(ctx, c, k) })
	group.Go(func() error { return a.upkeep(ctx) })
	group.Go(func() error { return a.watchDisk(ctx, a.folder.Room) })
	go a.serveAPI()
	return group.Wait()
}

func (a *agent) obey(ctx context.Context, signals <-chan os.Signal) error {
	for halt := false; ; halt = true {
		select {
		case <-ctx.Done():
			return nil
		case sig := <-signals:
			a.signals.Add(1)
			stop := model.Stop{Reason: fmt.Sprintf("its agent got the signal %q", sig), Early: true, Halt: halt}
			_, err := a.store.Change(ctx, func(w *model.Workspace) error {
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
func (a *agent) finished(state *store.State) bool {
	if a.signals.Load() == 0 {
		return state.Idle()
	}
	for _, p := range state.Pools {
		if p.Busy {
			return false
		}
	}
	return state.RunsEnded()
}

// awaitIdle ends the agent when it is not needed, or its data is gone.
func (a *agent) awaitIdle(ctx context.Context, c *coordination, k *keeper) error {
	began := time.Now()
	for {
		pause := idleCheck
		if !c.idle.Load() || !k.idle.Load() {
			pause = 10 * idleCheck
		}
		select {
		case <-ctx.Done():
			return nil
		case <-c.fellIdle:
		case <-k.fellIdle:
		case <-time.After(pause):
		}
		if !a.socket.Intact() {
			return errors.New("halted, because the data folder, or a part of it, was deleted")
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
