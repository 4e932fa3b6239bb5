package traffic

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"

	"github.com/paulmach/orb"
	"github.com/paulmach/orb/geojson"

	"github.com/simload/simload/internal/limit"
)

// GeoJSON returns the area that the polygons of a geometry, a feature or a
// collection cover. Where they overlap it counts once; points and lines add nothing.
func GeoJSON(text []byte) (Area, error) {
	if err := limit.JSON(text); err != nil {
		return nil, err
	}
	shapes, err := decodeShapes(text)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not JSON: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	} else if err != nil {
		return nil, fmt.Errorf("it is not a GeoJSON geometry, feature or collection: %w", err)
	}
	polygons := polygonsOf(shapes)
	if len(polygons) == 0 {
		return nil, errors.New("it holds no Polygon or MultiPolygon")
	}
	for _, polygon := range polygons {
		for _, ring := range polygon {
			if err := checkRing(ring); err != nil {
				return nil, err
			}
		}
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

func decodeShapes(text []byte) (orb.Collection, error) {
	var s *shape
	if err := json.Unmarshal(text, &s); err != nil || s == nil {
		return nil, err
	}
	var members []json.RawMessage
	switch s.Type {
	case "FeatureCollection":
		members = s.Features
	case "GeometryCollection":
		members = s.Geometries
	case "Feature":
		if s.Geometry != nil {
			members = append(members, s.Geometry)
		}
	default:
		if halfPosition.Match(s.Coordinates) {
			return nil, errors.New("a position lacks its longitude or its latitude")
		}
		g, err := geojson.UnmarshalGeometry(text)
		if err != nil {
			return nil, fmt.Errorf("type %q: %w", s.Type, err)
		}
		return orb.Collection{g.Coordinates}, nil
	}
	var all orb.Collection
	for _, member := range members {
		shapes, err := decodeShapes(member)
		if err != nil {
			return nil, err
		}
		all = append(all, shapes...)
	}
	return all, nil
}

func polygonsOf(shapes orb.Collection) (polygons []orb.Polygon) {
	for _, g := range shapes {
		switch g := g.(type) {
		case orb.Polygon:
			polygons = append(polygons, g)
		case orb.MultiPolygon:
			polygons = append(polygons, g...)
		}
	}
	return polygons
}

func checkRing(ring orb.Ring) error {
	for _, p := range ring {
		if math.Abs(p.Lon()) > 180 || math.Abs(p.Lat()) > 90 {
			return fmt.Errorf("[%v, %v] is not a longitude and a latitude in degrees, in that order", p.Lon(), p.Lat())
		}
	}
	for i, a := range ring {
		b := ring[(i+1)%len(ring)]
		if apart := math.Abs(a.Lon() - b.Lon()); apart > 180 && apart < 360 {
			return fmt.Errorf("the edge from longitude %v to %v could go either way round the Earth; cut the polygon at 180, or add a point between them", a.Lon(), b.Lon())
		}
	}
	return nil
}
