package importer

import "testing"

// wantCurl imports commands, and looks in the result as wantText does.
func wantCurl(t *testing.T, commands string, wants ...string) {
	t.Helper()
	result, err := Curl([]byte(commands), noFiles)
	if err != nil {
		t.Fatalf("%s: %v", commands, err)
	}
	wantText(t, result, wants...)
}

func TestOneCommandsOptionsLeaveTheOthersAlone(t *testing.T) {
	for commands, want := range map[string][]string{
		"curl -k https://a.test/a": {"insecure = true", "!alias", "The certificate of a.test is not checked"},
		"curl -k https://a.test/a; curl https://b.test/b": {
			`alias = "insecure" base_url = var.base_url follow_redirects = false`, `"get_a" { provider = http.insecure`, `"get_b" { url =`, "!certificate of b.test",
		},
		"curl https://a.test/a; curl -k https://b.test/b": {
			`alias = "insecure" allowed_hosts = [for url in [var.b_test_url] :`, `"get_a" { path =`, `"get_b" { provider = http.insecure`,
		},
		"curl -k https://a.test/a; curl https://a.test:8443/b":             {`"get_a" { provider = http.insecure`, `"get_b" { url =`},
		"curl -k https://a.test/a https://b.test/b":                        {"insecure = true", "!alias", "certificate of a.test", "certificate of b.test"},
		"curl -k https://a.test/a; curl https://A.test:443/b":              {"!insecure", "Left out -k for a.test"},
		"curl a.test/a; curl -L a.test/b":                                  {`alias = "redirects" base_url = var.base_url headers`, `"get_a" { path =`, `"get_b" { provider = http.redirects`, "share no cookies"},
		"curl -L a.test/a; curl b.test/b":                                  {`"get_b" { provider = http.no_redirects`, "!Only some"},
		"curl -L -c jar a.test/a; curl -b jar a.test/b":                    {"!alias", "!follow_redirects", "All of them follow redirects"},
		"curl a.test/a; curl -kL https://b.test/b; curl -k https://c.test": {`"get_b" { provider = http.insecure_redirects`, `"get_home" { provider = http.insecure url`},
	} {
		t.Run(commands, func(t *testing.T) { wantCurl(t, commands, want...) })
	}
}
