// Package client calls gRPC methods that it knows from .proto files or from the
// server's reflection, and turns messages to and from JSON.
package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"
	"sync/atomic"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/network"
	"github.com/simload/simload/providers/internal/release"
)

type settings struct {
	_             struct{}           `doc:"Calls the methods of one gRPC server."`
	Address       address            `sim:"address,required,target" doc:"The server's host:port."`
	Plaintext     bool               `sim:"plaintext" doc:"Whether to connect without TLS."`
	Metadata      fields             `sim:"metadata" doc:"Sent with every call, unless the action has an entry of the same name."`
	ProtoFiles    protoFiles         `sim:"proto_files,file" doc:"The services' .proto files, and all that they import but the standard ones. If unset, the server's reflection is asked."`
	Connections   connections        `sim:"connections" default:"1" doc:"How many connections the calls take turns over."`
	MaxReplyBytes network.ReplyLimit `sim:"max_reply_bytes" default:"10485760" doc:"The largest message that may be received."`
	TLS           *network.TLS       `sim:"tls,block" doc:"How connections are secured."`
}

func (s *settings) Validate() error {
	if s.Plaintext && s.TLS != nil {
		return errors.New("plaintext connections have no TLS; leave out plaintext or the tls block")
	}
	return nil
}

type address string

var hostName = regexp.MustCompile(`^[\w.:-]+$`)

func (a address) Validate() error {
	host, port, err := net.SplitHostPort(string(a))
	if n, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil || n == 0 || !hostName.MatchString(host) {
		return errors.New(`must be a host and a port with no scheme, such as "127.0.0.1:50051"`)
	}
	return nil
}

type connections int32

func (n connections) Validate() error {
	if n < 1 || n > 1024 {
		return errors.New("must be between 1 and 1024")
	}
	return nil
}

// Provider declares the grpc provider.
func Provider() *sdk.Provider[*Client] { return newProvider(net.DefaultResolver) }

func newProvider(r network.Resolver) *sdk.Provider[*Client] {
	p := sdk.New("grpc", release.Version, func(_ context.Context, s settings) (*Client, error) { return configure(s, r) })
	sdk.Stream(p, "call", (*Client).call)
	return p
}

// Client makes calls under one set of settings.
type Client struct {
	metadata      fields
	maxReplyBytes int
	catalog       *catalog
	serverTypes   *serverTypes
	channels      []*channel
	turn          atomic.Uint64
}

func configure(s settings, r network.Resolver) (_ *Client, err error) {
	c := &Client{metadata: s.Metadata, maxReplyBytes: int(s.MaxReplyBytes)}
	c.serverTypes = &serverTypes{known: map[protoreflect.FullName]*knownType{}}
	if c.catalog, err = newCatalog(s.ProtoFiles); err != nil {
		return nil, err
	}
	// Agents begin at different addresses, which matters when each has fewer connections than the name has addresses.
	names := network.NewNames(r, rand.Int()) //nolint:gosec // no secret
	for range s.Connections {
		ch, err := newChannel(&s, names)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.channels = append(c.channels, ch)
	}
	return c, nil
}

// Close closes the connections.
func (c *Client) Close() (err error) {
	for _, ch := range c.channels {
		err = errors.Join(err, ch.Close())
	}
	return err
}
