# Rollouts for reinforcement learning: many closed copies of one environment,
# each made new between episodes. examples/fleet.py drives them:
#
#   sandform run -f examples/rollouts.hcl -var rollouts=8 -- python3 examples/fleet.py

variable "image" {
  description = "An image that has a shell"
  type        = string
  default     = "busybox:1.37"
}

variable "rollouts" {
  type    = number
  default = 4
}

sandbox "agent" {
  count   = var.rollouts
  image   = var.image
  cpu     = 0.5
  memory  = "128MiB"
  pids    = 256
  workdir = "/app"
  env     = { ROLLOUT = count.index }

  # Like the container's own files, it is empty again after a reset.
  volume "work" {}

  mount "/app" {
    volume = volume.work
  }
}

output "sandboxes" {
  description = "The address of each copy"
  value       = [for i in range(var.rollouts) : "sandbox.agent[${i}]"]
}
