# Two closed sandboxes, each with its own database, password, volume and seed job.
# The file runs unchanged on Docker and on Kubernetes:
#
#   sandform apply -f examples/portable.hcl -provider kubernetes   # or docker
#   sandform exec -f examples/portable.hcl agent.0 -- /opt/ask get copy
#   sandform destroy -f examples/portable.hcl

variable "image" {
  description = "An image that has redis-server and redis-cli"
  type        = string
  default     = "redis:7-alpine"
}

variable "allow_unenforced" {
  description = "Run on a cluster that ignores NetworkPolicies, where the sandboxes are not closed"
  type        = bool
  default     = false
}

provider "docker" {}

provider "kubernetes" {
  allow_unenforced_network_policy = var.allow_unenforced
}

sandbox "agent" {
  count      = 2
  image      = var.image
  cpu        = 0.1
  memory     = "64MiB"
  env        = { REDISCLI_AUTH = secret.db.value }
  depends_on = [job.seed]

  file "/opt/ask" {
    content = "#!/bin/sh\nexec redis-cli -h ${service.db.host} \"$@\"\n"
    mode    = "0755"
  }

  secret "db" {}
  volume "data" {}

  service "db" {
    image   = var.image
    command = ["redis-server", "--requirepass", secret.db.value, "--appendonly", "yes"]

    mount "/data" {
      volume = volume.data
    }

    ready {
      tcp = 6379
    }
  }

  job "seed" {
    image      = var.image
    command    = ["redis-cli", "-e", "-h", service.db.host, "set", "copy", "number ${count.index}"]
    env        = { REDISCLI_AUTH = secret.db.value }
    depends_on = [service.db]
  }
}

output "passwords" {
  value     = [for copy in sandbox.agent : copy.secret.db.value]
  sensitive = true
}
