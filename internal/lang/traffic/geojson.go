package traffic

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/paulmach/orb"
	"github.com/paulmach/orb/geojson"
	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/base/limit"
)

// GeoJSON returns the area that the polygons of a geometry, a feature or a
// collection cover. Where they overlap it counts once; points and lines add nothing.
func GeoJSON(text []byte) (Area, error) {
	if err := limit.CheckJSONDepth(text); err != nil {
		return nil, err
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("line %d is not JSON: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), syntax)
	}
	polygons, err := decodePolygons(text)
	if err != nil {
		return nil, err
	}
	if len(polygons) == 0 {
		return nil, errors.New("it holds no Polygon or MultiPolygon")
	}
	return union(polygons)
}

// shape is any GeoJSON object, down to its geometries. Those are left to orb,
// whose own collections cannot hold a null.
type shape struct {
	Type        string            `json:"type"`
	Features    []json.RawMessage `json:"features"`
	Geometries  []json.RawMessage `json:"geometries"`
	Geometry    json.RawMessage   `json:"geometry"`
	Coordinates json.RawMessage   `json:"coordinates"`
}

// halfPosition finds a null or a lone number, which decoding would complete with a 0.
var halfPosition = regexp.MustCompile(`null\s*[,\]]|\[\s*[-+.\deE]+\s*\]`)

// decodePolygons returns those of any GeoJSON object, with longitudes from -180 to 180.
func decodePolygons(text []byte) ([]orb.Polygon, error) {
	var s *shape
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, fmt.Errorf("it is not a GeoJSON geometry, feature or collection: %w", err)
	}
	switch {
	case s == nil, s.Type == "Feature" && s.Geometry == nil:
		return nil, nil
	case s.Type == "FeatureCollection":
		return decodeMembers("features", s.Features)
	case s.Type == "GeometryCollection":
		return decodeMembers("geometries", s.Geometries)
	case s.Type == "Feature":
		return decodePolygons(s.Geometry)
	case halfPosition.Match(s.Coordinates):
		return nil, errors.New("a position lacks its longitude or its latitude")
	}
	g, err := geojson.UnmarshalGeometry(text)
	if err != nil {
		return nil, fmt.Errorf("it is not a GeoJSON geometry, feature or collection: type %.40q: %w", s.Type, err)
	}
	switch g := g.Coordinates.(type) {
	case orb.Polygon:
		return wrapPolygons(orb.MultiPolygon{g})
	case orb.MultiPolygon:
		return wrapPolygons(g)
	}
	return nil, nil
}

func decodeMembers(list string, members []json.RawMessage) (all []orb.Polygon, err error) {
	for i, member := range members {
		polygons, err := decodePolygons(member)
		if err != nil {
			return nil, fmt.Errorf("%s[%d]%s: %w", list, i, label(member), err)
		}
		all = append(all, polygons...)
	}
	return all, nil
}

// label returns a feature's id and name for a message, as far as it has them.
func label(feature []byte) string {
	var parts []string
	for _, spellings := range [][]string{{"id", "ID", "Id"}, {"name", "NAME", "Name"}} {
		values := []string{gjson.GetBytes(feature, spellings[0]).String()}
		for _, key := range spellings {
			values = append(values, gjson.GetBytes(feature, "properties."+key).String())
		}
		if value := cmp.Or(values...); value != "" {
			parts = append(parts, fmt.Sprintf("%s %.60q", spellings[0], value))
		}
	}
	if parts == nil {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
