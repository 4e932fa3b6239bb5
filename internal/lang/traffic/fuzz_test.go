package traffic

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
)

// FuzzGeoJSON holds that a file is refused, or else gives places on the Earth.
func FuzzGeoJSON(f *testing.F) {
	const square = `[[0,0],[4,0],[4,4],[0,4],[0,0]]`
	fuzztest.Run(f, 1000, [][]byte{
		[]byte(`{"type":"Polygon","coordinates":[` + square + `,[[1,1],[2,1],[2,2.5],[1,1]]]}`),
		[]byte(`{"type":"MultiPolygon","coordinates":[[` + square + `],[[[170,80],[180,90],[180,-3],[170,80]]]]}`),
		[]byte(`{"type":"Polygon","coordinates":[[[179,0],[180,0],[-180,0],[-178,1],[183,4],[-182,3]]]}`),
		[]byte(`{"type":"FeatureCollection","features":[null,{"type":"Feature","geometry":{"type":"Polygon","coordinates":[` + square + `]}}]}`),
		[]byte(`{"type":"GeometryCollection","geometries":[{"type":"Point","coordinates":[1,2]},{"type":"Polygon","coordinates":[` + square + `]}]}`),
	}, func(t *testing.T, text []byte) {
		area, err := GeoJSON(text)
		if err != nil {
			return
		}
		draw := rand.New(rand.NewPCG(1, 2)).Float64
		for range 20 {
			if lat, lon := area.Point(draw); math.IsNaN(lat+lon) || math.Abs(lat) > 90 || math.Abs(lon) > 180 {
				t.Fatalf("drew %v, %v", lat, lon)
			}
		}
	})
}
