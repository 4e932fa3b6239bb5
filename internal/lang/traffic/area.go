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
	// Point returns a place, in degrees, uniform over the area when draw is
	// uniform over [0, 1).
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

// Point uses that the surface of a spherical cap grows as sin²(θ/2), so for a
// uniform draw u:
//
//	θ [rad] = 2 asin(√u × sin(angle/2))
func (c circle) Point(draw func() float64) (lat, lon float64) {
	theta := 2 * math.Asin(math.Sqrt(draw())*math.Sin(c.angle/2))
	p := c.centre
	if bearing := 360 * draw(); theta > 0 {
		p = geo.PointAtBearingAndDistance(p, bearing, theta*orb.EarthRadius)
	}
	return p.Lat(), math.Remainder(p.Lon(), 360)
}

const (
	// hair is a distance in degrees, about 0.1 mm, below which edges count as one.
	hair = 1e-9
	// tallest is the height of a strip in degrees, up to which surface is exact to 1 in 10⁶.
	tallest = 2
	// mostWork bounds the edges looked at in cutting an area into strips.
	mostWork = 200_000_000
)

// edge is a side of a polygon that is not level. As in GeoJSON, it is straight
// in longitude and latitude.
type edge struct {
	south, north orb.Point
	polygon      int
}

func (e *edge) lonAt(lat float64) float64 {
	return e.south.Lon() + (e.north.Lon()-e.south.Lon())*((lat-e.south.Lat())/(e.north.Lat()-e.south.Lat()))
}

// strip is the land between two edges and two latitudes.
type strip struct {
	west, east   *edge
	south, north float64
	// upTo is the surface of this strip and all before it.
	upTo float64
}

// surface is the strip's area south of lat, in square degrees at the equator,
// by two-point Gaussian quadrature of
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

// strips is an area cut into parts that do not overlap, so that drawing a point
// never has to try again, however little of its bounding box the area fills.
type strips []strip

func (all strips) Point(draw func() float64) (lat, lon float64) {
	chosen := draw() * all[len(all)-1].upTo
	s := &all[sort.Search(len(all)-1, func(i int) bool { return all[i].upTo > chosen })]
	south, north, wanted := s.south, s.north, draw()*s.surface(s.north)
	for range 32 {
		if lat = (south + north) / 2; s.surface(lat) < wanted {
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
	// active holds the edges that the present band of latitudes meets.
	active []*edge
	// inside says, by polygon, whether a walk eastward is in it.
	inside []bool
	strips strips
	// latest finds the last strip that an edge was the west side of.
	latest map[*edge]int
	work   int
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
			north := s.untangle(south, min(lats[i], south+tallest))
			if s.work > mostWork {
				return nil, errors.New("its outlines are too intricate; simplify them")
			}
			s.cut(south, north)
			south = north
		}
	}
	total := 0.0
	for i := range s.strips {
		total += s.strips[i].surface(s.strips[i].north)
		s.strips[i].upTo = total
	}
	if total < hair*hair*1e3 {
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
					edges, lats = append(edges, &edge{a, b, n}), append(lats, a.Lat(), b.Lat())
				}
			}
		}
	}
	slices.SortStableFunc(edges, func(a, b *edge) int { return cmp.Compare(a.south.Lat(), b.south.Lat()) })
	slices.Sort(lats)
	return edges, slices.Compact(lats)
}

// untangle lowers north until no edges cross in the band, and leaves them sorted
// from west to east. If any two cross, so do two that are neighbours in the middle.
func (s *sweep) untangle(south, north float64) float64 {
	for {
		s.work += len(s.active)
		middle, lowest := (south+north)/2, north
		slices.SortStableFunc(s.active, func(a, b *edge) int { return cmp.Compare(a.lonAt(middle), b.lonAt(middle)) })
		for i := 1; i < len(s.active); i++ {
			a, b := s.active[i-1], s.active[i]
			below, above := b.lonAt(south)-a.lonAt(south), b.lonAt(north)-a.lonAt(north)
			if min(below, above) < -hair && max(below, above) > hair {
				lowest = min(lowest, max(south+(north-south)*below/(below-above), south+hair))
			}
		}
		if lowest == north || s.work > mostWork {
			return north
		}
		north = lowest
	}
}

// cut adds the strips of one band: where a walk eastward is in at least one polygon.
func (s *sweep) cut(south, north float64) {
	var west *edge
	depth := 0
	for _, e := range s.active {
		if depth == 0 {
			west = e
		}
		if s.inside[e.polygon] = !s.inside[e.polygon]; s.inside[e.polygon] {
			depth++
		} else if depth--; depth == 0 {
			s.add(strip{west: west, east: e, south: south, north: north})
		}
	}
}

// add lengthens the strip below if it has the same sides, which keeps the number
// of strips near that of the edges.
func (s *sweep) add(next strip) {
	if i, ok := s.latest[next.west]; ok {
		if below := &s.strips[i]; below.east == next.east && below.north == next.south && next.north-below.south <= tallest {
			below.north = next.north
			return
		}
	}
	s.latest[next.west] = len(s.strips)
	s.strips = append(s.strips, next)
}
