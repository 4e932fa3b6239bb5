// Command provider-rideshare is the provider that the team behind the
// rideshare marketplace would ship: its booking API as typed actions, and a
// check that keeps test riders able to pay.
package main

import "github.com/simload/simload/plugins/sdk"

func main() { sdk.Serve(provider()) }

func provider() *sdk.Provider[*market] {
	p := sdk.New("rideshare", "1.0.0", configure)
	sdk.Action(p, "check_prices", (*market).checkPrices)
	sdk.Action(p, "add_coupon", (*market).addCoupon)
	sdk.Action(p, "request_ride", (*market).requestRide)
	sdk.Check(p, "valid_card", (*market).hasValidCard, (*market).replaceCard)
	return p
}
