package client

import (
	"context"
	"reflect"
	"sync"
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

// takeBytes returns the bytes of the watched stream's frames.
func (w *streamWatch) takeBytes(stream grpc.ClientStream) traffic.Bytes {
	w.mu.Lock()
	conn := w.conn
	w.mu.Unlock()
	if conn == nil {
		return traffic.Bytes{}
	}
	return conn.take(streamID(stream), time.Now())
}

// streamID returns the id of a stream on its HTTP/2 connection, or zero. The grpc package does not export it.
func streamID(stream grpc.ClientStream) uint32 {
	v := reflect.ValueOf(stream)
	for _, field := range [...]string{"ClientStream", "attempt", "transportStream", "Stream", "id"} {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return 0
		}
		v = fieldOf(v, field)
	}
	if !v.CanUint() {
		return 0
	}
	return uint32(v.Uint()) //nolint:gosec // the field is a uint32
}

// fieldIndexes has the index of each field that streamID reads, by its name, since FieldByName is slow.
var fieldIndexes sync.Map

func fieldOf(v reflect.Value, name string) reflect.Value {
	index, known := fieldIndexes.Load(name)
	if !known {
		field, found := v.Type().FieldByName(name)
		if !found {
			return reflect.Value{}
		}
		index = field.Index
		fieldIndexes.Store(name, index)
	}
	return v.FieldByIndex(index.([]int))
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
