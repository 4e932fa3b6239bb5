variable "orders" {
  description = "The queue with the numbers of the orders to invoice."
}

module "login" {
  source = "../login"
  role   = "clerk"
}

client "clerk" {
  state    = { token = null }
  on_start = [module.login.action.sign_in]
}

action "http_request" "invoice" {
  take     = { order = var.orders }
  method   = "POST"
  path     = "/orders/${let.order}/invoice"
  bearer   = state.token
  outcomes = { invoices = 1 }
  mock { latency = "40ms" }
}

behavior "invoice" {
  client = client.clerk
  step "next_order" { do = [action.invoice] }
}

output "p95_ms" {
  description = "The latency that the team promises for each action."
  value       = { invoice = 400 }
}
