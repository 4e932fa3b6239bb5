package traffic

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

// shareOf draws points, all of which must be in an area, and returns how many of them are in a part of it.
func shareOf(t *testing.T, text string, n int, area, part func(lat, lon float64) bool) float64 {
	t.Helper()
	read, err := ParseGeoJSON([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	hits, draw := 0.0, rand.New(rand.NewPCG(1, 2)).Float64
	for range n {
		lat, lon := read.Point(draw)
		if math.Abs(lon) > 180 || !area(lat, lon) {
			t.Fatalf("%s: drew latitude %v, longitude %v", text, lat, lon)
		}
		if part(lat, lon) {
			hits++
		}
	}
	return hits / float64(n)
}

func TestEveryWayToCrossThe180thMeridianGivesTheSameArea(t *testing.T) {
	inBox := func(lat, lon float64) bool { return lat >= 0 && lat <= 1 && (lon >= 179 || lon <= -177) }
	eastern := func(_, lon float64) bool { return lon > 0 }
	for text, want := range map[string]float64{
		polygon(box(179, 0, 183, 1)):   0.25,
		polygon(box(-181, 0, -177, 1)): 0.25,
		polygon(box(179, 0, -177, 1)):  0.25,
		polygon(box(-177, 0, 179, 1)):  0.25,
		polygon("[[179,0],[180,0],[-180,0],[-177,0],[-177,1],[-180,1],[180,1],[179,1]]"):                      0.25,
		polygon("[[-180,0],[-177,0],[-177,1],[179,1],[179,0],[180,0],[-180,0]]"):                              0.25,
		features(polygon(box(179, 0, 180, 1)), polygon(box(-180, 0, -177, 1))):                                0.25,
		features(polygon(box(179, 0, 180.00000000000006, 1)), polygon(box(-180, 0, -177, 1))):                 0.25,
		features(polygon(box(179, 0, 182, 1)), polygon(box(-181, 0, -177, 1)), polygon(box(179, 0, -179, 1))): 0.25,
		polygon(box(179, 0, 183, 1), box(-179, 0, -178, 1)):                                                   1.0 / 3,
		polygon(box(179, 0, -177, 1), box(-179.5, 0, 179.5, 1)):                                               1.0 / 6,
	} {
		if got := shareOf(t, text, 5000, inBox, eastern); math.Abs(got-want) > 0.025 {
			t.Errorf("%s: %v of the points have an eastern longitude, want %v", text, got, want)
		}
	}
}

func TestAnAreaThatSpansTheMapIsNotTakenToCrossTheMeridian(t *testing.T) {
	southern := func(lat, _ float64) bool { return lat <= -60 }
	middle := func(_, lon float64) bool { return math.Abs(lon) < 90 }
	for text, want := range map[string]float64{
		polygon(box(-180, -70, 180, -60)):                                      0.5,
		polygon(box(0, -70, 360, -60)):                                         0.5,
		polygon("[[-180,-60],[0,-60],[180,-60],[180,-90],[-180,-90]]"):         0.5,
		polygon("[[-179.9,-60],[0,-60],[179.9,-60],[179.9,-90],[-179.9,-90]]"): 0.5,
		polygon("[[-180,-61],[180,-61],[0,-60]]"):                              0.75,
		polygon(box(350, -70, 10, -60)):                                        1,
		polygon(box(120, -70, -120, -60)):                                      0,
	} {
		if got := shareOf(t, text, 5000, southern, middle); math.Abs(got-want) > 0.025 {
			t.Errorf("%s: %v of the points are within 90 degrees of Greenwich, want %v", text, got, want)
		}
	}
}

func TestATriangleKeepsItsShapeWhereverItIsMoved(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	triangles := 200
	if testing.Short() {
		triangles = 20
	}
	for range triangles {
		west, size := 160+20*random.Float64(), 1+30*random.Float64()
		ends := [][2]float64{{west, west + size}, {west - 360, west + size - 360},
			{west, math.Remainder(west+size, 360)}}[random.IntN(3)]
		text := polygon(fmt.Sprintf("[[%[1]v,0],[%[2]v,0],[%[1]v,1]]", ends[0], ends[1]))
		along := func(lon float64) float64 { return math.Remainder(lon-west, 360) / size }
		inside := func(lat, lon float64) bool { return lat >= 0 && along(lon) > -1e-9 && along(lon)+lat < 1+1e-9 }
		got := shareOf(t, text, 400, inside, func(_, lon float64) bool { return along(lon) > 0.5 })
		if math.Abs(got-0.25) > 0.1 {
			t.Errorf("%s: %v of the points are in its narrow half", text, got)
		}
	}
}

func TestAnErrorNamesTheFeature(t *testing.T) {
	good, swapped := polygon(box(0, 0, 1, 1)), polygon(box(37, -122, 38, -121))
	for _, tc := range [][2]string{
		{`"geometry":` + swapped, "features[1]: [37, -122] is not"},
		{`"id":7,"properties":{"NAME":"Bay"},"geometry":` + swapped, `features[1] (id "7", name "Bay"): [37, -122]`},
		{`"properties":{"name":"Bay"},"geometry":{"type":"Circle"}`,
			`features[1] (name "Bay"): it is not a GeoJSON geometry`},
		{`"id":"a","geometry":` + polygon("[[1,1],[2],[2,2]]"), `features[1] (id "a"): a position lacks`},
		{`"geometry":{"type":"GeometryCollection","geometries":[` + good + "," + swapped + "]}",
			"features[1]: geometries[1]: [37, -122]"},
	} {
		feature, want := tc[0], tc[1]
		text := `{"type":"FeatureCollection","features":[` + good + `,{"type":"Feature",` + feature + "}]}"
		if _, err := ParseGeoJSON([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", feature, err, want)
		}
	}
}
