// Package sql is the built-in provider of the action sql_query.
package sql

import (
	"os"
	"strings"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/sql/internal/client"
)

// Serve runs the provider as a child process of simload, and reports version as its own. It does not return.
func Serve(version string) {
	// PGHOST and the like could send an agent's load somewhere other than the configuration says.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			_ = os.Unsetenv(name)
		}
	}
	sdk.Serve(client.Provider(version))
}
