package workspacectl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/natsconn"
	"github.com/simload/simload/internal/cluster/store/streams"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

// withServers calls use with a connection to a shared store's servers, outside any workspace.
func withServers(ctx context.Context, b state.Backend, use func(context.Context, jetstream.JetStream) error) error {
	conn, err := natsconn.DialShared(b)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	js, err := jetstream.New(conn.Conn)
	if err != nil {
		return err
	}
	return conn.UnlessDenied(ctx, func(ctx context.Context) error { return use(ctx, js) })
}

// listShared finds the workspaces by their control streams, whose presence means that a workspace exists.
func listShared(ctx context.Context, b state.Backend) (names []string, err error) {
	prefix, suffix, _ := strings.Cut(streams.NewLayout("*").Control.Config.Name, "*")
	err = withServers(ctx, b, func(ctx context.Context, js jetstream.JetStream) error {
		lister := js.StreamNames(ctx)
		for stream := range lister.Name() {
			rest, hasPrefix := strings.CutPrefix(stream, prefix)
			name, hasSuffix := strings.CutSuffix(rest, suffix)
			if hasPrefix && hasSuffix && name != state.DefaultWorkspace && state.CheckWorkspaceName(name) == nil {
				names = append(names, name)
			}
		}
		return lister.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("listing the workspaces at %s: %w", strings.Join(b.Addresses(), ","), err)
	}
	slices.Sort(names)
	return slices.Insert(names, 0, state.DefaultWorkspace), nil
}

// deleteShared deletes a workspace's streams. The control stream goes last, so that a failed delete can be repeated.
func deleteShared(ctx context.Context, b state.Backend) error {
	layout := streams.NewLayout(b.Workspace)
	err := withServers(ctx, b, func(ctx context.Context, js jetstream.JetStream) error {
		for _, stream := range slices.Backward(layout.All()) {
			err := js.DeleteStream(ctx, stream.Config.Name)
			if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("deleting %s: %w", b, err)
	}
	return nil
}
