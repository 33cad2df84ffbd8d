project = "compat"

variable "greeting" {
  default = "hello"
}

secret "key" {}

volume "data" {}

sandbox "agent" {
  count  = 2
  image  = "sandform-test/busybox"
  cpu    = 0.5
  memory = "64MiB"
  env    = { GREETING = var.greeting, KEY = secret.key.value }

  file "/etc/motd" {
    content = "${var.greeting}\n"
  }
}

service "web" {
  image   = "sandform-test/busybox"
  init    = true
  command = "httpd -f -p 80"

  port "http" {
    container = 80
  }

  mount "/data" {
    volume = volume.data
  }

  ready {
    tcp = 80
  }
}

job "seed" {
  image      = "sandform-test/busybox"
  command    = ["echo", "seeded"]
  depends_on = [service.web]
}

output "greeting" {
  value = var.greeting
}

output "key" {
  value     = secret.key.value
  sensitive = true
}
