package hclspec

import (
	"math"

	"github.com/paulmach/orb"
	"github.com/paulmach/orb/geo"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

var pointType = cty.Object(map[string]cty.Type{"lat": cty.Number, "lon": cty.Number})

var distanceFunc = strict(cty.Number, parameters(pointType, "a", "b"), nil, func(args []cty.Value) (cty.Value, error) {
	ends, err := twoPoints(args)
	if err != nil {
		return cty.NilVal, err
	}
	return shortestDecimal(metresBetween(ends)), nil
})

// moveTowardFunc follows the great circle, and stops exactly at its goal.
var moveTowardFunc = strict(pointType, append(parameters(pointType, "from", "to"), parameters(cty.Number, "metres")...), nil, func(args []cty.Value) (cty.Value, error) {
	ends, err := twoPoints(args)
	if err != nil {
		return cty.NilVal, err
	}
	metres, _ := args[2].AsBigFloat().Float64()
	switch {
	case metres < 0:
		return cty.NilVal, function.NewArgErrorf(2, "the distance cannot be negative")
	case metres == 0:
		return withinRange(args[0], ends[0]), nil
	case metres >= metresBetween(ends):
		return withinRange(args[1], ends[1]), nil
	}
	return pointValue(geo.PointAtBearingAndDistance(ends[0], geo.Bearing(ends[0], ends[1]), metres)), nil
})

// pointValue has a longitude from -180 to 180.
func pointValue(p orb.Point) cty.Value {
	return cty.ObjectVal(map[string]cty.Value{
		"lat": cty.NumberFloatVal(p.Lat()),
		"lon": cty.NumberFloatVal(math.Remainder(p.Lon(), 360)),
	})
}

// withinRange returns a point with the digits that it was given, unless its longitude is past 180.
func withinRange(given cty.Value, p orb.Point) cty.Value {
	if math.Abs(p.Lon()) > 180 {
		return pointValue(p)
	}
	return given
}

func metresBetween(ends [2]orb.Point) float64 {
	metres := geo.DistanceHaversine(ends[0], ends[1])
	if math.IsNaN(metres) { // rounding, at opposite ends of the Earth
		return math.Pi * orb.EarthRadius
	}
	return metres
}

func twoPoints(args []cty.Value) (ends [2]orb.Point, err error) {
	for i := range ends {
		lat, lon := args[i].GetAttr("lat"), args[i].GetAttr("lon")
		if lat.IsNull() || lon.IsNull() {
			return ends, function.NewArgErrorf(i, "lat and lon must not be null")
		}
		y, _ := lat.AsBigFloat().Float64()
		x, _ := lon.AsBigFloat().Float64()
		if math.Abs(y) > 90 || math.Abs(x) > 360 {
			return ends, function.NewArgErrorf(i, "lat must be from -90 to 90, and lon from -360 to 360")
		}
		ends[i] = orb.Point{x, y}
	}
	return ends, nil
}
