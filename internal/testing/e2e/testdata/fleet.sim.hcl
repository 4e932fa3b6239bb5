# A workspace on a shared store also has these. Each agent gives its own name.

action "http_request" "visit" {
  path  = "/visit"
  query = { id = self.id, agent = env("AGENT_NAME") }
}

behavior "visit" {
  step "visit" { do = [action.visit] }
}
