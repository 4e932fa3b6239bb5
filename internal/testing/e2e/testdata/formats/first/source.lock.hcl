# Written by `simload init`. Commit this file, and do not edit it.
format_version = 1

provider "unruly" {
  version   = "v1.0.0"
  source    = "example.com/unruly"
  requested = "latest"
  sum       = "h1:UTmfbeULK3hp/wvx/eIt5RZ7ZxY+A1cpnifeWM2iYfU="
}
