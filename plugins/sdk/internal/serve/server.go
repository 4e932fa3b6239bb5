package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

// Server is the gRPC service of one provider, and holds what its streams share. On the path of a call, a stream only
// reads from it, unless the handler asks for a client's values or for memory.
type Server struct {
	proto.UnimplementedProviderServer
	definition  *Definition
	templates   sync.Map // from a uint32 id to a *template
	halted      atomic.Bool
	memorySlots chan struct{} // a semaphore, with an element for each call that AwaitMemory has admitted
	clients     clientValues
	closers     closers
	ended       chan error // receives the outcome when the last stream ends

	// mu is taken before any stream's lock.
	mu        sync.Mutex
	instance  *instance // the provider under its current settings
	streams   map[*stream]bool
	streamErr error
}

// NewServer returns a provider's server, or the errors in its declaration. The gRPC server needs wire.ServerOptions.
func NewServer(declared Declaration) (*Server, error) {
	d := declared.unwrap()
	if err := errors.Join(d.errs...); err != nil {
		return nil, fmt.Errorf("provider %q is declared wrongly, which is for its author to fix: %w", d.schema.Name, err)
	}
	s := &Server{
		definition:  d,
		ended:       make(chan error, 1),
		memorySlots: make(chan struct{}, min(maxMemorySlots, runtime.GOMAXPROCS(0))),
		streams:     map[*stream]bool{},
	}
	s.closers.returned.L = &s.closers.mu
	s.clients.closers = &s.closers
	return s, nil
}

// Run implements proto.ProviderServer.
func (s *Server) Run(run grpc.BidiStreamingServer[proto.Batch, proto.Replies]) error {
	messages := wire.GRPCStream{Stream: run}
	stream := s.addStream(messages)
	err := stream.serve(messages)
	s.removeStream(stream, err)
	return err
}

// serveControl serves each stream that simload offers, and halts when simload ends the control socket or dies.
func (s *Server) serveControl(control wire.Control) {
	for {
		conn, err := control.Accept()
		if err != nil {
			s.halt()
			return
		}
		stream := s.addStream(conn)
		go func() {
			err := stream.serve(wire.NewFrameReader(conn))
			s.removeStream(stream, errors.Join(err, conn.Close()))
		}()
	}
}

func (s *Server) addStream(out io.Writer) *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := newStream(s, out)
	added.use(s.instance)
	s.streams[added] = true
	return added
}

func (s *Server) removeStream(ended *stream, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, ended)
	if s.streamErr == nil {
		s.streamErr = err
	}
	if len(s.streams) == 0 || err != nil {
		select {
		case s.ended <- s.streamErr:
		default:
		}
	}
}

// Halt implements proto.ProviderServer.
func (s *Server) Halt(context.Context, *proto.Empty) (*proto.Empty, error) {
	s.halt()
	return &proto.Empty{}, nil
}

func (s *Server) halt() {
	// This comes first, or a waiting call could take the connection of a cancelled call, and still be sent.
	s.halted.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	for stream := range s.streams {
		stream.halt()
	}
	s.clients.closeAll()
	s.setInstance(nil)
}

// instance is the value that the provider's configure function returned. It is closed when refs reaches zero.
type instance struct {
	value   any
	closers *closers
	refs    atomic.Int32 // one for each stream that uses it, and one while it is current
}

// release drops a reference to i, which may be nil.
func (i *instance) release() {
	if i != nil && i.refs.Add(-1) == 0 {
		i.closers.closeAsync(i.value)
	}
}

// configure makes value the receiver of the calls that arrive from now on. After a halt it only closes value.
func (s *Server) configure(value any) {
	next := &instance{value: value, closers: &s.closers}
	next.refs.Store(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.halted.Load() {
		next.release()
	} else {
		s.setInstance(next)
	}
}

// setInstance replaces the current instance with next, which may be nil. The caller must hold s.mu.
func (s *Server) setInstance(next *instance) {
	for stream := range s.streams {
		stream.use(next)
	}
	s.instance.release()
	s.instance = next
}

// closers runs the Close methods of a provider's values in the background.
type closers struct {
	mu       sync.Mutex
	running  int
	returned sync.Cond
}

// closeAsync closes value, if it is an io.Closer.
func (cs *closers) closeAsync(value any) {
	if c, ok := value.(io.Closer); ok {
		cs.count(1)
		go func() {
			_ = catchPanic(c.Close)
			cs.count(-1)
		}()
	}
}

func (cs *closers) count(change int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.running += change
	cs.returned.Broadcast()
}

// wait returns when no Close is running.
func (cs *closers) wait() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for cs.running > 0 {
		cs.returned.Wait()
	}
}
