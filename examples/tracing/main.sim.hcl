variable "base_url" {
  description = "Where the service of ../shop listens."
  type        = string
  default     = "http://127.0.0.1:8080"
}

variable "duration" {
  description = "How long the visitors come."
  type        = string
  default     = "10s"
}

# The collector is at OTEL_EXPORTER_OTLP_ENDPOINT, or else at http://localhost:4318.
simload {
  export "otlp" {}
}

provider "http" {
  base_url = var.base_url
}

client "visitor" {
  state = { token = null, products = [] }
}

action "http_request" "fetch_token" {
  method     = "POST"
  path       = "/oauth/token"
  basic_auth = { username = "storefront", password = "demo-secret" }
  form       = { grant_type = "client_credentials" }
  set        = { token = result.json.access_token }
}

action "http_request" "search" {
  path   = "/api/products"
  query  = { q = "lamp", page = 1 }
  bearer = state.token
  set    = { products = result.json.products }
}

action "http_request" "view_product" {
  for_each = state.products
  parallel = 3
  path     = "/api/products/${each.value.id}"
  bearer   = state.token
}

behavior "visit" {
  client = client.visitor

  step "log_in" {
    do   = [action.fetch_token]
    next = step.look
  }

  step "look" { do = [action.search, action.view_product] }
}

simulation "visits" {
  duration = var.duration

  # A load this small can have every session traced.
  tracing {
    percent = 100
    link    = "http://127.0.0.1:16686/trace/{trace_id}"
  }

  population "visitors" {
    behaviors = { visit = 1 }
    arrivals  = 10
  }
}
