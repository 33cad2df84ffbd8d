# An evaluation in two containers with no way out: the agent can reach its
# target and nothing else. The flag is random, and new after each reset.
#
#   sandform apply -f examples/evaluation.hcl
#   sandform exec -f examples/evaluation.hcl agent -- wget -qO- http://target:8080/flag
#   sandform output -f examples/evaluation.hcl -raw flag
#   sandform destroy -f examples/evaluation.hcl

variable "image" {
  description = "An image that has BusyBox's httpd and wget"
  type        = string
  default     = "busybox:1.37"
}

sandbox "agent" {
  image        = var.image
  cpu          = 0.5
  memory       = "256MiB"
  user         = "nobody"
  cap_drop     = ["ALL"]
  security_opt = ["no-new-privileges"]
  depends_on   = [service.target]

  secret "flag" {}

  service "target" {
    image   = var.image
    command = ["httpd", "-f", "-p", "8080", "-h", "/srv"]
    init    = true
    memory  = "64MiB"

    file "/srv/flag" {
      content = secret.flag.value
    }

    ready {
      tcp = 8080
    }
  }
}

output "flag" {
  description = "What the grader compares the agent's answer with"
  value       = sandbox.agent.secret.flag.value
  sensitive   = true
}
