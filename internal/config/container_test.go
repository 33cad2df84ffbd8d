package config

import (
	"strings"
	"testing"
)

func TestASensitiveValueStaysOutOfEnvNames(t *testing.T) {
	for _, name := range []string{`(var.token)`, `"KEY_${var.token}_1"`} {
		o := project(t, `variable "token" { sensitive = true }
		sandbox "a" {
		  image = "python"
		  env   = { `+name+` = "1" }
		}`)
		o.Vars = []string{"token=hunter2token"}
		if said := mistakes(t, o).Error(); !strings.Contains(said, "Sensitive name in env") || strings.Contains(said, "hunter2token") {
			t.Errorf("%s gave:\n%s", name, said)
		}
	}
}
