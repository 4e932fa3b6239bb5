variable "orders" {
  description = "The queue that gets the number of each order."
}

module "login" {
  source = "../login"
  role   = "shopper"
}

client "shopper" {
  state    = { token = null }
  on_start = [module.login.action.sign_in]

  defaults "http_request" {
    bearer = state.token
  }
}

action "http_request" "products" {
  path = "/products"
  mock { latency = "10ms" }
}

action "http_request" "order" {
  method   = "POST"
  path     = "/orders"
  json     = { product = pick(["kettle", "toaster"]) }
  put      = { (var.orders) = result.json.number }
  outcomes = { orders = 1 }
  mock {
    latency = "30ms"
    result  = { json = { number = self.id } }
  }
}

behavior "browse" {
  client = client.shopper
  step "look" {
    do    = [action.products]
    think = uniform("100ms", "300ms")
  }
}

behavior "buy" {
  client = client.shopper
  step "order" { do = [behavior.browse, action.order] }
}

output "p95_ms" {
  description = "The latency that the team promises for each action."
  value       = { products = 200, order = 300 }
}
