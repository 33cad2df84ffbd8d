# A CI job: a database, a migration, then the tests. One command brings it up,
# exits with the tests' code, and leaves nothing, even if the job is cancelled.
#
#   sandform run -f examples/ci.hcl -in tests -- sh /tests.sh

project = "shop"

variable "image" {
  description = "An image that has redis-server and redis-cli"
  type        = string
  default     = "redis:7-alpine"
}

sandbox "tests" {
  image      = var.image
  memory     = "256MiB"
  env        = { DB = service.db.host, REDISCLI_AUTH = secret.db.value }
  depends_on = [job.migrate]

  file "/tests.sh" {
    content = <<-SH
      set -e
      test "$(redis-cli -h "$DB" get schema)" = 2
      test "$(redis-cli -h "$DB" hget item:1 name)" = teapot
      echo "2 tests passed"
    SH
  }

  secret "db" {}

  service "db" {
    image   = var.image
    command = ["redis-server", "/etc/redis.conf"]

    file "/etc/redis.conf" {
      content = <<-CONF
        requirepass ${secret.db.value}
        save ""
      CONF
    }

    ready {
      log = "Ready to accept connections"
    }
  }

  job "migrate" {
    image      = var.image
    env        = { DB = service.db.host, REDISCLI_AUTH = secret.db.value }
    command    = ["sh", "-ec", "redis-cli -e -h $DB hset item:1 name teapot; redis-cli -e -h $DB set schema 2"]
    timeout    = "1m"
    depends_on = [service.db]
  }
}
