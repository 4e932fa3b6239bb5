# Riders who check prices around the clock, each city by its own time of day.

variable "base_url" {
  description = "Where the marketplace in ../rideshare/service listens."
  type        = string
  default     = "http://127.0.0.1:8080"
}

provider "http" {
  base_url = var.base_url
}

locals {
  cities = {
    chicago = { timezone = "America/Chicago", peak = 60, center = { lat = 41.8781, lon = -87.6298 } }
    lisbon  = { timezone = "Europe/Lisbon", peak = 20, center = { lat = 38.7223, lon = -9.1393 } }
    tokyo   = { timezone = "Asia/Tokyo", peak = 100, center = { lat = 35.6812, lon = 139.7671 } }
  }
}

# From local midnight: a quiet night, a rush at 08:00, and a larger one at 18:00.
curve "day" {
  for_each = local.cities
  repeat   = true
  timezone = each.value.timezone
  from     = each.value.peak * 0.2
  stages = [
    { to = each.value.peak * 0.1, over = "5h" },
    { to = each.value.peak * 0.8, over = "3h" },
    { to = each.value.peak * 0.4, over = "3h" },
    { hold = "4h" },
    { to = each.value.peak, over = "3h" },
    { to = each.value.peak * 0.2, over = "6h" },
  ]
}

simulation "city" {
  for_each = local.cities
  params   = { city = each.key }

  population "riders" {
    behaviors = { check_prices = 1 }
    clients   = curve.day[each.key]
    area {
      center   = each.value.center
      radius_m = 3000
    }
  }

  limits {
    max_clients    = 150
    max_per_second = 200
  }

  guardrail "errors" {
    condition   = metrics.error_rate < 0.2
    window      = "1m"
    min_samples = 20
    on_breach   = "drain"
  }
}

client "rider" {
  state = { token = null }

  defaults "http_request" { bearer = state.token }
}

action "http_request" "login" {
  method = "POST"
  path   = "/v1/login"
  json   = { id = "${param.city}-${self.id}", password = "demo" }
  set    = { token = result.json.token }
}

action "http_request" "check_prices" {
  path  = "/v1/prices"
  query = { lat = self.origin.lat, lon = self.origin.lon }
}

# Each session logs in afresh, so the load outlasts a redeploy that forgets every token.
behavior "check_prices" {
  client = client.rider

  step "look" {
    do    = [action.login, action.check_prices]
    think = uniform("1s", "3s")
  }
}
