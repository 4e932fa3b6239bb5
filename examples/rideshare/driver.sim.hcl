pool "drivers" {
  items     = [for n in range(100) : { id = "driver-${n}", password = "demo" }]
  key       = "id"
  sensitive = ["password"]
  client    = client.driver

  check "can_log_in" {
    do      = [action.login]
    healthy = state.token != null
  }

  check "no_orphaned_ride" {
    do      = [action.sync_ride]
    healthy = state.ride == null
    fix     = [action.cancel_ride]
  }

  check "approved_for_region" {
    do      = [action.read_profile]
    healthy = contains(state.profile.regions, local.region)
    fix     = [action.approve_for_region]
  }
}

action "http_request" "read_profile" {
  path = "/v1/me"
  set  = { profile = result.json }

  mock { result = { json = { regions = [local.region] } } }
}

action "http_request" "approve_for_region" {
  method = "PUT"
  path   = "/v1/me/regions/${local.region}"
}

client "driver" {
  state    = { token = null, profile = null, position = self.origin, ride = null }
  on_start = [action.login]
  on_stop  = [action.cancel_ride, action.go_offline]

  defaults "http_request" { bearer = state.token }

  background "location" {
    every = "500ms"
    do    = [action.report_location, action.sync_ride]
  }
}

# Cars cover 500 m between reports, so that a trip takes seconds.
action "http_request" "report_location" {
  method = "PUT"
  path   = "/v1/me/location"
  json   = state.ride == null ? state.position : move_toward(state.position, state.ride.next_stop, 500)
  set    = { position = result.json }

  mock { result = { json = state.position } }
}

action "http_request" "go_offline" {
  method = "DELETE"
  path   = "/v1/me/location"
}

# 409 means that the rider cancelled, or the offer lapsed.
action "http_request" "accept_ride" {
  when   = state.ride != null
  method = "POST"
  path   = "/v1/rides/${state.ride.id}/accept"
  expect = contains([200, 409], result.status)
  set    = { ride = result.status == 200 ? result.json : null }

  mock { result = { status = 200, json = merge(state.ride, { status = "accepted" }) } }
}

# A rider can cancel at the last moment. That is no error, and earns nothing.
action "http_request" "drop_off" {
  when   = try(state.ride.status, "gone") == "arrived"
  method = "POST"
  path   = "/v1/rides/${state.ride.id}/dropoff"
  expect = contains([200, 409], result.status)
  set    = { ride = null }
  outcomes = {
    dropoff = result.status == 200 ? 1 : null
    revenue = result.status == 200 ? result.json.fare : null
  }

  mock { result = { status = 200, json = { fare = random_int(8, 20) } } }
}

behavior "drive" {
  client = client.driver

  step "wait_for_offer" {
    wait {
      until   = state.ride != null
      timeout = "5s"
    }
    branch {
      when = state.ride != null
      to   = step.accept
    }
  }

  step "accept" {
    do = [action.accept_ride]
    branch {
      percent = param.driver_cancel_percent
      to      = step.cancel
    }
    next = step.drive
  }

  # "offered" is the next ride: this one was cancelled between two polls.
  step "drive" {
    wait {
      until      = state.ride == null || contains(["arrived", "offered"], state.ride.status)
      timeout    = "20s"
      on_timeout = step.cancel
    }
    next = step.drop_off
  }

  step "drop_off" { do = [action.drop_off] }
  step "cancel" { do = [action.cancel_ride] }
}
