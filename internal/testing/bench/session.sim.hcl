client "shopper" {
  state = { token = null, user = null }
}

action "http_request" "login" {
  method = "POST"
  path   = "/login"
  json   = { name = "user-${self.id}", password = "secret" }
  set    = { token = result.json.token, user = result.json.id }
}

action "http_request" "read" {
  path   = "/users/${state.user}"
  bearer = state.token
  expect = result.json.plan == "gold"
}

action "http_request" "order" {
  method = "POST"
  path   = "/orders"
  bearer = state.token
  json   = { user = state.user, item = "tea", quantity = 2 }
}

behavior "b" {
  client = client.shopper
  step "s" { do = [action.login, action.read, action.order] }
}
