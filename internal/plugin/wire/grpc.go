package wire

import (
	"context"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"github.com/simload/simload/plugins/proto"
)

const (
	// maxMessageBytes is the size of the largest message that either side accepts.
	maxMessageBytes = 64 << 20
	// splitBytes is the size at which the Outbox starts a new message.
	splitBytes = 1 << 20
	// MaxValueBytes is the size of the largest arguments or result. It leaves room for a message's earlier content.
	MaxValueBytes = maxMessageBytes - 2*splitBytes
	// windowBytes is gRPC's flow-control window. It is fixed, because gRPC otherwise pings after most messages to size it.
	windowBytes = 4 << 20
	// A call's final reply waits behind the queued messages of streaming actions. These limits keep that queue short: the
	// first bounds what the engine has yet to read, and the second what the provider has yet to send.
	replyWindowBytes  = 128 << 10
	backpressureBytes = 32 << 10
)

// PluginName is the name of the provider in go-plugin's set of plugins.
const PluginName = "provider"

// Handshake is go-plugin's handshake, for both ends.
var Handshake = plugin.HandshakeConfig{
	ProtocolVersion: proto.Major, MagicCookieKey: proto.CookieKey, MagicCookieValue: proto.CookieValue,
}

// Plugins returns go-plugin's set of plugins. simload passes a nil server, and gets a *grpc.ClientConn as the plugin.
func Plugins(server proto.ProviderServer) plugin.PluginSet {
	return plugin.PluginSet{PluginName: &grpcPlugin{server: server}}
}

type grpcPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	server proto.ProviderServer
}

func (p *grpcPlugin) GRPCServer(_ *plugin.GRPCBroker, g *grpc.Server) error {
	proto.RegisterProviderServer(g, p.server)
	return nil
}

func (*grpcPlugin) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}

// Message is an encoded Batch or Replies. A received Message owns its memory.
type Message []byte

// codec passes a *Message through unchanged, and leaves other types to protobuf.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if m, ok := v.(*Message); ok {
		return mem.BufferSlice{mem.Copy(*m, mem.DefaultBufferPool())}, nil
	}
	return c.CodecV2.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if m, ok := v.(*Message); ok {
		*m = data.Materialize()
		return nil
	}
	return c.CodecV2.Unmarshal(data, v)
}

// ServerOptions set up the provider's end of the connection.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.StaticStreamWindowSize(windowBytes),
		grpc.StaticConnWindowSize(windowBytes),
	}
}

// DialOptions set up the engine's end of the connection.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec()), grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithStaticStreamWindowSize(replyWindowBytes),
		grpc.WithStaticConnWindowSize(windowBytes),
	}
}
