# A benchmark pinned to cores. With `cpuset`, each runner has cores that no
# other runner has, and tools that count the machine's cores count only those.
#
#   sandform lock -f examples/benchmark.hcl
#   sandform apply -f examples/benchmark.hcl -locked
#   sandform exec -f examples/benchmark.hcl runner.baseline -- nproc
#   sandform status -f examples/benchmark.hcl -json -usage > manifest.json
#   sandform destroy -f examples/benchmark.hcl

variable "image" {
  type    = string
  default = "busybox:1.37"
}

variable "cores" {
  description = "The cores of each runner"
  type        = map(list(number))
  default     = { baseline = [0], candidate = [1] }
}

sandbox "runner" {
  for_each = var.cores
  image    = var.image
  cpuset   = join(",", each.value)
  cpu      = length(each.value)
  memory   = "512MiB"

  # Scratch space in memory, so that the disk is no part of the measurement.
  mount "/scratch" {
    tmpfs = "128MiB"
  }
}
