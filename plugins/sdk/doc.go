// Package sdk is what a simload provider is written with. A provider is a
// program that carries out actions, and checks and fixes the items of pools.
//
//	func main() {
//		p := sdk.New("chat", "1.0.0", configure)
//		sdk.Action(p, "ask", (*chat).ask)                             // action "chat_ask" "…"
//		sdk.Stream(p, "listen", (*chat).listen)                       // with on_message
//		sdk.Check(p, "has_credit", (*chat).hasCredit, (*chat).refill) // uses = "chat_has_credit"
//		sdk.Serve(p)
//	}
//
// Package [github.com/simload/simload/plugins/sdk/sdktest] runs a provider in a test. Package
// [github.com/simload/simload/plugins/sdk/network] has a tls block for its settings, and classifies network errors.
package sdk
