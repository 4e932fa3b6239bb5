package state

// Dependency is a proxy that the service under test is pointed at. Two that are equal need the same proxy.
type Dependency struct {
	Name string `json:"name"`
	// Listen is a host and a port. The host is never empty.
	Listen string `json:"listen"`
	// Upstream is a URL, which holds no secret.
	Upstream string `json:"upstream"`
	// PreserveHost passes on the caller's Host, in place of the upstream's own.
	PreserveHost bool `json:"preserve_host,omitempty"`
	// TLS is the tls block as the provider takes it, or "". It may hold a key, so it is never stored or shown.
	TLS string `json:"-"`
}
