package program

import "testing"

func TestOnlyTheHostOfASettingIsTakenForItsAddress(t *testing.T) {
	for setting, want := range map[string]string{
		"ada:s3cret@tcp(db:3306)/shop":         "db:3306",
		"user=ada password=s3cret host=db.one": "host=db.one",
		"127.0.0.1:9090":                       "127.0.0.1:9090",
		"ada:s3cret":                           "",
		"s3cret":                               "",
	} {
		got := ""
		if found := addressPatterns.FindStringSubmatch(setting); found != nil {
			got = found[1] + found[2] + found[3]
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", setting, got, want)
		}
	}
}
