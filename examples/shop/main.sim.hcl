variable "base_url" {
  description = "Where the shop in ./service listens."
  type        = string
  default     = "http://127.0.0.1:8080"
}

variable "duration" {
  description = "How long the shoppers stay."
  type        = string
  default     = "30s"
}

variable "shoppers" {
  description = "How many shop at once."
  type        = number
  default     = 20
}

provider "http" {
  base_url = var.base_url
}

simulation "shop" {
  duration = var.duration

  population "shoppers" {
    behaviors = { browse = 60, buy = 40 }
    clients   = var.shoppers
    pace      = "3s"
  }

  # active_ms is the whole transaction, less the time that the shopper spends thinking.
  threshold "checkout_is_fast" { condition = metrics.behavior.checkout.active_ms.p95 < 1000 }
  threshold "orders_are_placed" { condition = metrics.outcome.orders.total > 0 }
}
