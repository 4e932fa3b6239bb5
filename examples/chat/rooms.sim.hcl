client "member" {
  # With no `every`, the connection is held for the client's life, and made again if it drops.
  background "room" { do = [action.join] }
}

action "websocket_connect" "join" {
  path  = "/rooms/${floor(self.id / 5)}"
  query = { user = "member-${self.id}" }

  # Sender and receiver read one clock, so the difference is the time on the way.
  on_message {
    when     = result.json.from != "member-${self.id}"
    outcomes = { posts_delivered = 1 }
    measures = { delivery_ms = now_ms() - result.json.sent_ms }
  }

  mock { messages = [{ json = { from = "a neighbour", sent_ms = now_ms() - 5 } }] }
}

action "websocket_send" "post" {
  timeout = "5s"
  json    = { text = "post ${self.session}", sent_ms = now_ms() }

  # The room sends a post back to its author, which is the receipt.
  on_message {
    until = result.json.from == "member-${self.id}"
  }

  mock { messages = [{ json = { from = "member-${self.id}" } }] }
}

behavior "talk" {
  client = client.member

  step "post" { do = [action.post] }
}
