# Does the marketplace handle each failure, with no retries to hide it?
test "isolated" {
  behavior = behavior.book
  pool     = pool.riders

  faults {
    stage          = "isolated"
    at_once        = 2
    resilience_off = [action.resilience_off]
    resilience_on  = [action.resilience_on]
  }

  assert {
    condition     = state.quote != null || contains(injected[*].dependency, "tariffs")
    error_message = "A quote must fall back to the list price."
  }

  assert {
    condition     = (state.ride != null) == (state.quote != null && !contains(injected[*].dependency, "payments"))
    error_message = "A quoted ride must be booked if it can be paid for, and only then."
  }
}

# Do the retries and the breaker work as the marketplace configures them?
# The upper bounds leave room for a busy machine.
test "mechanism" {
  behavior = behavior.look
  pool     = pool.riders

  faults {
    stage         = "mechanism"
    dependencies  = [dependency.pricing]
    kinds         = ["error", "timeout"]
    resilience_on = [action.resilience_on]
  }

  assert {
    condition     = observed.pricing.attempts == 3
    error_message = "A call must be tried three times."
  }

  assert {
    condition     = injected[0].kind != "error" || (observed.pricing.backoff_ms[0] >= 45 && observed.pricing.backoff_ms[1] >= 95)
    error_message = "The back-off must be 50 ms, then 100 ms."
  }

  assert {
    condition     = injected[0].kind != "timeout" || (observed.pricing.gave_up_after_ms > 250 && observed.pricing.gave_up_after_ms < 1000)
    error_message = "An attempt must be given up after 500 ms."
  }

  assert {
    condition     = observed.pricing.circuit_opened_after == 6
    error_message = "The breaker must open after six failed attempts."
  }

  assert {
    condition     = observed.pricing.recovered_after_ms > 1750 && observed.pricing.recovered_after_ms < 4000
    error_message = "The breaker must let calls through again after two seconds."
  }
}

# Does the whole hold once the retries are used up?
test "integrated" {
  behavior = behavior.book
  pool     = pool.riders

  faults {
    stage         = "integrated"
    dependencies  = [dependency.pricing, dependency.payments]
    resilience_on = [action.resilience_on]
  }

  assert {
    condition     = state.quote != null
    error_message = "A quote must fall back to the list price."
  }

  assert {
    condition     = (state.ride != null) == (state.quote != null && !contains(injected[*].dependency, "payments"))
    error_message = "A quoted ride must be booked if it can be paid for, and only then."
  }

  assert {
    condition     = metrics.latency_ms.max < 3000
    error_message = "A rider must get an answer within three seconds."
  }
}
