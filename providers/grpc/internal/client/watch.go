package client

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/traffic"
)

// streamWatch is what the grpc package's events have shown of one stream. The stream's context holds it.
type streamWatch struct {
	mu sync.Mutex
	// gotStatus is set when the server sends the call's status. The call's error does not show that, because the grpc
	// package also creates statuses of its own.
	gotStatus bool
	conn      *countingConn
	requestID exchange.RequestID // the reply's
}

type watchKey struct{}

func (w *streamWatch) hasStatus() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.gotStatus
}

func (w *streamWatch) replyID() exchange.RequestID {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requestID
}

// connection is nil until the stream has begun.
func (w *streamWatch) connection() *countingConn {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.conn
}

// takeBytes returns the bytes of the watched stream's frames.
func (w *streamWatch) takeBytes(stream grpc.ClientStream) traffic.Bytes {
	if conn := w.connection(); conn != nil {
		return conn.take(streamID(stream), time.Now())
	}
	return traffic.Bytes{}
}

// peekBytes is like takeBytes, for a stream that goes on.
func (w *streamWatch) peekBytes(stream grpc.ClientStream) traffic.Bytes {
	if conn := w.connection(); conn != nil {
		return conn.peek(streamID(stream))
	}
	return traffic.Bytes{}
}

// streamID returns the id of a stream on its HTTP/2 connection, or zero. The grpc package does not export it.
func streamID(stream grpc.ClientStream) uint32 {
	v := reflect.ValueOf(stream)
	for i := range pathToID {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return 0
		}
		v = pathToID[i].of(v)
	}
	if !v.CanUint() {
		return 0
	}
	return uint32(v.Uint()) //nolint:gosec // the field is a uint32
}

// pathToID lists the fields that lead from a grpc.ClientStream to its id.
var pathToID = [...]cachedField{
	{name: "ClientStream"}, {name: "attempt"}, {name: "transportStream"}, {name: "Stream"}, {name: "id"},
}

// cachedField is a field of one struct type. It keeps the field's index, since FieldByName is slow.
type cachedField struct {
	name  string
	index atomic.Pointer[[]int]
}

func (f *cachedField) of(v reflect.Value) reflect.Value {
	if f.index.Load() == nil {
		field, found := v.Type().FieldByName(f.name)
		if !found {
			return reflect.Value{}
		}
		f.index.Store(new(field.Index))
	}
	return v.FieldByIndex(*f.index.Load())
}

// watcher passes the grpc package's events to the streamWatch of their stream.
type watcher struct{}

func (watcher) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (watcher) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (watcher) HandleConn(context.Context, stats.ConnStats)                       {}

func (watcher) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch event.(type) {
	case *stats.OutHeader, *stats.InHeader, *stats.InTrailer:
		if w, ok := ctx.Value(watchKey{}).(*streamWatch); ok {
			w.note(event)
		}
	}
}

func (w *streamWatch) note(event stats.RPCStats) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch e := event.(type) {
	case *stats.OutHeader:
		address, _ := e.LocalAddr.(connAddr)
		w.conn = address.conn
	case *stats.InHeader:
		w.requestID.OfferAll(e.Header)
	case *stats.InTrailer:
		w.requestID.OfferAll(e.Trailer)
		w.gotStatus = true
	}
}
