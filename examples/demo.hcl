# A closed sandbox with a database of its own, which a job fills before the
# sandbox's container starts. `make demo` runs it.
#
#   sandform apply -f examples/demo.hcl
#   sandform exec -f examples/demo.hcl agent -- redis-cli -h db get greeting
#   sandform destroy -f examples/demo.hcl

variable "image" {
  description = "An image that has redis-server and redis-cli"
  type        = string
  default     = "redis:7-alpine"
}

sandbox "agent" {
  image      = var.image
  cpu        = 0.5
  memory     = "256MiB"
  depends_on = [job.seed]

  service "db" {
    image   = var.image
    command = ["redis-server", "--protected-mode", "no", "--save", ""]
    memory  = "128MiB"

    ready {
      tcp = 6379
    }
  }

  job "seed" {
    image      = var.image
    command    = ["redis-cli", "-h", service.db.host, "set", "greeting", "hello"]
    depends_on = [service.db]
  }
}
