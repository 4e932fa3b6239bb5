package importer

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
)

// convertSwagger turns a bundle of 2.0 into OpenAPI 3, after mending the common slips that the conversion would refuse.
func (d *draft) convertSwagger(bundle []byte) (*openapi3.T, error) {
	var old openapi2.T
	if err := json.Unmarshal(bundle, &old); err != nil {
		return nil, err
	}
	if scheme, host, ok := strings.Cut(old.Host, "://"); ok {
		old.Schemes, old.Host = []string{scheme}, host
	}
	if host, prefix, ok := strings.Cut(old.Host, "/"); ok {
		old.Host, old.BasePath = host, path.Join("/", prefix, old.BasePath)
	}
	for _, scheme := range old.SecurityDefinitions {
		scheme.Flow = "implicit" // any flow ends in a token
	}
	for _, name := range slices.Sorted(maps.Keys(old.Paths)) {
		item := old.Paths[name]
		for _, method := range specMethods {
			if op := item.Operations()[method]; op != nil {
				op.Parameters = d.withOneBody(method+" "+name, slices.Concat(op.Parameters, item.Parameters))
			}
		}
		item.Parameters = nil
	}
	return openapi2conv.ToV3(&old)
}

// withOneBody keeps the first of each parameter, and the first body or else the form.
func (d *draft) withOneBody(operation string, all openapi2.Parameters) (kept openapi2.Parameters) {
	seen, body := map[string]bool{}, ""
	for _, p := range all {
		key := parameterKey(p.In, p.Name)
		switch inBody := p.In == "body" || p.In == "formData"; {
		case seen[key]:
			continue
		case inBody && (body == "body" || body != "" && p.In != body):
			d.note("%s has more than one body; left out %q.", operation, p.Name)
			continue
		case inBody:
			body = p.In
		}
		// 2.0 has no field for an example, so it is spelled both ways, and only an extension is converted.
		if example := p.Extensions["example"]; example != nil {
			p.Extensions["x-example"] = example
		}
		seen[key], kept = true, append(kept, p)
	}
	return kept
}
