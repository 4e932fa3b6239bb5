package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/state"
)

// A run's record grows with its agents, so they must not all read it. Instead, its writer answers each agent's request
// for its own view (state.Run.ViewOf). An agent asks only for a view that the header of a stored record names, so it
// never acts on a decision that is not in the store.
const (
	// viewHeader holds the id of the process that wrote a run's record, a space, and a digest of state.Run.AgentsView.
	viewHeader = "Simload-View"
	// viewSubject comes between the workspace's name and the writer's id. A request is a digest, a space and an agent.
	viewSubject = ".views."
	// maxViews is how many views a writer keeps, over all runs.
	maxViews = 32
	// viewTimeout is how long an agent waits for the writer, which may be frozen.
	viewTimeout = 250 * time.Millisecond
)

// viewServer keeps the agents' views of the run records that this process has written most recently.
type viewServer struct {
	id string

	mu     sync.Mutex
	recent []digestedView // oldest first
}

type digestedView struct {
	digest string
	run    *state.Run
}

// ServeViews answers agents' requests for their views of the runs that this process writes, until the store is closed.
// Call it before Campaign. Without it, agents read those records whole.
func (s *Store) ServeViews() error {
	s.views = &viewServer{id: newID()}
	_, err := s.conn.Subscribe(s.layout.Name+viewSubject+s.views.id, func(request *nats.Msg) {
		var data []byte // an empty reply sends the agent to the stored record
		digest, agent, _ := strings.Cut(string(request.Data), " ")
		if run := s.views.find(digest); run != nil {
			data, _ = json.Marshal(run.ViewOf(agent)) // it was decoded from JSON
		}
		_ = request.RespondMsg(pack("", data)) // so does no reply
	})
	return err
}

// offer keeps the views of a run, and names them in the message that is about to store it. v may be nil.
func (v *viewServer) offer(m *nats.Msg, r *state.Run) error {
	if v == nil {
		return nil
	}
	data, err := json.Marshal(r.AgentsView())
	if err != nil {
		return err
	}
	view := digestedView{digest: keyHash(string(data))}
	view.run = v.find(view.digest)
	if view.run == nil {
		if err := json.Unmarshal(data, &view.run); err != nil { // a copy, since the coordinator goes on changing r
			return err
		}
	}
	m.Header.Set(viewHeader, v.id+" "+view.digest)

	v.mu.Lock()
	defer v.mu.Unlock()
	v.recent = slices.DeleteFunc(v.recent, func(old digestedView) bool { return old.digest == view.digest })
	v.recent = append(slices.Delete(v.recent, 0, max(len(v.recent)+1-maxViews, 0)), view)
	return nil
}

func (v *viewServer) find(digest string) *state.Run {
	v.mu.Lock()
	defer v.mu.Unlock()
	if i := slices.IndexFunc(v.recent, func(view digestedView) bool { return view.digest == digest }); i >= 0 {
		return v.recent[i].run
	}
	return nil
}

// viewNamedBy returns the writer and the digest in the header of a run's record. Both are empty if it offers no view.
func viewNamedBy(m *message) (writer, digest string) {
	writer, digest, _ = strings.Cut(m.Header.Get(viewHeader), " ")
	return writer, digest
}

// requestView asks the writer of a run's record for an agent's view of it.
func (s *Store) requestView(ctx context.Context, writer, digest, agent string) (*state.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, viewTimeout)
	defer cancel()
	reply, err := s.conn.RequestWithContext(ctx, s.layout.Name+viewSubject+writer, []byte(digest+" "+agent))
	if err != nil {
		return nil, err
	}
	view := new(state.Run)
	return view, unpackInto(reply.Header, reply.Data, view)
}
