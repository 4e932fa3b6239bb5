package importer

import (
	"cmp"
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
func convertSwagger(d *draft, bundle []byte) (*openapi3.T, error) {
	var old openapi2.T
	if err := json.Unmarshal(bundle, &old); err != nil {
		return nil, err
	}
	// The conversion refuses a URL as the host, and drops a base path that has no host.
	server := strings.TrimRight(old.Host, "/") + path.Join("/", old.BasePath)
	if old.Host != "" && !strings.Contains(old.Host, "://") {
		server = append(old.Schemes, "https")[0] + "://" + server
	}
	old.Host = ""
	for _, scheme := range old.SecurityDefinitions {
		scheme.Flow = "implicit" // any flow ends in a token
	}
	for _, name := range slices.Sorted(maps.Keys(old.Paths)) {
		item := old.Paths[name]
		for _, method := range specMethods {
			if op := item.Operations()[method]; op != nil {
				op.Parameters = dedupeParameters(d, method+" "+name, slices.Concat(op.Parameters, item.Parameters))
			}
		}
		item.Parameters = nil
	}
	doc, err := openapi2conv.ToV3(&old)
	if err != nil {
		return nil, err
	}
	doc.Servers, doc.Extensions = openapi3.Servers{{URL: server}}, map[string]any{fromSwagger: true}
	extendSchemas(doc)
	return doc, nil
}

// extendSchemas gives each parameter's schema the parameter's extensions, since 2.0 has both in one object.
func extendSchemas(doc *openapi3.T) {
	for _, item := range doc.Paths.Map() {
		for _, op := range item.Operations() {
			for _, p := range op.Parameters {
				p.Value.Schema.Value.Extensions = p.Value.Extensions
			}
		}
	}
}

// withOneBody keeps the first of each parameter, and the first body or else the form.
func dedupeParameters(d *draft, operation string, all openapi2.Parameters) (kept openapi2.Parameters) {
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
		extend(p)
		seen[key], kept = true, append(kept, p)
	}
	return kept
}

const (
	// collectionFormat is the extension that holds the field of that name.
	collectionFormat = "x-collectionFormat"
	// fromSwagger is the extension that marks a converted document.
	fromSwagger = "x-swagger"
)

// extend moves into extensions what the conversion would drop. 2.0 has no field for an example, so that is spelled both ways.
func extend(p *openapi2.Parameter) {
	extensions := map[string]any{}
	maps.Copy(extensions, p.Extensions)
	extensions[collectionFormat] = cmp.Or(p.CollectionFormat, "csv")
	extensions["x-example"] = cmp.Or(p.Extensions["example"], p.Extensions["x-example"])
	p.Extensions = extensions
}
