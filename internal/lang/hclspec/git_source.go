package hclspec

import (
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

const gitPrefix = "git::"

// Repository is a git repository at one revision, as the source of a module block names it.
type Repository struct {
	// URL is what git fetches from. A path is absolute, or relative to the configuration's folder.
	URL string
	// Ref is a tag, a branch or a commit. It is "" for the default branch.
	Ref string
}

func (r Repository) String() string {
	if r.Ref == "" {
		return r.URL
	}
	return r.URL + "?ref=" + r.Ref
}

// gitRef matches a name that git cannot take for an option or a refspec.
var gitRef = regexp.MustCompile(`^[\pL\d_][\pL\d_.+/@=-]*$`)

// parseGitSource splits "git::URL//folder?ref=TAG". mentionedIn is the file that a relative path starts from.
func parseGitSource(text, mentionedIn string) (r Repository, folder string, err error) {
	address, query, hasQuery := strings.Cut(strings.TrimPrefix(text, gitPrefix), "?")
	ref, hasRef := strings.CutPrefix(query, "ref=")
	if hasQuery && (!hasRef || !gitRef.MatchString(ref) || strings.Contains(ref, "//")) {
		return r, "", errors.New(`only ref may follow the "?", with a tag, a branch or a commit, as in ` +
			`"git::URL//folder?ref=v1.2.0"`)
	}
	scheme := ""
	if name, rest, hasScheme := strings.Cut(address, "://"); hasScheme {
		scheme, address = name+"://", rest
	}
	address, folder, _ = strings.Cut(address, "//")
	folder = path.Clean("./" + folder)
	switch {
	case address == "", strings.HasPrefix(scheme+address, "-"), strings.ContainsFunc(text, unicode.IsControl):
		return r, "", errors.New(`a repository's URL or path must follow "git::"`)
	case !filepath.IsLocal(folder):
		return r, "", errors.New(`the folder after "//" must be inside the repository`)
	case holdsLogin(scheme + address):
		return r, "", errors.New("the URL holds a password or a token, which would be written to the lock file. " +
			"Give it to git with a credential helper, or use SSH")
	}
	if scheme == "" && !isSSHAddress(address) {
		address = resolvePath(mentionedIn, address)
		if strings.HasPrefix(address, "-") || isSSHAddress(address) {
			address = "./" + address
		}
	}
	return Repository{URL: scheme + address, Ref: ref}, folder, nil
}

// isSSHAddress reports whether git takes text for one such as git@example.com:load.git, by a colon before any slash.
func isSSHAddress(text string) bool {
	host, _, _ := strings.Cut(text, "/")
	return strings.Contains(host, ":") && !filepath.IsAbs(text)
}

// holdsLogin reports whether a URL has a password. Over HTTP a user's name counts too, since it may be a token.
func holdsLogin(address string) bool {
	scheme, rest, hasScheme := strings.Cut(address, "://")
	host, _, _ := strings.Cut(rest, "/")
	if !hasScheme || !strings.Contains(host, "@") {
		return false
	}
	u, err := url.Parse(address)
	if err != nil {
		return true
	}
	_, hasPassword := u.User.Password()
	return hasPassword || strings.HasPrefix(strings.ToLower(scheme), "http")
}
