package config

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
)

// loadForWorkspace loads the files for options.Workspace, and records that name in the sources.
//
// Without a name, the backend block may give one. Its argument can read variables, whose values depend on the
// workspace. So the files are loaded for the default workspace to find the name, and then again for that name.
func loadForWorkspace(fsys recorder, options hclspec.Options) (*hclspec.Config, hcl.Diagnostics) {
	cfg, diags := hclspec.Load(fsys, options)
	fsys.sources.Workspace = cfg.Workspace()
	first, known := cfg.Backend()
	if options.Workspace != "" || !known || first.Workspace == "" || first.Workspace == cfg.Workspace() {
		return cfg, diags
	}
	clear(fsys.sources.Files)
	clear(fsys.sources.Globs)
	options.Workspace = first.Workspace
	cfg, diags = loadForWorkspace(fsys, options)
	if second, known := cfg.Backend(); known && second.Workspace != first.Workspace {
		diags = diags.Append(&hcl.Diagnostic{
			Severity: hcl.DiagError, Summary: "The backend's workspace depends on itself",
			Detail: fmt.Sprintf("The backend block names workspace %s, but with that workspace's variables it names %s. "+
				"Remove the block's workspace argument, and use `simload workspace select` or -workspace.",
				first.Workspace, second.Workspace),
		})
	}
	return cfg, diags
}
