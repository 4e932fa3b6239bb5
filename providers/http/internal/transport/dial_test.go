package transport

import (
	"crypto/tls"
	"testing"
)

func TestEachHostIsVerifiedUnderItsOwnName(t *testing.T) {
	byHost, named := &Dialer{TLS: new(tls.Config)}, &Dialer{TLS: &tls.Config{ServerName: "shop.test"}}
	for _, host := range []string{"a.test", "a.test", "b.test", "a.test"} {
		if got := byHost.tlsFor(host + ":443").ServerName; got != host {
			t.Errorf("%s is verified as %s", host, got)
		}
		if got := named.tlsFor(host + ":443").ServerName; got != "shop.test" {
			t.Errorf("with server_name, %s is verified as %s", host, got)
		}
	}
}
