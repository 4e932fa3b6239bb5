package tz

import "testing"

func TestZonesThatDifferBetweenMachinesAreRefused(t *testing.T) {
	for _, name := range []string{"", "Local", "America/Chikago"} {
		if _, err := Load(name); err == nil {
			t.Errorf("%q passed", name)
		}
	}
}
