locals {
  terms = [for row in csv("searches.csv") : row.term]
}

action "simload_set" "choose_term" {
  set = { term = pick(local.terms), page = 1 }
}

action "http_request" "search" {
  path  = "/api/products"
  query = { q = state.term, page = state.page }
  set   = { products = result.json.products, page = result.json.next_page }
}

action "http_request" "view_product" {
  for_each = state.products
  parallel = 3
  path     = "/api/products/${each.value.id}"
}

behavior "browse" {
  client = client.shopper

  step "start" {
    do   = [action.choose_term]
    next = step.read_page
  }

  step "read_page" {
    do    = [action.search, action.view_product]
    think = uniform("100ms", "500ms")
    branch {
      when    = state.page != null
      percent = 70
      to      = step.read_page
    }
  }
}
