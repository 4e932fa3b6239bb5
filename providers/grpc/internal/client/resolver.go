package client

import (
	"context"
	"strings"
	"time"

	_ "google.golang.org/genproto/googleapis/rpc/errdetails" // registers the standard error details
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/simload/simload/plugins/sdk"
)

// resolver finds the type of each Any in one message. It looks in the method's
// files, then among the standard types, and then asks the server's reflection.
type resolver struct {
	*dynamicpb.Types
	ctx     context.Context //nolint:containedctx // protojson passes none
	server  *serverTypes
	channel *channel
	// waitUntil bounds the waits for all of the message's types together.
	waitUntil time.Time
	// unknown is the last type that was not found. lookupErr is the last error in asking the server for a type.
	unknown   protoreflect.FullName
	lookupErr error
}

// FindMessageByURL never fails: it returns opaqueType for a type that it cannot find.
func (r *resolver) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	name := protoreflect.FullName(url[strings.LastIndex(url, "/")+1:])
	if found, err := r.FindMessageByName(name); err == nil {
		return found, nil
	}
	if name.Parent() == "google.protobuf" || name.Parent() == "google.rpc" {
		if found, err := protoregistry.GlobalTypes.FindMessageByName(name); err == nil {
			return found, nil
		}
	}
	found, err := r.await(r.server.find(r.ctx, r.channel, name))
	if found != nil {
		return found, nil
	}
	r.unknown = name
	if err != nil {
		r.lookupErr = err
	}
	return opaqueType{}, nil
}

// await waits for a lookup for at most half of the call's remaining time, so that a slow lookup cannot time it out.
func (r *resolver) await(l *typeLookup) (protoreflect.MessageType, error) {
	select {
	case <-l.done:
		return l.found, l.err
	default:
	}
	began := time.Now()
	if r.waitUntil.IsZero() {
		wait := lookupTimeout
		if deadline, bounded := r.ctx.Deadline(); bounded {
			wait = min(wait, deadline.Sub(began)/2)
		}
		r.waitUntil = began.Add(wait)
	}
	ctx, cancel := context.WithDeadline(r.ctx, r.waitUntil)
	defer cancel()
	defer func() { sdk.Queued(r.ctx, time.Since(began)) }()
	select {
	case <-l.done:
		return l.found, l.err
	case <-ctx.Done():
		return nil, errSlowLookup
	}
}
