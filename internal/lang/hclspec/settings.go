package hclspec

import (
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/state"
)

// The bounds of heartbeat_timeout. The longest is how long load may outlast a halt that its agent cannot hear.
const (
	shortestHeartbeat = time.Second
	longestHeartbeat  = 5 * time.Minute
)

// Backend is a backend block. Its files are slash paths, absolute or relative
// to the configuration's folder, and are not read.
type Backend struct {
	// URLs is empty if there is no block, which means the embedded store.
	URLs            []string
	Workspace       string
	CredentialsFile string
	CAFile          string
	CertFile        string
	KeyFile         string
	ServerName      string
	// HeartbeatTimeout is zero unless it is written.
	HeartbeatTimeout time.Duration
}

var backendShape = &shape{
	labels:   []string{"kind"},
	required: []string{"url"},
	optional: []string{"workspace", "credentials_file", "heartbeat_timeout"},
	blocks:   map[string]*shape{"tls": {optional: []string{"ca_file", "cert_file", "key_file", "server_name"}}},
}

// Backend returns where the configuration keeps its store. Errors elsewhere do
// not matter; known is false if the block has one, or needs a value that is unset.
func (c *Config) Backend() (b Backend, known bool) { return c.backend, !c.backendUnknown }

var backendHeader = regexp.MustCompile(`(?m)^[^#\n]*\bbackend\s*("\w*"|\w*)\s*\{`)

// readBackends reads those of the simload blocks. Several folders may each have one, if they agree.
func (l *loader) readBackends(settings []*Block) {
	var first *Block
	for _, s := range settings {
		for _, b := range s.Blocks {
			if b.Type != "backend" {
				continue
			}
			if backend := l.readBackend(b); first == nil {
				first, l.backend = b, backend
			} else if !l.backendUnknown && !reflect.DeepEqual(backend, l.backend) {
				l.refuseBackend(b.Range, "Conflicting backends", "Another backend is at "+syntax.Location(first.Range)+". Make the two agree, or remove one.")
			}
		}
	}
	if first == nil && (l.Incomplete || slices.ContainsFunc(settings, func(s *Block) bool { return s.Incomplete })) {
		// What could not be read may hold one, and must not pass for the embedded store.
		for _, file := range l.files {
			l.backendUnknown = l.backendUnknown || backendHeader.Match(file.Bytes)
		}
	}
}

func (l *loader) refuseBackend(at hcl.Range, summary, detail string) {
	l.errorf(&at, summary, "%s", detail)
	l.backendUnknown = true
}

func (l *loader) readBackend(b *Block) Backend {
	if b.Name() != "nats" {
		l.refuseBackend(b.LabelRanges[0], "Unknown backend", `The only backend is "nats". Leave the block out for the embedded store.`)
	}
	l.backendUnknown = l.backendUnknown || b.Incomplete
	backend := Backend{
		URLs: l.backendURLs(b.Arguments["url"]), Workspace: state.DefaultWorkspace,
		CredentialsFile: l.backendFile(b.Arguments["credentials_file"]), HeartbeatTimeout: l.heartbeat(b.Arguments["heartbeat_timeout"]),
	}
	if name, given := l.backendText(b.Arguments["workspace"]); given {
		if err := state.CheckWorkspaceName(name); err != nil {
			l.refuseBackend(b.Arguments["workspace"].Expr.Range(), "Invalid value", "This will not do: "+err.Error()+".")
		}
		backend.Workspace = name
	}
	for _, tls := range b.Blocks {
		backend.CAFile = l.backendFile(tls.Arguments["ca_file"])
		backend.CertFile, backend.KeyFile = l.backendFile(tls.Arguments["cert_file"]), l.backendFile(tls.Arguments["key_file"])
		backend.ServerName, _ = l.backendText(tls.Arguments["server_name"])
		if l.backendUnknown = l.backendUnknown || tls.Incomplete; !l.backendUnknown && (backend.CertFile == "") != (backend.KeyFile == "") {
			l.refuseBackend(tls.Range, "Missing argument", "cert_file and key_file go together. Give both, or neither.")
		}
	}
	return backend
}

// backendValue evaluates an argument, and reports whether it is there, known and not null.
func (l *loader) backendValue(attr *hcl.Attribute) (cty.Value, bool) {
	if attr == nil {
		return cty.NilVal, false
	}
	v, _ := l.constant(attr.Expr, l.EvalContext()).UnmarkDeep()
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
		l.refuseBackend(attr.Expr.Range(), "Invalid value", attr.Name+" must be a string.")
		return "", false
	}
	return v.AsString(), true
}

func (l *loader) backendFile(attr *hcl.Attribute) string {
	name, _ := l.backendText(attr)
	if strings.Contains(name, "\n") {
		l.refuseBackend(attr.Expr.Range(), "Invalid value", attr.Name+" is a file's name, not its content, which would be stored with the configuration.")
	} else if name != "" {
		return beside(attr.Range.Filename, name)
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
	list, err := convert.Convert(v, cty.List(cty.String))
	if err != nil || slices.ContainsFunc(list.AsValueSlice(), cty.Value.IsNull) {
		l.refuseBackend(attr.Expr.Range(), "Invalid value", `url is a string or a list of them, such as "nats://host:4222".`)
		return nil
	}
	var texts []string
	for _, element := range list.AsValueSlice() {
		texts = append(texts, element.AsString())
	}
	urls, err := state.ParseURLs(texts...)
	if err != nil {
		l.refuseBackend(attr.Expr.Range(), "Invalid value", "url cannot be used: "+err.Error()+".")
	}
	return urls
}

// heartbeat leaves the backend known whatever it finds, since the store can be reached without it.
func (l *loader) heartbeat(attr *hcl.Attribute) time.Duration {
	defer func(unknown bool) { l.backendUnknown = unknown }(l.backendUnknown)
	text, given := l.backendText(attr)
	if !given {
		return 0
	}
	d, err := value.ParseDuration(text)
	if err != nil || d < shortestHeartbeat || d > longestHeartbeat {
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", `heartbeat_timeout is a duration from %s to %s, such as "15s".`,
			value.FormatDuration(shortestHeartbeat), value.FormatDuration(longestHeartbeat))
		return 0
	}
	return d
}

var exportShape = &shape{labels: []string{"kind"}, required: []string{"listen"}}

// Prometheus returns the host:port at which agents serve their metrics, or "" if they do not.
func (c *Config) Prometheus() string { return c.prometheus }

// readExports reads those of the simload blocks. Several folders may each have one, if they agree.
func (l *loader) readExports(settings []*Block) {
	var first *Block
	for _, s := range settings {
		for _, b := range s.Blocks {
			if b.Type != "export" {
				continue
			}
			if b.Labels[0] != "prometheus" {
				l.errorf(&b.LabelRanges[0], "Unknown export", `The only export is "prometheus".`)
			} else if address := l.listenAddress(b.Arguments["listen"]); first == nil {
				first, l.prometheus = b, address
			} else if address != l.prometheus {
				l.errorf(&b.Range, "Conflicting exports", "Another export is at %s. Make the two agree, or remove one.", syntax.Location(first.Range))
			}
		}
	}
}

// listenAddress is "" for one that is null, unknown or wrong.
func (l *loader) listenAddress(attr *hcl.Attribute) string {
	if attr == nil {
		return ""
	}
	v := l.constant(attr.Expr, l.EvalContext())
	switch {
	case !v.IsWhollyKnown() || v.IsNull():
	case v.IsMarked():
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", "listen is shown in plans and logs, so it cannot be sensitive.")
	case v.Type() != cty.String || !isHostPort(v.AsString()):
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", `listen is a host and a port from 1 to 65535, such as "127.0.0.1:9464".`)
	default:
		return v.AsString()
	}
	return ""
}

func isHostPort(address string) bool {
	u, err := url.Parse("//" + address)
	if err != nil || u.Host != address {
		return false
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return err == nil && port > 0
}
