# Written by `simload init`. Commit this file, and do not edit it.
format_version = 1

provider "unruly" {
  version = "1.0.0"
  path    = "script"
  sha256 = {
    linux_amd64 = "4b55faac9c44360082c0d60acc8e77867ed800a8916860acd0f104a1f3c4029c"
  }
}
