action "http_request" "answer" {
  method = "POST"
  path   = "/answers"
  json   = { question = pick(["Where is my order?", "How do I change the address on my account?"]) }

  # The first event is "start", so timing.first_message_ms would flatter the service.
  on_message {
    when     = result.event == "token"
    outcomes = { tokens = 1 }
    measures = { first_token_ms = result.json.position == 0 ? result.elapsed_ms : null }
    until    = result.event == "done"
  }

  mock {
    latency  = lognormal("300ms", 0.3)
    every    = "30ms"
    messages = concat([for n in range(10) : { event = "token", json = { position = n } }], [{ event = "done", json = null }])
  }
}

behavior "ask" {
  step "ask" { do = [action.answer] }
}
