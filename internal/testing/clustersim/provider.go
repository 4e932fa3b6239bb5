package clustersim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/plugin/call"
)

// provider is a process of its own, which goes on while its agent is frozen.
type provider struct {
	*runner
	permit membership.Grant
	calls  []*attempt
}

// attempt is a call that has no reply yet.
type attempt struct {
	id   uint64
	sent bool
}

func (p *provider) take(b *call.Batch) {
	for _, c := range b.Calls {
		// The path is /ID/ITEM, and neither needs escaping.
		path := strings.Split(strings.TrimSuffix(string(c.Args), `"}`), "/")
		a, v := &attempt{id: c.ID}, visit{template: p.templates[c.Template], id: path[1], item: path[2]}
		v.holder = fmt.Sprint(p.holder, "#", c.Client)
		p.calls = append(p.calls, a)
		p.schedule(p.between(0, pick(p.world, ms, ms, ms, 20*ms)), func() { p.begin(a, v) })
	}
	for _, id := range b.Cancel {
		if i := slices.IndexFunc(p.calls, func(a *attempt) bool { return a.id == id }); i >= 0 {
			p.cancel(p.calls[i])
		}
	}
}

// begin sends a call that has waited for a connection.
func (p *provider) begin(a *attempt, v visit) {
	if p.ended() || !slices.Contains(p.calls, a) {
		return
	}
	if !p.permit.Covers(p.clock()) {
		p.cancel(a)
		return
	}
	a.sent = true
	reply := call.Reply{Status: call.StatusOK, Result: p.target.serve(v), Service: p.between(5*ms, 60*ms)}
	p.schedule(reply.Service, func() { p.reply(a, reply) })
}

func (p *provider) cancel(a *attempt) {
	if a.sent {
		p.reply(a, call.Reply{Status: call.StatusCancelled})
	} else {
		p.reply(a, call.Reply{Status: call.StatusNotSent})
	}
}

func (p *provider) reply(a *attempt, reply call.Reply) {
	if i := slices.Index(p.calls, a); i >= 0 {
		reply.ID, p.calls = a.id, slices.Delete(p.calls, i, i+1)
		p.replies = append(p.replies, reply)
		p.wakeIn(0)
	}
}

func (p *provider) halt() {
	for len(p.calls) > 0 {
		p.cancel(p.calls[0])
	}
}
