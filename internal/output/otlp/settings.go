package otlp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/plugins/sdk/network"
)

const (
	defaultTimeout = 10 * time.Second
	// defaultInterval is shorter than OpenTelemetry's minute, in which a whole run may pass.
	defaultInterval = 10 * time.Second
)

// Settings are what the block and the environment ask for together.
type Settings struct {
	// Warnings has a sentence for each variable that is ignored because its value is invalid.
	Warnings []string

	// traces and metrics are nil if the environment turns that signal off.
	traces, metrics *destination
	interval        time.Duration
	delta           bool
	resource        map[string]string
	secrets         program.SecretSet
}

// destination says where and how one signal is sent.
type destination struct {
	protocol string
	url      *url.URL
	headers  map[string]string
	timeout  time.Duration
	gzip     bool
	tls      *network.TLS
}

// ArgumentError is an invalid argument of the block. Like every error of Check and Resolve, it quotes no value.
type ArgumentError struct {
	Name   string
	Reason error
}

func (e ArgumentError) Error() string { return e.Name + " cannot be used: " + e.Reason.Error() }

// Check returns an ArgumentError for each invalid argument, joined.
func Check(block program.OTLPValues) error {
	var errs []error
	check := func(name string, err error) {
		if err != nil {
			errs = append(errs, ArgumentError{name, err})
		}
	}
	if block.Endpoint != "" {
		u, err := parseEndpoint(block.Endpoint)
		check("endpoint", err)
		if err == nil && u.Scheme == "http" && block.TLS != nil {
			check("tls", errPlainEndpoint)
		}
	}
	if block.Protocol != "" {
		check("protocol", checkProtocol(block.Protocol))
	}
	check("headers", checkHeaders(block.Headers))
	check("tls", tlsOf(block.TLS).Validate())
	return errors.Join(errs...)
}

var errPlainEndpoint = errors.New("the endpoint does not start with https://")

func parseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New(`it must be a URL that starts with http:// or https://, such as "http://127.0.0.1:4318"`)
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("its port must be from 1 to 65535")
	}
	if u.User != nil || strings.ContainsAny(text, "?#") {
		return nil, errors.New("it may hold no user, password, query or fragment; put credentials in headers")
	}
	return u, nil
}

func checkProtocol(protocol string) error {
	if protocol != program.OTLPOverHTTP && protocol != program.OTLPOverGRPC {
		return fmt.Errorf("it must be %q or %q", program.OTLPOverHTTP, program.OTLPOverGRPC)
	}
	return nil
}

func checkHeaders(headers map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if !httpguts.ValidHeaderFieldName(name) {
			return errors.New("a header's name is empty, or has a character such as a space or a colon")
		}
		if !httpguts.ValidHeaderFieldValue(headers[name]) {
			return errors.New("a header's value has a line break or another control character")
		}
	}
	return nil
}

func tlsOf(block *program.OTLPTLS) *network.TLS {
	if block == nil {
		return &network.TLS{}
	}
	content := func(f *program.File) *string {
		if f == nil {
			return nil
		}
		return new(string(f.Content))
	}
	return &network.TLS{
		CA: content(block.CA), Cert: content(block.Cert), Key: content(block.Key),
		ServerName: block.ServerName, Insecure: block.Insecure,
	}
}

// Resolve evaluates the block, and takes what it leaves out from OpenTelemetry's environment variables. The exporters'
// libraries could read those themselves, but only from this process, and the embedded agent must use the apply's.
func Resolve(export *program.OTLP, getenv program.Getenv) (*Settings, error) {
	block, err := export.Evaluate(getenv)
	if err != nil {
		return nil, err
	}
	return resolve(block, getenv)
}

func resolve(block program.OTLPValues, getenv program.Getenv) (_ *Settings, err error) {
	if err := Check(block); err != nil {
		return nil, err
	}
	r := resolver{block: block, env: environment{getenv: getenv}, secrets: block.Secrets}
	s := &Settings{resource: r.env.resource()}
	if s.traces, err = r.destination("TRACES"); err != nil {
		return nil, err
	}
	if s.metrics, err = r.destination("METRICS"); err != nil {
		return nil, err
	}
	s.interval = r.env.milliseconds(defaultInterval, "OTEL_METRIC_EXPORT_INTERVAL")
	const temporality = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"
	s.delta = r.env.oneOf([]string{"cumulative", "delta", "lowmemory"}, temporality) != "cumulative"
	s.secrets, s.Warnings = r.secrets.Sorted(), r.env.warnings
	return s, nil
}

// mask hides the secrets in a text. s may be nil.
func (s *Settings) mask(text string) string {
	if s == nil {
		return text
	}
	return redact.Text(text, s.secrets)
}

type resolver struct {
	block   program.OTLPValues
	env     environment
	secrets program.SecretSet
}

// variables returns the names of a setting's variable for one signal and for both, in that order.
func variables(signal, setting string) []string {
	return []string{"OTEL_EXPORTER_OTLP_" + signal + "_" + setting, "OTEL_EXPORTER_OTLP_" + setting}
}

func variableError(name string, err error) error {
	return fmt.Errorf("the environment variable %s cannot be used: %w", name, err)
}

// destination takes "TRACES" or "METRICS". It returns nil if that signal is off.
func (r *resolver) destination(signal string) (d *destination, err error) {
	_, exporter := r.env.first("OTEL_" + signal + "_EXPORTER")
	if r.env.isTrue("OTEL_SDK_DISABLED") || strings.EqualFold(exporter, "none") {
		return nil, nil
	}
	name, protocol := r.env.first(variables(signal, "PROTOCOL")...)
	d = &destination{
		protocol: cmp.Or(r.block.Protocol, strings.ToLower(protocol), program.OTLPOverHTTP),
		timeout:  r.env.milliseconds(defaultTimeout, variables(signal, "TIMEOUT")...),
		gzip:     r.env.oneOf([]string{"none", "gzip"}, variables(signal, "COMPRESSION")...) == "gzip",
	}
	if err := checkProtocol(d.protocol); err != nil {
		return nil, variableError(name, err)
	}
	if d.url, err = r.endpoint(signal, d.protocol); err != nil {
		return nil, err
	}
	if d.headers, err = r.headers(signal); err != nil {
		return nil, err
	}
	switch {
	case d.url.Scheme == "https":
		d.tls, err = r.tls(signal)
	case r.block.TLS != nil:
		err = ArgumentError{"tls", errPlainEndpoint}
	}
	return d, err
}

func (r *resolver) endpoint(signal, protocol string) (*url.URL, error) {
	names, overGRPC := variables(signal, "ENDPOINT"), protocol == program.OTLPOverGRPC
	name, text := r.env.first(names...)
	switch {
	case r.block.Endpoint != "":
		name, text = "", r.block.Endpoint
	case text == "" && overGRPC:
		text = "http://localhost:4317"
	case text == "":
		text = "http://localhost:4318"
	case strings.Contains(text, "://") || !overGRPC:
	case r.env.isTrue(variables(signal, "INSECURE")...):
		text = "http://" + text
	default:
		text = "https://" + text
	}
	u, err := parseEndpoint(text)
	if err != nil {
		return nil, variableError(name, err) // Check has accepted the block's
	}
	if name == names[0] || overGRPC {
		return u, nil
	}
	u.Path = cmp.Or(u.Path, "/")
	return u.JoinPath("v1", strings.ToLower(signal)), nil
}

func (r *resolver) headers(signal string) (map[string]string, error) {
	name, text := r.env.first(variables(signal, "HEADERS")...)
	fromEnv, err := parsePairs(text)
	if err = cmp.Or(err, checkHeaders(fromEnv)); err != nil {
		return nil, variableError(name, err)
	}
	headers := map[string]string{}
	for _, layer := range []map[string]string{fromEnv, r.block.Headers} {
		for name, text := range layer {
			headers[strings.ToLower(name)] = text
			var found program.SecretSet
			found.Add(value.String(text))
			r.secrets = append(r.secrets, program.Maskable(found)...)
		}
	}
	return headers, nil
}

func (r *resolver) tls(signal string) (*network.TLS, error) {
	t := tlsOf(r.block.TLS)
	files := map[string]**string{}
	if t.CA == nil {
		files["CERTIFICATE"] = &t.CA
	}
	if t.Cert == nil {
		files["CLIENT_CERTIFICATE"], files["CLIENT_KEY"] = &t.Cert, &t.Key
	}
	var used []string
	for _, setting := range slices.Sorted(maps.Keys(files)) {
		name, path := r.env.first(variables(signal, setting)...)
		if path == "" {
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			// The path is left out, since the variable may hold the key itself by mistake.
			return nil, variableError(name, fmt.Errorf("its file cannot be read: %w", errors.Unwrap(err)))
		}
		*files[setting], used = new(string(content)), append(used, name)
	}
	if err := t.Validate(); err != nil {
		return nil, variableError(strings.Join(used, " or "), err)
	}
	return t, nil
}
