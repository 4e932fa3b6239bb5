# Every workspace starts with these blocks, and a provider that points at its target.

action "http_request" "start" {
  path  = "/start"
  query = { id = self.id }
}

action "http_request" "stop" {
  path  = "/stop"
  query = { id = self.id }
}

action "http_request" "work" {
  path  = "/work"
  query = { id = self.id }
}

action "http_request" "slow" { path = "/slow" }

action "http_request" "fail" { path = "/fail" }

action "http_request" "hang" {
  path    = "/hang"
  timeout = "10m"
}

client "user" {
  state    = { token = null }
  on_start = [action.start]
  on_stop  = [action.stop]
}

behavior "browse" {
  client = client.user
  step "work" {
    do    = [action.work]
    think = "50ms"
  }
}

behavior "stuck" {
  client = client.user
  step "hang" { do = [action.hang] }
}

# These have no client, and so send exactly one request a session.

behavior "once" {
  step "work" { do = [action.work] }
}

behavior "slow" {
  step "slow" { do = [action.slow] }
}

behavior "failing" {
  step "fail" { do = [action.fail] }
}
