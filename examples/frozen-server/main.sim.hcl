# One stall, measured four ways. The server answers for 3 s, freezes for 3 s and
# answers for 3 s. Of 900 requests at 100 a second, 300 meet the freeze and wait
# up to 3 s, so the slowest 90 wait at least 2.1 s. That is the true p90.

variable "base_url" {
  description = "Where the server in ./service listens."
  type        = string
  default     = "http://127.0.0.1:8080"
}

provider "http" {
  base_url = var.base_url
}

locals {
  duration    = "9s"
  true_p90_ms = 2100
  margin_ms   = local.true_p90_ms * 0.05
}

action "http_request" "ping" { path = "/" }

behavior "ping" {
  step "ask" { do = [action.ping] }
}

behavior "ping_and_think" {
  step "ask" {
    do    = [action.ping]
    think = "100ms"
  }
}

# Requests keep coming during the freeze, and wait in the server.
simulation "open" {
  duration = local.duration

  population "callers" {
    behaviors = { ping = 1 }
    arrivals  = 100
  }

  threshold "sees_the_stall" { condition = abs(metrics.latency_ms.p90 - local.true_p90_ms) <= local.margin_ms }
}

# Ten requests wait in the server, and the rest wait for a client. Both waits count.
simulation "capped" {
  duration = local.duration

  population "callers" {
    behaviors   = { ping = 1 }
    arrivals    = 100
    max_clients = 10
  }

  threshold "sees_the_stall" { condition = abs(metrics.latency_ms.p90 - local.true_p90_ms) <= local.margin_ms }
}

# Each client misses its turns during the freeze, and their latency is filled in.
simulation "paced" {
  duration = local.duration

  population "callers" {
    behaviors = { ping = 1 }
    clients   = 10
    pace      = "100ms"
  }

  # The freeze costs a third of the turns, which the built-in threshold would not allow.
  threshold "delivered" { condition = metrics.sessions.missed < metrics.sessions.started }

  threshold "sees_the_stall" { condition = abs(metrics.latency_ms.p90 - local.true_p90_ms) <= local.margin_ms }
}

# Nothing says when these requests were due, so the freeze is ten slow samples
# among 600. The p90 misses it, and the summary warns of that.
simulation "closed" {
  duration = local.duration

  population "callers" {
    behaviors = { ping_and_think = 1 }
    clients   = 10
  }
}
