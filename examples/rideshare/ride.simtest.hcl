test "one_ride_is_paid_for_once" {
  params = {
    close_after_price_check_percent = 0
    rider_cancel_percent            = 0
    rider_walk_away_percent         = 0
    driver_cancel_percent           = 0
  }

  client "rider" {
    behavior = behavior.standard_ride
    pool     = pool.riders
    area {
      center   = local.downtown
      radius_m = 0
    }
  }

  client "driver" {
    behavior = behavior.drive
    pool     = pool.drivers
    repeat   = true
    area {
      center   = local.downtown
      radius_m = 300
    }
  }

  assert {
    condition     = outcome.dropoff == 1 && metrics.action.request_ride.ok == 1
    error_message = "One booking must lead to exactly one drop-off."
  }

  assert {
    condition     = outcome.revenue > 0
    error_message = "The ride must be paid for."
  }

  assert {
    condition     = client.rider.state.ride == null && client.driver.state.ride == null
    error_message = "Neither side may be left with the ride."
  }
}

test "a_cancelled_ride_costs_nothing" {
  params = {
    close_after_price_check_percent = 0
    rider_cancel_percent            = 0
    rider_walk_away_percent         = 0
    driver_cancel_percent           = 0
  }

  client "rider" {
    behavior = behavior.standard_ride
    pool     = pool.riders
    area {
      center   = local.downtown
      radius_m = 0
    }

    force {
      behavior = behavior.take_a_ride
      step     = step.request
      to       = step.cancel
    }
  }

  client "driver" {
    behavior = behavior.drive
    pool     = pool.drivers
    repeat   = true
    area {
      center   = local.downtown
      radius_m = 300
    }
  }

  assert {
    condition     = contains(client.driver.session.steps, "accept") && contains(client.rider.session.steps, "take_a_ride.cancel")
    error_message = "The rider must cancel a ride that a driver has accepted."
  }

  assert {
    condition     = outcome.dropoff == 0 && outcome.revenue == 0
    error_message = "A cancelled ride must earn nothing."
  }
}
