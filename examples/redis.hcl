# A real server as Compose would run it, with a client job and a sandbox that
# may reach it. The data lies in a volume, and so survives a new container.
#
#   sandform apply -f examples/redis.hcl
#   redis-cli -u "$(sandform output -f examples/redis.hcl -raw url)" get visits
#   sandform destroy -f examples/redis.hcl

variable "image" {
  description = "An image that has redis-server and redis-cli"
  type        = string
  default     = "redis:7-alpine"
}

volume "data" {}

service "redis" {
  image   = var.image
  command = ["redis-server", "--protected-mode", "no", "--appendonly", "yes"]
  cpu     = 0.5
  memory  = "128MiB"

  mount "/data" {
    volume = volume.data
  }

  port "redis" {
    container = 6379
  }

  ready {
    exec = ["sh", "-c", "redis-cli ping | grep -q PONG"]
  }
}

job "client" {
  image      = var.image
  command    = ["redis-cli", "-h", service.redis.host, "incr", "visits"]
  memory     = "64MiB"
  depends_on = [service.redis]
}

sandbox "agent" {
  image      = var.image
  cpu        = 0.5
  memory     = "256MiB"
  env        = { REDIS_HOST = service.redis.host }
  allow      = [service.redis]
  depends_on = [job.client]
}

output "url" {
  value = "redis://${service.redis.ports.redis.address}"
}
