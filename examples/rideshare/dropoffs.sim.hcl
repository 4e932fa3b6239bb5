# The same market, asked for drop-offs a minute. simload finds the number of riders.

variable "dropoffs_per_minute" {
  description = "The rate that simulation.dropoffs holds; 0 leaves that simulation out."
  type        = number
  default     = 0
}

simulation "dropoffs" {
  for_each = { for city in [local.region] : city => var.dropoffs_per_minute if var.dropoffs_per_minute > 0 }
  duration = "2m"

  params = {
    close_after_price_check_percent = 1
    rider_cancel_percent            = 10
    rider_walk_away_percent         = 20
    driver_cancel_percent           = 5
  }

  population "riders" {
    behaviors           = { standard_ride = 65, shared_ride = 25, price_check = 10 }
    pool                = pool.riders
    max_clients         = 100
    sessions_per_client = local.sessions_per_rider

    # Drivers count the drop-offs, a ride's length after the riders book.
    target {
      outcome    = "dropoff"
      per_minute = each.value
      start      = 10
      settle     = "10s"
    }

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

  threshold "rate_is_held" {
    condition = metrics.outcome.dropoff.per_minute > 0.8 * each.value
    after     = "1m"
    until     = "2m"
  }
}
