package traffic

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
)

func box(west, south, east, north float64) string {
	return fmt.Sprintf("[[%[1]v,%[2]v],[%[3]v,%[2]v],[%[3]v,%[4]v],[%[1]v,%[4]v],[%[1]v,%[2]v]]", west, south, east, north)
}

func polygon(rings ...string) string {
	return `{"type":"Polygon","coordinates":[` + strings.Join(rings, ",") + `]}`
}

func features(geometries ...string) string {
	return `{"type":"FeatureCollection","features":[{"type":"Feature","geometry":` + strings.Join(geometries,
		`},{"type":"Feature","geometry":`) + `}]}`
}

func TestPointsAreUniformOverGeoJSON(t *testing.T) {
	for name, tc := range map[string]struct {
		text  string
		in    func(lat, lon float64) bool
		share float64
	}{
		"sphere": {polygon(box(-180, 0, 180, 90)), func(lat, _ float64) bool { return lat < 30 }, 0.5},
		"hole": {polygon(box(0, 0, 3, 3), box(1, 1, 2, 2)), func(lat, lon float64) bool {
			return lat > 1 && lat < 2 && lon > 1 && lon < 2
		}, 0},
		"overlap": {features(polygon(box(0, 0, 2, 1)), "null", polygon(box(1, 0, 3, 1))), func(_, lon float64) bool {
			return lon > 1 && lon < 2
		}, 1.0 / 3},
		"crossing": {features(polygon("[[0,0],[2,0],[0,1]]"), polygon("[[0,0],[2,0],[2,1]]")), func(lat, _ float64) bool {
			return lat < 0.5
		}, 2.0 / 3},
		"thin": {polygon("[[0,0],[0.000001,0],[60.000001,60],[60,60],[0,0]]"), func(lat, lon float64) bool {
			return math.Abs(lon-lat) < 2e-6
		}, 1},
		"far apart": {`{"type":"MultiPolygon","coordinates":[[` + box(-170, 0, -169.999, 0.001) + `],[` + box(170, 60,
			170.001, 60.001) + `]]}`, func(lat, _ float64) bool { return lat > 1 }, 1.0 / 3},
	} {
		area, err := ParseGeoJSON([]byte(tc.text))
		if err != nil {
			t.Fatal(name, err)
		}
		n := 20_000.0
		if testing.Short() {
			n = 4000
		}
		hits, draw := 0.0, rand.New(rand.NewPCG(1, 2)).Float64
		for range int(n) {
			if tc.in(area.Point(draw)) {
				hits++
			}
		}
		if math.Abs(hits/n-tc.share) > 4*math.Sqrt(tc.share*(1-tc.share)/n) {
			t.Errorf("%s: share %v, want %v", name, hits/n, tc.share)
		}
	}
}

func TestBadGeoJSONNamesItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"{\n,":                                 "line 2",
		`null`:                                 "no Polygon",
		`{"type":"Topology"}`:                  `"Topology"`,
		`{"type":"Polygon"}`:                   `"Polygon"`,
		`{"type":"Point","coordinates":[1,2]}`: "no Polygon",
		`{"type":"GeometryCollection","geometries":[null]}`:                      "no Polygon",
		polygon("[[0,0],[1,1],[2,2],[0,0]]"):                                     "enclose nothing",
		polygon("[[1,1],[2,null],[2,2]]"):                                        "lacks",
		polygon("[[1,1],[2],[2,2]]"):                                             "lacks",
		polygon("[]"):                                                            "enclose nothing",
		polygon(box(37, -122, 38, -121)):                                         "in that order",
		polygon(box(-100, 0, 100, 10)):                                           "either way round",
		polygon(box(-179, -80, 179, 80)):                                         "either way round",
		polygon("[[0,80],[120,80],[-120,80],[0,80]]"):                            "goes round a pole",
		polygon("[[0,0],[170,0],[340,0],[400,0],[400,1],[340,1],[170,1],[0,1]]"): "more than once round",
		polygon(box(5000, 0, 5001, 1)):                                           "in degrees",
	} {
		if _, err := ParseGeoJSON([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func BenchmarkRaggedCoast(b *testing.B) {
	const n = 50_000
	points, random := make([]string, n), rand.New(rand.NewPCG(1, 2))
	for i := range points {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / n)
		radius := 1 + random.Float64()/100
		points[i] = fmt.Sprintf("[%v,%v]", radius*cos, 40+radius*sin)
	}
	text := []byte(polygon("[" + strings.Join(points, ",") + "]"))
	var area Area
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			var err error
			if area, err = ParseGeoJSON(text); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("point", func(b *testing.B) {
		for b.Loop() {
			area.Point(random.Float64)
		}
	})
}

// FuzzGeoJSON checks that a file is rejected, or else gives points on the Earth.
func FuzzGeoJSON(f *testing.F) {
	const square = `[[0,0],[4,0],[4,4],[0,4],[0,0]]`
	fuzztest.Run(f, 1000, [][]byte{
		[]byte(`{"type":"Polygon","coordinates":[` + square + `,[[1,1],[2,1],[2,2.5],[1,1]]]}`),
		[]byte(`{"type":"MultiPolygon","coordinates":[[` + square + `],[[[170,80],[180,90],[180,-3],[170,80]]]]}`),
		[]byte(`{"type":"Polygon","coordinates":[[[179,0],[180,0],[-180,0],[-178,1],[183,4],[-182,3]]]}`),
		[]byte(`{"type":"FeatureCollection","features":[null,{"type":"Feature","geometry":{"type":"Polygon","coordinates":[` +
			square + `]}}]}`),
		[]byte(
			`{"type":"GeometryCollection","geometries":[{"type":"Point","coordinates":[1,2]},{"type":"Polygon","coordinates":[` +
				square + `]}]}`),
	}, func(t *testing.T, text []byte) {
		area, err := ParseGeoJSON(text)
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
