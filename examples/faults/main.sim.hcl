# A rider books a ride while the services behind the marketplace fail.

variable "base_url" {
  description = "Where the marketplace in ../rideshare/service listens."
  type        = string
  default     = "http://127.0.0.1:8080"
}

variable "proxies" {
  description = "Where each proxy listens. The marketplace is told by its flags of the same names."
  type        = object({ pricing = string, tariffs = string, payments = string })
  default     = { pricing = "127.0.0.1:19001", tariffs = "127.0.0.1:19002", payments = "127.0.0.1:19003" }
}

provider "http" {
  base_url = var.base_url
}

# The three services share the marketplace's port.

dependency "pricing" {
  listen   = var.proxies.pricing
  upstream = var.base_url
}

# List prices, which the marketplace asks for only when pricing fails.
dependency "tariffs" {
  listen   = var.proxies.tariffs
  upstream = var.base_url
}

dependency "payments" {
  listen   = var.proxies.payments
  upstream = var.base_url
}

simulation "pricing_outage" {
  duration = "15s"

  population "riders" {
    behaviors = { look = 100 }
    pool      = pool.riders
    arrivals  = 20
  }

  fault "pricing_resets" {
    dependency = dependency.pricing
    kind       = "reset"
    percent    = 50
    after      = "5s"
    lasts      = "5s"
  }

  threshold "every_rider_gets_a_price" { condition = metrics.failed == 0 }
  threshold "the_fallback_was_used" { condition = metrics.outcome.list_price.total > 0 }
}
