package serve

import "github.com/simload/simload/internal/plugin/call"

// Secret adds a credential to those that the call's next reply carries.
func (c *Call) Secret(name, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.secrets == nil {
		c.secrets = new([]call.Secret)
	}
	*c.secrets = append(*c.secrets, call.Secret{Name: sanitize(name), Value: value})
}

// takeSecrets returns the credentials that no reply has carried yet. The caller must hold c.mu.
func (c *Call) takeSecrets() (secrets []call.Secret) {
	if c.secrets != nil {
		secrets, c.secrets = *c.secrets, nil
	}
	return secrets
}
