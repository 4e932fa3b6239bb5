package main

import "math"

const metresPerDegree = 111_195

// point is a place on Earth, in degrees.
type point struct {
	Lat float64 `json:"lat"`
	Lon float64 `json:"lon"`
}

func (p point) valid() bool { return math.Abs(p.Lat) <= 90 && math.Abs(p.Lon) <= 180 }

// metresTo treats the ground as flat, which is close enough within a city.
func (p point) metresTo(q point) float64 {
	east := math.Remainder(q.Lon-p.Lon, 360) * math.Cos(p.Lat*math.Pi/180)
	return math.Hypot(q.Lat-p.Lat, east) * metresPerDegree
}

// shifted is the place that many metres away, on a bearing in radians.
func (p point) shifted(metres, bearing float64) point {
	degrees := metres / metresPerDegree
	return point{
		Lat: max(-90, min(90, p.Lat+degrees*math.Cos(bearing))),
		Lon: math.Remainder(p.Lon+degrees*math.Sin(bearing)/math.Cos(p.Lat*math.Pi/180), 360),
	}
}
