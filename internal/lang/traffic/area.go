package traffic

import (
	"math"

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
