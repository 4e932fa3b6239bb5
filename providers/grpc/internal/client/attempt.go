package client

import (
	"cmp"
	"context"
	"strings"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

// describeAttempt describes the call, however far it has come. Describing at the end is enough, since the handler
// returns as soon as its call ends.
func (x *rpc) describeAttempt(ctx context.Context, name methodName) {
	a := &x.attempt
	a.Method = strings.TrimPrefix(string(name), "/")
	if x.method != nil {
		a.URL = x.url
	} else {
		a.URL = methodURL(x.channel.address, name)
	}
	a.RequestID = x.requestID.Or(x.watch.replyID())
	a.Reply = exchange.WholeCharacters(cmp.Or(x.result.StatusMessage, string(x.result.JSON)))
	sdk.Describe(ctx, *a)
}

func methodURL(address string, name methodName) string {
	return "grpc://" + address + "/" + strings.TrimPrefix(string(name), "/")
}
