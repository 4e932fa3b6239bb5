variable "base_url" {
  description = "The shop, which also signs people in."
  type        = string
  default     = "http://127.0.0.1:8080"
}

variable "billing_url" {
  description = "The billing service, if it is not at base_url."
  type        = string
  default     = null
}

variable "shoppers" {
  description = "How many people come to the shop each second."
  type        = number
  default     = 20
}

variable "duration" {
  description = "How long to run. With null, the load runs until it is destroyed."
  type        = string
  default     = "15s"
}

provider "http" {
  base_url = var.base_url
  headers  = { X-Environment = simload.workspace }
}

provider "http" {
  alias    = "billing"
  base_url = coalesce(var.billing_url, var.base_url)
  headers  = { X-Environment = simload.workspace }
}

# Each order that a shopper places is invoiced by one clerk.
queue "orders" {}

module "shop" {
  source = "./modules/shop"
  orders = queue.orders
}

module "billing" {
  source    = "git::./published.git//billing?ref=v1.0.0"
  providers = { http = http.billing }
  orders    = queue.orders
}

simulation "day" {
  duration = var.duration

  population "shoppers" {
    behaviors = { "shop.browse" = 3, "shop.buy" = 1 }
    arrivals  = var.shoppers
  }

  population "clerks" {
    behaviors = { "billing.invoice" = 1 }
    clients   = 3
  }

  # Each team says how fast its actions must be.
  dynamic "threshold" {
    for_each = merge(
      { for action, ms in module.shop.p95_ms : "shop.${action}" => ms },
      { for action, ms in module.billing.p95_ms : "billing.${action}" => ms },
    )
    content {
      condition = metrics.action[threshold.key].latency_ms.p95 < threshold.value
    }
  }
}
