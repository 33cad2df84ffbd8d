# One idle sandbox, with no way out. To try it:
#
#   sandform apply
#   sandform exec agent -- python -c 'print("hello")'
#   sandform destroy

variable "image" {
  type    = string
  default = "python:3.12-slim"
}

sandbox "agent" {
  image  = var.image
  cpu    = 1
  memory = "1GiB"

  # count  = 8    # copies, which can't reach each other
  # egress = true # opens the way out

  # service "db" { # one for each copy, which reaches it as "db"
  #   image = "redis:7-alpine"
  #   ready { tcp = 6379 }
  # }
}
