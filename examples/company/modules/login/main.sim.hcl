variable "role" {
  description = "What the people who sign in may do."
  type        = string

  validation {
    condition     = contains(["shopper", "clerk"], var.role)
    error_message = "A role is shopper or clerk."
  }
}

# It works for any client that has the state "token".
action "http_request" "sign_in" {
  method = "POST"
  path   = "/sessions"
  json   = { user = "${var.role}-${self.id}", role = var.role }
  set    = { token = result.json.token }
  mock {
    latency = "20ms"
    result  = { json = { token = "mock" } }
  }
}
