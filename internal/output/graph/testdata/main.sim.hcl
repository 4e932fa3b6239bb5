provider "http" { base_url = "http://127.0.0.1:8080" }

variable "password" {
  default   = "hunter2"
  sensitive = true
}

client "shopper" {
  state = { cart = null, note = "" }
}

action "http_request" "browse" { path = "/" }

action "http_request" "coupon" {
  path    = "/coupon"
  percent = 5
  when    = state.cart != null
}

behavior "shop" {
  client = client.shopper

  step "look" {
    do    = [action.browse, [action.browse, action["coupon"]]]
    think = uniform("1s", "3s")
    branch {
      percent = 30
      to      = step.buy
    }
  }

  step "buy" {
    do         = [behavior.pay]
    on_failure = step.give_up
    wait {
      until = (
        state.cart == null && # emptied by the server
        state.note != var.password
      )
      timeout    = "2m"
      on_timeout = step.give_up
    }
    branch {
      when = state.note == "<b>&lt;\\N\"] %%{x}"
      to   = step.look
    }
  }

  step "give_up" { fail = "no luck" }
}

behavior "pay" {
  step "choose" {
    branch {
      percent = 100
      to      = step.end
    }
  }
  step "end" { do = [action.browse] }
}

behavior "idle" {
  step "rest" { think = "1s" }
}
