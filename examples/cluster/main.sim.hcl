# Nothing here says how many agents there are. The server sees the same arrivals from one or from fifty.

variable "base_url" {
  description = "The target, as the agents reach it."
  type        = string
  default     = "http://127.0.0.1:8080"
}

variable "duration" {
  type    = string
  default = "20s"
}

provider "http" {
  base_url = var.base_url
}

action "http_request" "visit" {
  path  = "/visit"
  query = { id = self.id }
}

behavior "visit" {
  step "visit" { do = [action.visit] }
}

simulation "shared" {
  duration = var.duration

  population "visitors" {
    behaviors = { visit = 1 }
    arrivals  = 200
  }

  limits { max_per_second = 400 }

  guardrail "errors" {
    condition = metrics.error_rate < 0.05
    window    = "5s"
    on_breach = "halt"
  }

  # The service answers 409 to an arrival that it has already seen.
  threshold "none_sent_twice" { condition = metrics.failed == 0 }
}
