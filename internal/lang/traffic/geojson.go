package traffic

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/paulmach/orb"
	"github.com/paulmach/orb/clip"
	"github.com/paulmach/orb/geojson"
	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/base/limit"
)

// ParseGeoJSON returns the area that the polygons of a geometry, a feature or a
// collection cover. Where they overlap it counts once; points and lines add nothing.
func ParseGeoJSON(text []byte) (Area, error) {
	if err := limit.CheckJSONDepth(text); err != nil {
		return nil, err
	}
	if invalid, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("line %d is not JSON: %w", 1+bytes.Count(text[:invalid.Offset], []byte("\n")), invalid)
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

// geoObject is any ParseGeoJSON object. Only its geometries are decoded by package orb, whose collections reject nulls.
type geoObject struct {
	Type        string            `json:"type"`
	Features    []json.RawMessage `json:"features"`
	Geometries  []json.RawMessage `json:"geometries"`
	Geometry    json.RawMessage   `json:"geometry"`
	Coordinates json.RawMessage   `json:"coordinates"`
}

// incompletePosition matches a null or a single number in place of a position, which decoding would pad with 0.
var incompletePosition = regexp.MustCompile(`null\s*[,\]]|\[\s*[-+.\deE]+\s*\]`)

// decodePolygons returns the polygons of any ParseGeoJSON object, with longitudes from -180 to 180.
func decodePolygons(text []byte) ([]orb.Polygon, error) {
	var s *geoObject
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
	case incompletePosition.Match(s.Coordinates):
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

func decodeMembers(list string, members []json.RawMessage) (found []orb.Polygon, err error) {
	for i, member := range members {
		polygons, err := decodePolygons(member)
		if err != nil {
			return nil, fmt.Errorf("%s[%d]%s: %w", list, i, describeFeature(member), err)
		}
		found = append(found, polygons...)
	}
	return found, nil
}

func describeFeature(feature []byte) string {
	var parts []string
	for _, spellings := range [][]string{{"id", "ID", "Id"}, {"name", "NAME", "Name"}} {
		values := []string{gjson.GetBytes(feature, spellings[0]).String()}
		for _, key := range spellings {
			values = append(values, gjson.GetBytes(feature, "properties."+key).String())
		}
		if text := cmp.Or(values...); text != "" {
			parts = append(parts, fmt.Sprintf("%s %.60q", spellings[0], text))
		}
	}
	if parts == nil {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

const (
	// maxLongitude allows for the copies of the world that a web map shows on either side.
	maxLongitude = 540
	// meridianTolerance is how far, in degrees, a point may be from the meridian that it is meant to lie on.
	meridianTolerance = 1e-6
	// minAmbiguousSize is the size in degrees from which a ring may be meant to span the map, not cross its edge.
	minAmbiguousSize = 90
)

// wrapPolygons returns the same area with longitudes from -180 to 180. A ring that crosses the 180th meridian is split
// in two, so there is no single outer ring: a point is in a polygon if it is in an odd number of its rings.
func wrapPolygons(polygons []orb.Polygon) ([]orb.Polygon, error) {
	wrapped := make([]orb.Polygon, len(polygons))
	for i, polygon := range polygons {
		for _, ring := range polygon {
			if len(ring) == 0 {
				continue
			}
			unwrapped, err := continuousRing(ring)
			if err != nil {
				return nil, err
			}
			wrapped[i] = append(wrapped[i], splitAt180(unwrapped)...)
		}
	}
	return wrapped, nil
}

// continuousRing returns a closed ring that does not jump from one side of the map to the other.
func continuousRing(ring orb.Ring) (orb.Ring, error) {
	for _, p := range ring {
		if math.Abs(p.Lon()) > maxLongitude || math.Abs(p.Lat()) > 90 {
			return nil, fmt.Errorf("[%v, %v] is not a longitude and a latitude in degrees, in that order", p.Lon(), p.Lat())
		}
	}
	ring = slices.Compact(append(ring, ring[0]))
	unwrapped := unwrap(ring, true)
	if !isClosed(unwrapped) {
		unwrapped = unwrap(ring, false)
	}
	switch bound := unwrapped.Bound(); {
	case !isClosed(unwrapped):
		return nil, errors.New("a ring goes round a pole, or has one edge of over 180 degrees; " +
			"lead it through the pole, or add a point on that edge")
	case bound.Right()-bound.Left() > 360+meridianTolerance:
		return nil, errors.New("a ring reaches more than once round the Earth")
	}
	return unwrapped, checkUnambiguous(ring, unwrapped)
}

func isClosed(ring orb.Ring) bool { return ring[0] == ring[len(ring)-1] }

// unwrap shifts the points of a closed ring by multiples of 360°, so that each edge goes the short way round. An edge
// along a pole is unchanged. So is an edge of 360°, as from 180 to -180, unless unwrapFullTurns is set and the ring
// continues across the meridian there.
func unwrap(ring orb.Ring, unwrapFullTurns bool) orb.Ring {
	moved, shift := slices.Clone(ring), 0.0
	for i := 1; i < len(ring); i++ {
		a, b := ring[i-1], ring[i]
		step := b.Lon() - a.Lon()
		alongPole := a.Lat() == b.Lat() && math.Abs(a.Lat()) == 90
		jumps := math.Abs(step) > 180 && math.Abs(step) < 360-meridianTolerance
		if !alongPole && (jumps || unwrapFullTurns && crossesMeridian(ring, i)) {
			shift -= math.Copysign(360, step)
		}
		moved[i][0] += shift
	}
	return moved
}

// crossesMeridian reports whether the edge that ends at point i joins longitudes 360° apart, and the ring does not run
// along that meridian on both sides, as a band round the Earth does.
func crossesMeridian(ring orb.Ring, i int) bool {
	edges := len(ring) - 1
	before, a, b, after := ring[(i-2+edges)%edges], ring[i-1], ring[i], ring[(i+1)%edges]
	lonDiff := func(p, q orb.Point) float64 { return math.Abs(p.Lon() - q.Lon()) }
	return math.Abs(lonDiff(a, b)-360) <= meridianTolerance &&
		max(lonDiff(before, a), lonDiff(b, after)) > meridianTolerance
}

// checkUnambiguous rejects a large ring that unwrap has changed, if the ring is also valid as written under RFC 7946,
// in which an edge never crosses the 180th meridian and an outer ring runs counterclockwise.
func checkUnambiguous(original, unwrapped orb.Ring) error {
	if original.Equal(unwrapped) || original.Orientation() != orb.CCW || unwrapped.Orientation() == orb.CCW {
		return nil
	}
	height := unwrapped.Bound().Top() - unwrapped.Bound().Bottom()
	for i := 1; i < len(original); i++ {
		from, to := original[i-1].Lon(), original[i].Lon()
		shortWay := math.Abs(unwrapped[i].Lon() - unwrapped[i-1].Lon())
		if math.Abs(to-from) > shortWay+meridianTolerance && max(shortWay, height) > minAmbiguousSize {
			return fmt.Errorf("the edge from longitude %v to %v could go either way round the Earth; "+
				"add a point between them", from, to)
		}
	}
	return nil
}

// splitAt180 returns the parts of a ring on each copy of the world that it reaches, moved to between -180 and 180.
func splitAt180(ring orb.Ring) (parts []orb.Ring) {
	bound := ring.Bound()
	if bound.Left() >= -180 && bound.Right() <= 180 {
		return []orb.Ring{ring}
	}
	world := orb.Bound{Min: orb.Point{-180, -90}, Max: orb.Point{180, 90}}
	for copyIndex := math.Round(bound.Left() / 360); copyIndex <= math.Round(bound.Right()/360); copyIndex++ {
		moved := slices.Clone(ring)
		for i := range moved {
			moved[i][0] -= 360 * copyIndex
		}
		parts = append(parts, clip.Ring(world, moved))
	}
	return parts
}
