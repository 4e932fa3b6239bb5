package program

import (
	"encoding/json"
	"errors"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/expr"
)

// The protocols of OTLP that simload speaks.
const (
	OTLPOverHTTP = "http/protobuf"
	OTLPOverGRPC = "grpc"
)

// OTLP is the `export "otlp"` block.
type OTLP struct {
	Arguments *Arguments
	// Settings describes the block, for plans to compare. It is sorted by name.
	Settings []Setting
	Range    hcl.Range
}

// EnvReads returns what the block's env() calls read, and OpenTelemetry's own variables.
func (o *OTLP) EnvReads(getenv Getenv) EnvReads {
	reads := EnvReads{{Name: "OTEL_", Computed: true, Range: o.Range}}
	for _, part := range o.Arguments.Exprs {
		reads = append(reads, part.Expr.EnvReads(getenv, nil)...)
	}
	return reads
}

// OTLPValues are the evaluated arguments of the block. One that is left out is zero.
type OTLPValues struct {
	Endpoint string            `json:"endpoint"`
	Protocol string            `json:"protocol"`
	Headers  map[string]string `json:"headers"`
	TLS      *OTLPTLS          `json:"tls"`
	// Secrets must be masked in any message about the export.
	Secrets []string `json:"-"`
}

// OTLPTLS is the block's tls block.
type OTLPTLS struct {
	CA         *File  `json:"ca_file"`
	Cert       *File  `json:"cert_file"`
	Key        *File  `json:"key_file"`
	ServerName string `json:"server_name"`
	Insecure   bool   `json:"insecure"`
}

// File is the value of an argument that names a file.
type File struct {
	Content []byte `json:"content"`
}

// Constants returns the values of the arguments that do not read env().
func (o *OTLP) Constants() (values OTLPValues) {
	_ = json.Unmarshal(o.Arguments.Block.Constants, &values) // it is empty if no argument is constant
	return values
}

// Evaluate returns the block's values in an environment. An error quotes no value.
func (o *OTLP) Evaluate(getenv Getenv) (values OTLPValues, err error) {
	if missing := o.EnvReads(getenv).MissingErrors(); missing.HasErrors() {
		return values, errors.New(missing[0].Detail)
	}
	env := &expr.Env{Getenv: getenv}
	encoded, err := o.Arguments.EncodeAll(env)
	if err != nil {
		return values, errors.New("an argument that reads env() cannot be evaluated")
	}
	values.Secrets = Maskable(o.Arguments.Secrets(env))
	err = json.Unmarshal(encoded, &values)
	return values, err
}
