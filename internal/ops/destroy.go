package ops

import (
	"context"
	"errors"
	"time"

	"github.com/simload/simload/internal/model"
)

// destroy drains every run, or those of the plan's targets, gives back and
// restores their pools, closes the dependencies, and lifts a halt.
// It is never stale: whatever is running when it is called is what it stops.
func (w *Workspace) destroy(ctx context.Context, p *Plan, o ApplyOptions) (*Outcome, error) {
	s, err := w.open(ctx)
	if errors.Is(err, errNoStore) {
		return &Outcome{}, nil
	} else if err != nil {
		return nil, err
	}
	var waits []*wait
	var pools []string
	var dependencies formerOrders
	_, err = s.Change(ctx, func(ws *model.Workspace) error {
		state, err := s.Read(ctx)
		if err != nil {
			return err
		}
		ws.Serial, ws.HaltedAt, waits = ws.Serial+1, time.Time{}, nil
		p.disarm(ws)
		pools, dependencies = closePools(ws, state, p.pools), p.orderDependencies(ws, "")
		for i := range ws.Orders {
			order := &ws.Orders[i]
			if _, targeted := p.Simulation(order.Simulation); !targeted && len(p.desired.Only) > 0 {
				continue
			}
			if order.Ask(model.Stop{Reason: "destroyed", Early: order.Ends}); !state.Run(order).Phase.Ended() {
				waits = append(waits, &wait{run: order.Run, until: ended})
			}
		}
		return nil
	})
	if err != nil {
		defer s.Close()
		return nil, w.blameAgent(s, err)
	}
	if s.Held() && len(pools) > 0 {
		// Only an agent can restore. It starts no load: every order has been stopped.
		s.Close()
		if s, err = w.reachAgent(ctx); err != nil {
			return nil, err
		}
	}
	f := &follower{workspace: w, store: s, options: o, waits: waits, pools: pools, dependencies: dependencies, destroys: true}
	return f.follow(ctx, func() {})
}
