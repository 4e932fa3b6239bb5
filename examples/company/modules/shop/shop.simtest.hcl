test "buys" {
  behavior = behavior.buy

  assert {
    condition = metrics.action.order.count == 1 && outcome.orders == 1
  }
}
