// Package agent wires a runner and a coordinator to the store, and keeps the
// heartbeat that allows it to send. The rules are theirs; it has none of its own.
package agent

import (
	"errors"
	"log"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	notice "github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/plugin/install"
)

var errIdle = errors.New("nothing is left to run")

// process is what outlasts an incarnation.
type process struct {
	// options are zero for the embedded agent, and folder and socket for any other.
	options JoinOptions
	folder  datadir.Folder
	socket  *store.Socket
	// private is a folder for the providers' sockets.
	private string

	store   *store.Store
	shelf   install.Cache
	api     *served
	export  export
	proxies proxies
	log     *log.Logger
	sender  *notice.Sender
	// signals counts those that asked the embedded agent to end.
	signals atomic.Int32
	// heartbeatTimeout is the workspace's, as last heard.
	heartbeatTimeout atomic.Int64
	// brakes counts the halts that are overdue. While there is one, beating, the latest pulse, gives no permit.
	brakes  atomic.Int32
	beating atomic.Pointer[pulse]
}

// agent is one incarnation of a process.
type agent struct {
	*process
	id string
	// since is when it began to have the right to send.
	since time.Time
}

func (p *process) newAgent() *agent { return &agent{process: p, id: uuid.NewString()[:8]} }

func (p *process) timeout() time.Duration { return time.Duration(p.heartbeatTimeout.Load()) }

// notify leaves a signal in a channel with room for one, unless one is there.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
