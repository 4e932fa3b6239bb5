package config

import "testing"

func TestAHostHasNoCredentialPathOrQuery(t *testing.T) {
	for target, want := range map[string]string{
		"https://user:pass@api.test/v1?key=k": "api.test",
		"http://[::1]:8080/a@b":               "[::1]:8080",
		"api.test:50051":                      "api.test:50051",
		"*.api.test":                          "*.api.test",
		"postgres://a:5432,b:5432/shop":       "a:5432,b:5432",
		"mysql://user:p/a?s%s@db:3306/shop":   "db:3306",
		"user:pass@db:3306/shop?tls=true":     "db:3306",
		"/run/service.sock":                   "/run/service.sock",
	} {
		if got := hostOf(target); got != want {
			t.Errorf("the host of %s is %q, want %s", target, got, want)
		}
	}
}
