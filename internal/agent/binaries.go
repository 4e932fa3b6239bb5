package agent

import (
	"context"
	"fmt"
	"runtime"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/host"
)

// Platform is what a binary must have been built for to run here.
const Platform = runtime.GOOS + "/" + runtime.GOARCH

// binary returns an outside provider's, which has the plan's checksum. The embedded
// agent finds it where apply put it; any other has to get it first.
func (a *agent) binary(ctx context.Context, r hclspec.RequiredProvider, sources *store.Sources) (host.Binary, error) {
	kept := a.shelf.Binary(r, sources.Providers[r.Name])
	if !a.store.Shared() || kept.Verify() == nil {
		return kept, nil
	}
	if sources.Platform != Platform {
		return kept, fmt.Errorf("provider %q was built for %s, and the agent is on %s; apply from that platform", r.Name, sources.Platform, Platform)
	}
	if folder := a.options.ProviderDir; folder != "" {
		if found, err := a.shelf.AddFromFolder(r, kept.Checksum, folder); found || err != nil {
			return kept, err
		}
	}
	if !a.options.AllowDownload {
		return kept, fmt.Errorf("it lacks provider %q (checksum %.12s); start it with --allow-provider-download, or with that binary in --provider-dir", r.Name, kept.Checksum)
	}
	err := a.insist(ctx, func() error {
		content, err := a.store.Binary(ctx, kept.Checksum)
		if err != nil {
			return err
		}
		defer content.Close()
		return a.shelf.Write(kept, content)
	})
	if err != nil {
		return kept, fmt.Errorf("downloading provider %q: %w", r.Name, err)
	}
	a.log.Printf("downloaded provider %q (checksum %.12s)", r.Name, kept.Checksum)
	return kept, nil
}
