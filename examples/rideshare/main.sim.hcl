# A market with two sides. Riders get nowhere unless drivers are online near them.

simload {
  required_providers {
    rideshare = { path = "bin/simload-provider-rideshare" }
  }
}

variable "base_url" {
  description = "Where the marketplace in ./service listens."
  type        = string
  default     = "http://127.0.0.1:8080"
}

provider "http" {
  base_url = var.base_url
}

provider "rideshare" {
  url = var.base_url
}

locals {
  downtown = { lat = 41.8781, lon = -87.6298 }
  region   = "chicago"

  # A rider gives the account back after this many sessions, and another takes over.
  sessions_per_rider = 3

  # For the mocks.
  offer       = { id = 1, status = "offered", next_stop = local.downtown }
  next_status = { offered = "accepted", accepted = "picked_up", picked_up = "arrived", arrived = "arrived" }
}

curve "rush" {
  stages = [
    { to = 50, over = "10s" },
    { hold = "20s" },
    { to = 0, over = "5s" },
  ]
}

simulation "chicago" {
  params = {
    close_after_price_check_percent = 1
    rider_cancel_percent            = 10
    rider_walk_away_percent         = 20
    driver_cancel_percent           = 5
  }

  population "riders" {
    behaviors           = { standard_ride = 65, shared_ride = 25, price_check = 10 }
    pool                = pool.riders
    clients             = curve.rush
    sessions_per_client = local.sessions_per_rider
    area {
      center   = local.downtown
      radius_m = 3000
    }
  }

  population "drivers" {
    behaviors = { drive = 100 }
    pool      = pool.drivers
    clients   = 50
    area {
      center   = local.downtown
      radius_m = 3000
    }
  }

  threshold "rides_happen" { condition = metrics.outcome.dropoff.per_minute > 100 }
  threshold "requests_are_fast" { condition = metrics.action.request_ride.latency_ms.p99 < 250 }

  guardrail "errors" {
    condition = metrics.error_rate < 0.05
    window    = "10s"
  }
}

# Riders and drivers both use the actions below.

action "http_request" "login" {
  method = "POST"
  path   = "/v1/login"
  json   = { id = self.item.id, password = self.item.password }
  set    = { token = result.json.token }

  mock { result = { json = { token = uuid() } } }
}

action "http_request" "sync_ride" {
  path = "/v1/me/ride"
  set  = { ride = result.json.ride }

  # In a rehearsal each side sees a market of its own: now and then a free driver
  # gets an offer, and a ride moves on a stage. A rider's is over after the last.
  mock {
    latency = lognormal("5ms", 0.5)
    result = { json = { ride = (
      state.ride == null ? (self.behavior == "drive" && uniform(0, 1) < 0.12 ? local.offer : null) :
      uniform(0, 1) < 0.4 ? state.ride :
      state.ride.status == "arrived" && self.behavior != "drive" ? null :
      merge(state.ride, { status = local.next_status[state.ride.status] })
    ) } }
  }
}

# 409 means that the other side ended the ride first.
action "http_request" "cancel_ride" {
  when   = state.ride != null
  method = "POST"
  path   = "/v1/rides/${state.ride.id}/cancel"
  expect = contains([200, 409], result.status)
  set    = { ride = null }

  mock { result = { status = 200 } }
}
