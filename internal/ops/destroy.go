package ops

import (
	"context"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
)

// Destroy drains every run, and lifts a halt. It is never stale: whatever is
// running when it is called is what it stops.
func (w *Workspace) Destroy(ctx context.Context, o ApplyOptions) (*Outcome, error) {
	if !w.folder.Exists() {
		return &Outcome{}, nil
	}
	s, err := agent.Open(ctx, w.folder, patience)
	if err != nil {
		return nil, err
	}
	var waits []*wait
	_, err = s.Change(ctx, func(ws *model.Workspace) error {
		state, err := s.Read(ctx)
		if err != nil {
			return err
		}
		ws.Serial, ws.HaltedAt, waits = ws.Serial+1, time.Time{}, unended(state, ws)
		for i := range ws.Orders {
			ws.Orders[i].Ask(model.Stop{Reason: "destroyed", Early: ws.Orders[i].Ends})
		}
		return nil
	})
	if err != nil {
		defer s.Close()
		return nil, w.blameAgent(s, err)
	}
	f := &follower{workspace: w, store: s, options: o, waits: waits}
	return f.follow(ctx, func() {})
}

// unended returns a wait for the end of each run that is still going.
func unended(state *store.State, ws *model.Workspace) (waits []*wait) {
	for i := range ws.Orders {
		if o := &ws.Orders[i]; !state.Run(o).Phase.Ended() {
			waits = append(waits, &wait{run: o.Run, until: ended})
		}
	}
	return waits
}
