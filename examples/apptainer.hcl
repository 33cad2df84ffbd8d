# Closed tasks on a cluster node, with no daemon and no root. Each copy has a data
# server that only it can reach. docs/apptainer.md runs this file under Slurm.
#
#   sandform run -f examples/apptainer.hcl -in task.0 -- wget -qO- http://data:8080/

provider "apptainer" {}

variable "image" {
  description = "A name in a registry, a .sif file, a folder or a docker-archive: file, with BusyBox"
  type        = string
  default     = "busybox:1.37"
}

variable "tasks" {
  type    = number
  default = 2
}

variable "limits" {
  description = "Whether this user has a cgroup; `sandform doctor` says. Under Slurm the allocation is the limit."
  type        = bool
  default     = false
}

sandbox "task" {
  count  = var.tasks
  image  = var.image
  cpu    = var.limits ? "0.5" : "unlimited"
  memory = var.limits ? "256MiB" : "unlimited"
  env    = { DATA = service.data.host }

  depends_on = [service.data]

  service "data" {
    image   = var.image
    command = ["httpd", "-f", "-p", "8080", "-h", "/data"]

    file "/data/index.html" {
      content = "input ${count.index}\n"
    }

    ready {
      http = "http://localhost:8080/"
    }
  }
}
