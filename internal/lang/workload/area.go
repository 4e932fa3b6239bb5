package workload

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// maxRadius is half way round the Earth, in metres.
const maxRadius = 20_000_000

func (c *Compiler) SetArea(p *program.Population, b *hclspec.Block) {
	file, center, radius := c.NonNull(b, "geojson"), c.NonNull(b, "center"), c.NonNull(b, "radius_m")
	switch {
	case file != nil && center == nil && radius == nil:
		c.geoJSON(p, file.Expr)
	case file != nil:
		// An unknown variable may yet make it null.
		if _, known := c.Constant("geojson", file.Expr, rule.String); known {
			c.Errorf(file.NameRange, "Conflicting arguments", "An area has geojson, or center and radius_m, not both.")
		}
	case center != nil && radius != nil:
		c.circle(p, center.Expr, radius.Expr)
	case !b.Incomplete:
		c.Errorf(b.Range, "Missing argument", "An area needs center and radius_m, or geojson.")
	}
}

func (c *Compiler) geoJSON(p *program.Population, e hcl.Expression) {
	name, content, ok := c.ReadNamedFile("geojson", e)
	if !ok {
		return
	}
	var area traffic.Area
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err == nil {
		area, err = traffic.GeoJSON(text)
	}
	if err != nil {
		c.Errorf(e.Range(), "Invalid area", "%q cannot be used: %s.", name, err)
		return
	}
	p.Area, p.AreaSetting = area, program.Setting{Name: "area", Text: name, Digest: decode.Digest(string(content))}
}

func (c *Compiler) circle(p *program.Population, e, metres hcl.Expression) {
	radius, hasRadius := c.Number("radius_m", metres, rule.Between(0, maxRadius))
	center, ok := c.Record("center", e, "lat", "lon")
	if ok && len(center) < 2 {
		c.Errorf(e.Range(), "Invalid value", "center needs both lat and lon, such as { lat = 41.88, lon = -87.63 }.")
	}
	lat, hasLat := c.Number("lat", center["lat"], rule.Between(-90, 90))
	lon, hasLon := c.Number("lon", center["lon"], rule.Between(-360, 360))
	if !hasRadius || !hasLat || !hasLon {
		return
	}
	p.Area = traffic.Circle(lat, lon, radius)
	text := fmt.Sprintf("%s m around %s, %s", rule.FormatNumber(radius), rule.FormatNumber(lat), rule.FormatNumber(lon))
	p.AreaSetting = program.Setting{Name: "area", Text: text, Digest: decode.Digest(text)}
	if c.ReadsSecret(e) || c.ReadsSecret(metres) {
		p.AreaSetting.Text = redact.Masked
	}
}
