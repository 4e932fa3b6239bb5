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

const (
	// maxLongitude takes in the copies of the world that a web map shows on either side.
	maxLongitude = 540
	// rounding is how far, in degrees, a file may miss the meridian that it means.
	rounding = 1e-6
	// wide is a size in degrees from which a ring may as well be meant to span the map.
	wide = 90
)

// wrapPolygons returns the same ground with longitudes from -180 to 180. A ring that crosses
// the 180th meridian becomes one on each side, so the result has no first, outer ring:
// a point is in a polygon if it is in an odd number of its rings.
func wrapPolygons(polygons []orb.Polygon) ([]orb.Polygon, error) {
	wrapped := make([]orb.Polygon, len(polygons))
	for i, polygon := range polygons {
		for _, ring := range polygon {
			if len(ring) == 0 {
				continue
			}
			whole, err := continuous(ring)
			if err != nil {
				return nil, err
			}
			wrapped[i] = append(wrapped[i], splitAt180(whole)...)
		}
	}
	return wrapped, nil
}

// continuous returns a closed ring that does not jump from one side of the map to the other.
func continuous(ring orb.Ring) (orb.Ring, error) {
	for _, p := range ring {
		if math.Abs(p.Lon()) > maxLongitude || math.Abs(p.Lat()) > 90 {
			return nil, fmt.Errorf("[%v, %v] is not a longitude and a latitude in degrees, in that order", p.Lon(), p.Lat())
		}
	}
	ring = slices.Compact(append(ring, ring[0]))
	whole := unwrap(ring, true)
	if !isClosed(whole) {
		whole = unwrap(ring, false)
	}
	switch bound := whole.Bound(); {
	case !isClosed(whole):
		return nil, errors.New("a ring goes round a pole, or has one edge of over 180 degrees; lead it through the pole, or add a point on that edge")
	case bound.Right()-bound.Left() > 360+rounding:
		return nil, errors.New("a ring reaches more than once round the Earth")
	}
	return whole, checkShortWay(ring, whole)
}

func isClosed(ring orb.Ring) bool { return ring[0] == ring[len(ring)-1] }

// unwrap moves the points of a closed ring by whole turns, so that each edge goes the short way round.
// An edge along a pole stays as it is. So does one of a whole turn, as from 180 to -180, unless
// stepOver is set and the ring goes on across the meridian there.
func unwrap(ring orb.Ring, stepOver bool) orb.Ring {
	moved, shift := slices.Clone(ring), 0.0
	for i := 1; i < len(ring); i++ {
		a, b := ring[i-1], ring[i]
		step := b.Lon() - a.Lon()
		alongPole := a.Lat() == b.Lat() && math.Abs(a.Lat()) == 90
		jumps := math.Abs(step) > 180 && math.Abs(step) < 360-rounding
		if !alongPole && (jumps || stepOver && stepsOver(ring, i)) {
			shift -= math.Copysign(360, step)
		}
		moved[i][0] += shift
	}
	return moved
}

// stepsOver reports whether the edge that ends at point i joins two names of one meridian, and
// the ring does not run along that meridian on both sides, as it does in a band round the Earth.
func stepsOver(ring orb.Ring, i int) bool {
	edges := len(ring) - 1
	before, a, b, after := ring[(i-2+edges)%edges], ring[i-1], ring[i], ring[(i+1)%edges]
	apart := func(p, q orb.Point) float64 { return math.Abs(p.Lon() - q.Lon()) }
	return math.Abs(apart(a, b)-360) <= rounding && max(apart(before, a), apart(b, after)) > rounding
}

// checkShortWay refuses a large ring that jumps, if RFC 7946 would also take it as it is written.
// There, an edge never crosses the meridian, and an outer ring runs counterclockwise.
func checkShortWay(written, whole orb.Ring) error {
	if written.Equal(whole) || written.Orientation() != orb.CCW || whole.Orientation() == orb.CCW {
		return nil
	}
	height := whole.Bound().Top() - whole.Bound().Bottom()
	for i := 1; i < len(written); i++ {
		from, to := written[i-1].Lon(), written[i].Lon()
		short := math.Abs(whole[i].Lon() - whole[i-1].Lon())
		if math.Abs(to-from) > short+rounding && max(short, height) > wide {
			return fmt.Errorf("the edge from longitude %v to %v could go either way round the Earth; add a point between them", from, to)
		}
	}
	return nil
}

// splitAt180 returns the parts of a ring on each copy of the world that it reaches, moved to the middle one.
func splitAt180(ring orb.Ring) (parts []orb.Ring) {
	bound := ring.Bound()
	if bound.Left() >= -180 && bound.Right() <= 180 {
		return []orb.Ring{ring}
	}
	world := orb.Bound{Min: orb.Point{-180, -90}, Max: orb.Point{180, 90}}
	for turn := math.Round(bound.Left() / 360); turn <= math.Round(bound.Right()/360); turn++ {
		moved := slices.Clone(ring)
		for i := range moved {
			moved[i][0] -= 360 * turn
		}
		parts = append(parts, clip.Ring(world, moved))
	}
	return parts
}
