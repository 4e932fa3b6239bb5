package hclspec

import (
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/state"
)

// The bounds of heartbeat_timeout. The maximum is how long an agent that is cut off may keep sending after a halt.
const (
	minHeartbeatTimeout = time.Second
	maxHeartbeatTimeout = 5 * time.Minute
)

// Backend is a backend block. Its file names are slash paths, absolute or relative to the configuration's folder.
type Backend struct {
	// URLs is empty if there is no block, which means the embedded store.
	URLs            []string
	Workspace       string
	CredentialsFile string
	CAFile          string
	CertFile        string
	KeyFile         string
	ServerName      string
	// HeartbeatTimeout is zero if it is not set.
	HeartbeatTimeout time.Duration
}

var backendShape = &shape{
	labels:   []string{"kind"},
	required: []string{"url"},
	optional: []string{"workspace", "credentials_file", "heartbeat_timeout"},
	blocks:   map[string]*shape{"tls": {optional: []string{"ca_file", "cert_file", "key_file", "server_name"}}},
}

// Backend returns where the configuration keeps its store. known is false if the backend block has an error or needs a
// variable that is unset. Errors elsewhere do not matter.
func (c *Config) Backend() (b Backend, known bool) { return c.backend, !c.backendUnknown }

var backendHeader = regexp.MustCompile(`(?m)^[^#\n]*\bbackend\s*("\w*"|\w*)\s*\{`)

// readBackends reads the backend blocks. Several folders may each have one, if they agree.
func (l *loader) readBackends(blocks []*Block, incomplete bool) {
	for i, b := range blocks {
		backend := l.readBackend(b)
		if i == 0 {
			l.backend = backend
		} else if !l.backendUnknown && !reflect.DeepEqual(backend, l.backend) {
			l.backendError(b.Range, "Conflicting backends",
				"Another backend is at "+syntax.Location(blocks[0].Range)+". Make the two agree, or remove one.")
		}
	}
	if len(blocks) == 0 && incomplete {
		// The part that could not be read may hold a backend block. Do not fall back to the embedded store.
		for _, file := range l.files {
			l.backendUnknown = l.backendUnknown || backendHeader.Match(file.Bytes)
		}
	}
}

func (l *loader) backendError(at hcl.Range, summary, detail string) {
	l.errorf(&at, summary, "%s", detail)
	l.backendUnknown = true
}

func (l *loader) readBackend(b *Block) Backend {
	if b.Name() != "nats" {
		l.backendError(b.LabelRanges[0], "Unknown backend",
			`The only backend is "nats". Leave the block out for the embedded store.`)
	}
	l.backendUnknown = l.backendUnknown || b.Incomplete
	backend := Backend{
		URLs:             l.backendURLs(b.Arguments["url"]),
		Workspace:        state.DefaultWorkspace,
		CredentialsFile:  l.backendFile(b.Arguments["credentials_file"]),
		HeartbeatTimeout: l.heartbeatTimeout(b.Arguments["heartbeat_timeout"]),
	}
	if name, given := l.backendText(b.Arguments["workspace"]); given {
		if err := state.CheckWorkspaceName(name); err != nil {
			l.backendError(b.Arguments["workspace"].Expr.Range(), "Invalid value", "workspace cannot be used: "+err.Error()+".")
		}
		backend.Workspace = name
	}
	for _, tls := range b.Blocks {
		backend.CAFile = l.backendFile(tls.Arguments["ca_file"])
		backend.CertFile = l.backendFile(tls.Arguments["cert_file"])
		backend.KeyFile = l.backendFile(tls.Arguments["key_file"])
		backend.ServerName, _ = l.backendText(tls.Arguments["server_name"])
		l.backendUnknown = l.backendUnknown || tls.Incomplete
		if !l.backendUnknown && (backend.CertFile == "") != (backend.KeyFile == "") {
			l.backendError(tls.Range, "Missing argument", "cert_file and key_file go together. Give both, or neither.")
		}
	}
	return backend
}

// backendValue evaluates an argument, and reports whether it is present, known and not null.
func (l *loader) backendValue(attr *hcl.Attribute) (cty.Value, bool) {
	if attr == nil {
		return cty.NilVal, false
	}
	v, _ := l.evaluate(attr.Expr, cty.NilVal).UnmarkDeep()
	l.backendUnknown = l.backendUnknown || !v.IsWhollyKnown()
	return v, v.IsWhollyKnown() && !v.IsNull()
}

func (l *loader) backendText(attr *hcl.Attribute) (text string, given bool) {
	v, given := l.backendValue(attr)
	if !given {
		return "", false
	}
	v, err := convert.Convert(v, cty.String)
	if err != nil {
		l.backendError(attr.Expr.Range(), "Invalid value", attr.Name+" must be a string.")
		return "", false
	}
	return v.AsString(), true
}

func (l *loader) backendFile(attr *hcl.Attribute) string {
	name, _ := l.backendText(attr)
	if strings.Contains(name, "\n") {
		l.backendError(attr.Expr.Range(), "Invalid value",
			attr.Name+" is a file's name, not its content, which would be stored with the configuration.")
	} else if name != "" {
		return resolvePath(attr.Range.Filename, name)
	}
	return ""
}

func (l *loader) backendURLs(attr *hcl.Attribute) []string {
	v, given := l.backendValue(attr)
	if attr == nil || !v.IsWhollyKnown() {
		return nil
	}
	if !given || v.Type() == cty.String {
		v = cty.TupleVal([]cty.Value{v})
	}
	texts, ok := asStrings(v)
	if !ok {
		l.backendError(attr.Expr.Range(), "Invalid value", `url is a string or a list of them, such as "nats://host:4222".`)
		return nil
	}
	urls, err := state.ParseURLs(texts...)
	if err != nil {
		l.backendError(attr.Expr.Range(), "Invalid value", "url cannot be used: "+err.Error()+".")
	}
	return urls
}

// heartbeatTimeout reads heartbeat_timeout. An error leaves the backend known, as the store is reachable without it.
func (l *loader) heartbeatTimeout(attr *hcl.Attribute) time.Duration {
	defer func(unknown bool) { l.backendUnknown = unknown }(l.backendUnknown)
	text, given := l.backendText(attr)
	if !given {
		return 0
	}
	d, err := value.ParseDuration(text)
	if err != nil || d < minHeartbeatTimeout || d > maxHeartbeatTimeout {
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", `heartbeat_timeout is a duration from %s to %s, such as "15s".`,
			value.FormatDuration(minHeartbeatTimeout), value.FormatDuration(maxHeartbeatTimeout))
		return 0
	}
	return d
}
