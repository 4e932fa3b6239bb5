# What the fixtures in formats/ are written from. It should leave something of everything that a store holds.

variable "steady" { default = 0 }
variable "armed" { default = false }

provider "http" { base_url = env("TARGET") }

pool "users" {
  items     = [for id in ["007", "008", "009", "broken"] : { id = id, password = "secret-${id}" }]
  key       = "id"
  sensitive = ["password"]

  check "usable" { healthy = self.item.id != "broken" }
}

pool "coupons" {
  items = [for n in range(8) : { code = "c${n}" }]
  key   = "code"
  reuse = false
}

action "http_request" "buy" {
  take     = { coupon = pool.coupons }
  path     = "/buy"
  query    = { coupon = let.coupon.code }
  set      = { bought = state.bought + 1 }
  outcomes = { sold = 1 }
  measures = { price = 12.5 }
}

action "http_request" "fail" { path = "/fail" }

action "http_request" "work" { path = "/work" }

client "shopper" {
  state = { bought = 0 }

  invariant "someone_buys" { sometimes = state.bought > 0 }
}

behavior "shop" {
  client = client.shopper
  step "buy" { do = [action.buy, action.fail] }
}

behavior "work" {
  step "work" {
    do    = [action.work]
    think = "50ms"
  }
}

simulation "sale" {
  for_each = var.steady == 0 ? { spring = 1 } : {}
  seed     = 42

  population "shoppers" {
    behaviors      = { shop = 1 }
    pool           = pool.users
    clients        = 1
    total_sessions = 4
  }

  threshold "errors" { condition = metrics.error_rate <= 0.5 }
  threshold "early" {
    until     = "1s"
    condition = metrics.action.buy.ok == 4
  }
}

simulation "steady" {
  for_each = var.steady > 0 ? { day = 1 } : {}

  population "workers" {
    behaviors = { work = 1 }
    clients   = var.steady
  }
}

simulation "yearly" {
  for_each = var.armed ? { night = 1 } : {}
  duration = "1s"

  population "workers" {
    behaviors = { work = 1 }
    clients   = 1
  }

  schedule {
    cron     = "0 3 29 2 *"
    timezone = "America/Chicago"
  }
}
