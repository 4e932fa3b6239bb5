// Package client implements the grpc provider. It calls methods described by .proto files or by the server's
// reflection, and converts messages to and from JSON.
package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/roundrobin"
)

type settings struct {
	_             struct{}            `doc:"Calls the methods of one gRPC server."`
	Address       address             `sim:"address,required,target" doc:"The server's host:port."`
	Plaintext     bool                `sim:"plaintext" doc:"Whether to connect without TLS."`
	Metadata      metadataMap         `sim:"metadata" doc:"Sent with every call, unless the action has an entry of the same name."`
	ProtoFiles    protoFiles          `sim:"proto_files,file" doc:"The services' .proto files, and all that they import but the standard ones. If unset, the server's reflection is asked."`
	Connections   connections         `sim:"connections" doc:"How many connections an agent's calls take turns over. If unset, each of its workers has one."`
	MaxReplyBytes exchange.ReplyLimit `sim:"max_reply_bytes" default:"10485760" doc:"The largest message that may be received."`
	TLS           *network.TLS        `sim:"tls,block" doc:"How connections are secured."`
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
	if n, nErr := strconv.ParseUint(port, 10, 16); err != nil || nErr != nil || n == 0 || !hostName.MatchString(host) {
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

// Provider declares the grpc provider, with simload's version.
func Provider(version string) *sdk.Provider[*Client] {
	return newProvider(version, net.DefaultResolver)
}

func newProvider(version string, r roundrobin.Resolver) *sdk.Provider[*Client] {
	p := sdk.New("grpc", version, func(_ context.Context, s settings) (*Client, error) {
		return configure(s, version, r)
	})
	sdk.Stream(p, "call", (*Client).call)
	return p
}

// Client makes calls under one set of settings.
type Client struct {
	metadata      metadata.MD
	maxReplyBytes int
	catalog       *catalog
	serverTypes   *serverTypes
	channels      *channels
}

func configure(s settings, version string, r roundrobin.Resolver) (_ *Client, err error) {
	c := &Client{metadata: metadata.MD{}, maxReplyBytes: int(s.MaxReplyBytes)}
	if err := s.Metadata.addTo(c.metadata); err != nil {
		return nil, err
	}
	c.serverTypes = &serverTypes{cache: map[protoreflect.FullName]*cachedType{}}
	if c.catalog, err = newCatalog(s.ProtoFiles, string(s.Address)); err != nil {
		return nil, err
	}
	// Start at a random address, so that load still spreads if each agent has fewer connections than there are addresses.
	dialer := roundrobin.New(r, rand.Int()) //nolint:gosec // no secret
	c.channels, err = newChannels(int(s.Connections), func() (*channel, error) { return newChannel(&s, version, dialer) })
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close closes the connections.
func (c *Client) Close() error { return c.channels.close() }
