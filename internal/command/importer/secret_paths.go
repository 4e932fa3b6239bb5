package importer

import (
	"cmp"
	"slices"
	"strings"
)

var (
	// keyedPath is the start of a path whose random parts give access, even if they look like ids.
	keyedPath = lazyPattern(`(?i)(hooks?\w{0,2}|/(reset|invit|verif|confirm|activat|magic|unsubscribe|callback)[\w-]*|token|keys?|secrets?)/`)
	slackPath = lazyPattern(`/(services|workflows|triggers)/[TE][A-Z0-9]+/[A-Z0-9]+/(\d+/)?$`)
	// idOwner is a segment that an id follows: a plural, or one of Git's words.
	idOwner = lazyPattern(`^([a-z_-]{2,}[^s]s|commit|blob|tree|raw|order|product|item|user|post|id|sha\d*)$`)
)

// maxPathID is the length of the longest ids in common use that are not hexadecimal.
const maxPathID = 28

// maxPathContext bounds how much of a path is looked at for each segment.
const maxPathContext = 256

// segmentSecret returns a name for the segment of path that starts at from, or "" unless the whole segment is a secret.
func segmentSecret(path string, from int, segment string) string {
	if len(segment) < 6 {
		return ""
	}
	before := path[max(0, from-maxPathContext):from]
	previous := strings.TrimSuffix(before, "/")
	previous = percentDecoded(previous[strings.LastIndexByte(previous, '/')+1:])
	random := slices.ContainsFunc(randomRun().FindAllString(segment, -1), isRandomKey)
	switch {
	case slackPath().MatchString(before):
		return "webhook_token"
	case keyedPath().MatchString(before) && (random || uuidForm().MatchString(segment) || looksLikePassword(segment)):
		return "path_token"
	case isCredential(previous) && !hasLoginTerm(previous) && (tokenLike(segment) || looksLikePassword(segment)):
		return secretName(previous)
	case isStrongPassword(segment) && hasLoginTerm(before) && !namesLogin(segment):
		return "password"
	case !random || isStaticPath(path):
		return ""
	case idOwner().MatchString(previous) && (len(segment) <= maxPathID || hexForm().MatchString(segment)):
		return ""
	}
	return cmp.Or(shapeName(segment), "path_token")
}

func isStaticPath(path string) bool { return staticPath.MatchString(path[max(0, len(path)-16):]) }

// pathInText captures the path of a URL, or a path alone.
var pathInText = lazyPattern(`://[^/\s"'<>]+(/[^\s"'<>?#\\]*)|(?:^|[\s"'=>(])(/[a-z_][a-z0-9_.-]*/[^\s"'<>?#&\\]*)`)

// pathsIn returns the start and end of each.
func pathsIn(s string) (paths [][2]int) {
	if !strings.Contains(s, "/") {
		return nil
	}
	for _, at := range pathInText().FindAllStringSubmatchIndex(s, -1) {
		paths = append(paths, [2]int{max(at[2], at[4]), at[1]})
	}
	return paths
}

func pathSecrets(s string) (found []finding) {
	for _, at := range pathsIn(s) {
		path, from := s[at[0]:at[1]], 0
		for segment := range strings.SplitSeq(path, "/") {
			if name := segmentSecret(path, from, segment); name != "" {
				found = append(found, finding{at[0] + from, at[0] + from + len(segment), name})
			}
			from += len(segment) + 1
		}
	}
	return found
}
