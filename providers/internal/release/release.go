// Package release holds the version of simload that the built-in providers are part of.
package release

// Version is what a provider's schema gives, and UserAgent what its requests say.
var (
	Version   = "dev"
	UserAgent = "simload/dev"
)

// Set must come before any provider is declared.
func Set(version string) { Version, UserAgent = version, "simload/"+version }
