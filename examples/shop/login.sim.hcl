variable "client_secret" {
  description = "The storefront's OAuth secret."
  type        = string
  default     = "demo-secret"
  sensitive   = true
}

variable "password" {
  description = "Every shopper's password."
  type        = string
  default     = "demo-password"
  sensitive   = true
}

# One token serves all the shoppers. It expires after 5 s.
client "oauth" {
  shared    = true
  state     = { token = null }
  sensitive = ["token"]
  on_start  = [action.fetch_token]

  background "refresh" {
    every = "2s"
    do    = [action.fetch_token]
  }
}

action "http_request" "fetch_token" {
  method     = "POST"
  path       = "/oauth/token"
  basic_auth = { username = "storefront", password = var.client_secret }
  form       = { grant_type = "client_credentials" }
  set        = { token = result.json.access_token }
}

# Each shopper has cookies of their own, with nothing to configure.
client "shopper" {
  state     = { csrf = null, term = null, page = null, products = [] }
  sensitive = ["csrf"]
  on_start  = [action.open_login, action.log_in]
  on_stop   = [action.log_out]

  defaults "http_request" { bearer = client.oauth.state.token }
}

action "http_request" "open_login" {
  path = "/login"
  set  = { csrf = css(result.body, "input[name=csrf]", "value") }
}

# This is redirected to the account page, which has a new CSRF token.
action "http_request" "log_in" {
  method = "POST"
  path   = "/login"
  form   = { user = "shopper-${self.id}", password = var.password, csrf = state.csrf }
  set    = { csrf = css(result.body, "input[name=csrf]", "value") }
}

action "http_request" "log_out" {
  method = "POST"
  path   = "/logout"
  form   = { csrf = state.csrf }
}
