package traffic

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/paulmach/orb"
	"github.com/paulmach/orb/geo"
)

// Area is a part of the earth's surface from which clients come.
type Area interface {
	// Point returns a position in degrees, uniform over the area if draw is uniform over [0, 1).
	Point(draw func() float64) (lat, lon float64)
}

// Circle returns the area within radiusM metres of a centre.
func Circle(lat, lon, radiusM float64) Area {
	return circle{centre: orb.Point{lon, lat}, angle: min(radiusM/orb.EarthRadius, math.Pi)}
}

type circle struct {
	centre orb.Point
	angle  float64 // the radius, in radians at the earth's centre
}

// Point relies on the surface of a spherical cap growing as sin²(θ/2). For a uniform draw u:
//
//	θ [rad] = 2 asin(√u × sin(angle/2))
func (c circle) Point(draw func() float64) (lat, lon float64) {
	theta := 2 * math.Asin(math.Sqrt(draw())*math.Sin(c.angle/2))
	p := c.centre
	bearing := 360 * draw()
	if theta > 0 {
		p = geo.PointAtBearingAndDistance(p, bearing, theta*orb.EarthRadius)
	}
	return p.Lat(), math.Remainder(p.Lon(), 360)
}

const (
	// epsilon is a distance in degrees, about 0.1 mm, below which two edges count as the same.
	epsilon = 1e-9
	// maxStripHeight is in degrees. Up to this height, strip.surface is exact to 1 in 10⁶.
	maxStripHeight = 2
	// maxEdgeVisits bounds the number of edges visited while cutting an area into strips.
	maxEdgeVisits = 200_000_000
)

// edge is a side of a polygon that is not horizontal. As in ParseGeoJSON, it is straight in longitude and latitude.
type edge struct {
	south, north orb.Point
	polygon      int
}

func (e *edge) lonAt(lat float64) float64 {
	return e.south.Lon() + (e.north.Lon()-e.south.Lon())*((lat-e.south.Lat())/(e.north.Lat()-e.south.Lat()))
}

// strip is the part of an area between two edges and two latitudes.
type strip struct {
	west, east   *edge
	south, north float64
	// cumulative is the surface of this strip and all before it.
	cumulative float64
}

// surface is the strip's area south of lat, in square degrees at the equator, by two-point Gaussian quadrature of
//
//	∫ width(φ) × cos φ dφ
func (s *strip) surface(lat float64) (sum float64) {
	half := (lat - s.south) / 2
	for _, side := range [...]float64{-1, 1} {
		at := s.south + half + side*half/math.Sqrt(3)
		sum += half * max(s.east.lonAt(at)-s.west.lonAt(at), 0) * math.Cos(at*math.Pi/180)
	}
	return sum
}

// strips is an Area cut into parts that do not overlap, so that drawing a point needs no rejection sampling, however
// little of its bounding box the area fills.
type strips []strip

func (parts strips) Point(draw func() float64) (lat, lon float64) {
	chosen := draw() * parts[len(parts)-1].cumulative
	s := &parts[sort.Search(len(parts)-1, func(i int) bool { return parts[i].cumulative > chosen })]
	south, north, wanted := s.south, s.north, draw()*s.surface(s.north)
	for range 32 {
		lat = (south + north) / 2
		if s.surface(lat) < wanted {
			south = lat
		} else {
			north = lat
		}
	}
	west := s.west.lonAt(lat)
	lon = west + draw()*(s.east.lonAt(lat)-west)
	return lat, min(max(lon, -180), 180) // rounding can pass an edge that lies on the meridian
}

// sweep cuts the union of polygons into strips, from south to north.
type sweep struct {
	// active holds the edges that cross the current band of latitudes.
	active []*edge
	// inside says, for each polygon, whether the scan from west to east is currently in it.
	inside []bool
	strips strips
	// latest maps an edge to the index of the last strip that has it as its west side.
	latest     map[*edge]int
	edgeVisits int
}

func union(polygons []orb.Polygon) (Area, error) {
	edges, lats := edgesOf(polygons)
	s := sweep{inside: make([]bool, len(polygons)), latest: map[*edge]int{}}
	for i := 1; i < len(lats); i++ {
		south := lats[i-1]
		s.active = slices.DeleteFunc(s.active, func(e *edge) bool { return e.north.Lat() <= south })
		for ; len(edges) > 0 && edges[0].south.Lat() <= south; edges = edges[1:] {
			s.active = append(s.active, edges[0])
		}
		for south < lats[i] {
			north := s.shrinkBand(south, min(lats[i], south+maxStripHeight))
			if s.edgeVisits > maxEdgeVisits {
				return nil, errors.New("its outlines are too intricate; simplify them")
			}
			s.addBand(south, north)
			south = north
		}
	}
	total := 0.0
	for i := range s.strips {
		total += s.strips[i].surface(s.strips[i].north)
		s.strips[i].cumulative = total
	}
	if total < epsilon*epsilon*1e3 {
		return nil, errors.New("its polygons enclose nothing")
	}
	return s.strips, nil
}

// edgesOf returns the edges and the latitudes of their ends, both from the south.
func edgesOf(polygons []orb.Polygon) (edges []*edge, lats []float64) {
	for n, polygon := range polygons {
		for _, ring := range polygon {
			for i, a := range ring {
				b := ring[(i+1)%len(ring)]
				if a.Lat() > b.Lat() {
					a, b = b, a
				}
				if a.Lat() < b.Lat() {
					edges = append(edges, &edge{a, b, n})
					lats = append(lats, a.Lat(), b.Lat())
				}
			}
		}
	}
	slices.SortStableFunc(edges, func(a, b *edge) int { return cmp.Compare(a.south.Lat(), b.south.Lat()) })
	slices.Sort(lats)
	return edges, slices.Compact(lats)
}

// shrinkBand lowers north until no edges cross in the band, and leaves them sorted from west to east. If any two edges
// cross, so do two that are neighbours at the middle latitude.
func (s *sweep) shrinkBand(south, north float64) float64 {
	for {
		s.edgeVisits += len(s.active)
		middle, lowest := (south+north)/2, north
		slices.SortStableFunc(s.active, func(a, b *edge) int { return cmp.Compare(a.lonAt(middle), b.lonAt(middle)) })
		for i := 1; i < len(s.active); i++ {
			a, b := s.active[i-1], s.active[i]
			below, above := b.lonAt(south)-a.lonAt(south), b.lonAt(north)-a.lonAt(north)
			if min(below, above) < -epsilon && max(below, above) > epsilon {
				lowest = min(lowest, max(south+(north-south)*below/(below-above), south+epsilon))
			}
		}
		if lowest == north || s.edgeVisits > maxEdgeVisits {
			return north
		}
		north = lowest
	}
}

// addBand adds the strips of one band: the ranges of longitude that are in at least one polygon.
func (s *sweep) addBand(south, north float64) {
	var west *edge
	depth := 0
	for _, e := range s.active {
		if depth == 0 {
			west = e
		}
		s.inside[e.polygon] = !s.inside[e.polygon]
		if s.inside[e.polygon] {
			depth++
			continue
		}
		depth--
		if depth == 0 {
			s.add(strip{west: west, east: e, south: south, north: north})
		}
	}
}

// add appends a strip, or extends the one below if it has the same sides. That keeps about one strip for each edge.
func (s *sweep) add(next strip) {
	if i, ok := s.latest[next.west]; ok {
		below := &s.strips[i]
		if below.east == next.east && below.north == next.south && next.north-below.south <= maxStripHeight {
			below.north = next.north
			return
		}
	}
	s.latest[next.west] = len(s.strips)
	s.strips = append(s.strips, next)
}
