package client

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/simload/simload/providers/internal/httptext"
)

// binarySuffix ends the name of an entry that holds bytes, which users write and read as base64.
const binarySuffix = "-bin"

var (
	runKey   = strings.ToLower(httptext.RunHeader)
	validKey = regexp.MustCompile(`^[\w.-]+$`)
	reserved = []string{"content-type", "user-agent", "te", "host", "connection", runKey}
)

// metadataMap is metadata as written in a configuration.
type metadataMap map[string]string

func (f metadataMap) Validate() error { return f.addTo(metadata.MD{}) }

func (f metadataMap) addTo(md metadata.MD) error {
	for name, value := range f {
		key := strings.ToLower(name)
		switch {
		case !validKey.MatchString(name):
			return fmt.Errorf("the name %q may hold only letters, digits, dots, dashes and underscores", name)
		case strings.HasPrefix(key, "grpc-") || slices.Contains(reserved, key):
			return fmt.Errorf("%s is set by gRPC or by simload; leave it out", key)
		case strings.HasSuffix(key, binarySuffix):
			content, err := base64.StdEncoding.DecodeString(value)
			if err != nil {
				return fmt.Errorf("the value of %s must be base64, as its name ends in -bin", key)
			}
			value = string(content)
		case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
			return fmt.Errorf("the value of %s must be printable ASCII; for anything else, use base64 and a name that ends in -bin", key)
		}
		md[key] = []string{value}
	}
	return nil
}

func flatten(md metadata.MD) map[string]string {
	flat := make(map[string]string, len(md))
	for key, values := range md {
		if strings.HasSuffix(key, binarySuffix) {
			values = slices.Clone(values)
			for i, value := range values {
				values[i] = base64.StdEncoding.EncodeToString([]byte(value))
			}
		}
		flat[key] = strings.Join(values, ", ")
	}
	return flat
}
