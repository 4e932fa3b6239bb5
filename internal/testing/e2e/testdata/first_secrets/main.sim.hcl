# store.zip is a data folder that the first release wrote. It applied this twice, with -var retired=true and then without.

variable "password" { sensitive = true }
variable "retired" { default = false }

provider "http" { base_url = env("TARGET") }

pool "coupons" {
  items     = [for n in range(6) : { code = "${var.password}-coupon-${n}" }]
  key       = "code"
  sensitive = ["code"]
  reuse     = false
}

pool "retired" {
  for_each  = var.retired ? { cards = 1 } : {}
  items     = [{ number = "${var.password}-card" }]
  key       = "number"
  sensitive = ["number"]
}

action "http_request" "buy" {
  take  = { coupon = pool.coupons }
  path  = "/buy"
  query = { coupon = let.coupon.code }
}

behavior "shop" {
  step "buy" { do = [action.buy] }
}

simulation "main" {
  population "users" {
    behaviors      = { shop = 1 }
    clients        = 1
    total_sessions = 2
  }
}
