package hclspec

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
)

var gitSources = map[string][3]string{
	"git::https://example.com/a.git//x/y?ref=v1.2": {"https://example.com/a.git", "x/y", "v1.2"},
	"git::ssh://git@example.com:22/a.git":          {"ssh://git@example.com:22/a.git", ".", ""},
	"git::git@example.com:team/a.git//x/?ref=f/b":  {"git@example.com:team/a.git", "x", "f/b"},
	"git::file:///srv/my repo//x":                  {"file:///srv/my repo", "x", ""},
	"git::/srv/a.git?ref=0123abc":                  {"/srv/a.git", ".", "0123abc"},
	"git::../a.git//x":                             {"teams/a.git", "x", ""},
	"git::../../-a":                                {"./-a", ".", ""},
	"git::../../a:b":                               {"./a:b", ".", ""},
	"git::":                                        {},
	"git::a?ref=":                                  {},
	"git::a?ref=--force":                           {},
	"git::a?ref=+a:b":                              {},
	"git::a?ref=v1&depth=1":                        {},
	"git::a?ref=v1//x":                             {},
	"git::a//x/../..":                              {},
	"git::-oProxyCommand=x:y":                      {},
	"git::https://user:pw@example.com/a":           {},
	"git::HTTPS://token@example.com/a":             {},
	"git::ssh://user:pw@example.com/a":             {},
}

func TestGitSources(t *testing.T) {
	for text, want := range gitSources {
		r, folder, err := parseGitSource(text, "teams/shop/main.sim.hcl")
		if got := [3]string{r.URL, folder, r.Ref}; got != want || (err != nil) != (want[0] == "") {
			t.Errorf("%s gives %q (%v), want %q", text, got, err, want)
		}
	}
}

// FuzzGitSource holds that nothing in a source becomes an option of git, or leads out of the repository.
func FuzzGitSource(f *testing.F) {
	var corpus []string
	for text := range gitSources {
		corpus = append(corpus, text)
	}
	slices.Sort(corpus)
	fuzztest.Run(f, 5000, corpus, func(t *testing.T, text string) {
		r, folder, err := parseGitSource(text, "main.sim.hcl")
		isOption := strings.HasPrefix(r.URL, "-") || strings.HasPrefix(r.Ref, "-")
		if err == nil && (r.URL == "" || isOption || !filepath.IsLocal(folder)) {
			t.Errorf("%q gives %q and %q", text, r, folder)
		}
	})
}
