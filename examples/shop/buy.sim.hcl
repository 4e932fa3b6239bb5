action "http_request" "add_to_cart" {
  method = "POST"
  path   = "/api/cart"
  json   = { product = pick(state.products).id }
}

action "http_request" "open_checkout" {
  path = "/checkout"
  set  = { csrf = css(result.body, "input[name=csrf]", "value") }
}

action "http_request" "place_order" {
  method   = "POST"
  path     = "/checkout"
  form     = { csrf = state.csrf }
  expect   = result.status == 201
  outcomes = { orders = 1 }
  measures = { order_dollars = result.json.cents / 100 }
}

behavior "buy" {
  client = client.shopper

  step "look" {
    do = [behavior.browse]
    branch {
      when = length(state.products) > 0
      to   = step.pay
    }
  }

  step "pay" { do = [action.add_to_cart, behavior.checkout] }
}

# As a behavior of its own, this is timed as one transaction.
behavior "checkout" {
  client = client.shopper

  step "review" {
    do    = [action.open_checkout]
    think = uniform("200ms", "600ms")
    next  = step.confirm
  }

  step "confirm" { do = [action.place_order] }
}
