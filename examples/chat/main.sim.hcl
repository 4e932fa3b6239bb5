variable "base_url" {
  description = "Where the chat in ./service listens."
  type        = string
  default     = "http://127.0.0.1:8080"
}

variable "duration" {
  description = "How long the load lasts."
  type        = string
  default     = "20s"
}

variable "members" {
  description = "How many are in the rooms, five to a room."
  type        = number
  default     = 50
}

provider "http" {
  base_url = var.base_url
}

provider "websocket" {
  base_url = var.base_url
}

simulation "chat" {
  duration = var.duration

  population "members" {
    behaviors = { talk = 1 }
    clients   = var.members
    pace      = "1s"
  }

  population "askers" {
    behaviors = { ask = 1 }
    arrivals  = 10
  }

  threshold "posts_arrive_quickly" { condition = metrics.measure.delivery_ms.p95 < 500 }
  threshold "answers_start_quickly" { condition = metrics.measure.first_token_ms.p95 < 1000 }
}
