package host

import (
	"fmt"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
)

// link is a connection that carries calls and replies: one stream's pipes, or the gRPC stream that several share.
type link struct {
	outbox     *wire.Outbox
	in         wire.ReplyReceiver
	deliver    func([]call.Reply)
	closeWrite func() error
	release    func() // frees the connection
	lastReply  lastResponse
}

// startLink starts to send and receive, unless the process is shutting down.
func (p *Process) startLink(l *link) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ending {
		l.release()
		return p.stoppedError()
	}
	p.links = append(p.links, l)
	go func() {
		// If sending fails, receiving fails too and reports the cause.
		if err := l.outbox.Drain(); err == nil {
			_ = l.closeWrite()
		}
	}()
	p.receivers.Go(func() {
		p.endLink(l.receive())
		l.release()
	})
	return nil
}

func (l *link) receive() error {
	var replies []call.Reply
	for {
		var err error
		if replies, err = l.in.ReceiveReplies(replies[:0]); err != nil {
			return err
		}
		l.lastReply.mark()
		l.deliver(replies)
		clear(replies)
	}
}

// endLink records why a link has ended, if it is the first.
func (p *Process) endLink(err error) {
	p.endOnce.Do(func() {
		p.linkErr = err
		close(p.linkEnded)
	})
}

func (p *Process) isEnding() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ending
}

func (p *Process) stoppedError() error { return fmt.Errorf("provider %q has stopped", p.name) }
