# Midnight has passed, and everyone in one square wants to know what a ride home costs.

provider "http" {
  base_url = var.base_url
}

curve "night" {
  series {
    file        = var.file
    time        = var.time_column
    value       = var.value_column
    from        = var.from
    until       = var.until
    compress_to = var.compress_to
    peak        = var.peak
  }
}

simulation "new_years_eve" {
  # Arrivals, because a crowd does not thin out when the service slows down.
  population "riders" {
    behaviors = { check_prices = 1 }
    arrivals  = curve.night
    area { geojson = "square.geojson" }
  }

  threshold "prices_are_fast" { condition = metrics.action.check_prices.latency_ms.p95 < 1000 }
}

client "rider" {
  state    = { token = null }
  on_start = [action.login]

  defaults "http_request" { bearer = state.token }
}

action "http_request" "login" {
  method = "POST"
  path   = "/v1/login"
  json   = { id = "reveller-${self.id}", password = "demo" }
  set    = { token = result.json.token }
}

action "http_request" "check_prices" {
  path     = "/v1/prices"
  query    = { lat = self.origin.lat, lon = self.origin.lon }
  measures = { fare = result.json.prices.standard_ride }

  # A rider who sees a spinner pulls to refresh, which adds load just when it hurts.
  impatience {
    after     = "2s"
    refreshes = 2
  }
}

behavior "check_prices" {
  client = client.rider

  step "look" {
    do = [action.check_prices]
    branch {
      percent = 40
      to      = step.hope_for_less
    }
  }

  step "hope_for_less" {
    think = uniform("200ms", "1s")
    next  = step.look
  }
}
