package client

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

// describeRequest describes the call before it is sent, in case it gets no further.
func (x *rpc) describeRequest(ctx context.Context, method methodName, md metadata.MD) {
	x.requestID.OfferAll(md)
	name := strings.TrimPrefix(string(method), "/")
	x.attempt = sdk.Attempt{Method: name, URL: "grpc://" + x.channel.address + "/" + name, RequestID: x.requestID.Value}
	sdk.Describe(ctx, x.attempt)
}

// describeReply adds the reply to the call's description.
func (x *rpc) describeReply(ctx context.Context) {
	x.attempt.RequestID = x.requestID.Or(x.watch.replyID())
	x.attempt.Reply = exchange.WholeCharacters(cmp.Or(x.result.StatusMessage, string(x.result.JSON)))
	sdk.Describe(ctx, x.attempt)
}
