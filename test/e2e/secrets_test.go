package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const secretStack = `
variable "token" { sensitive = true }
sandbox "a" {
  image   = "sandform-test/busybox"
  init    = true
  env     = { URL = "db://me:${secret.db.value}@db", TOKEN = var.token, BASIC = base64encode(var.token) }
  command = ["sh", "-c", "echo $URL $TOKEN $BASIC said; exec sleep 1000"]
  secret "db" {}
  ready { log = "said" }
}
output "password" {
  value     = sandbox.a.secret.db.value
  sensitive = true
}`

func TestSecretsShowOnlyWhereTheyAreAskedFor(t *testing.T) {
	t.Parallel()
	const token, basic = "hunter2-token", "aHVudGVyMi10b2tlbg=="
	p := New(t, secretStack).WithEnv("SANDFORM_VAR_token="+token, "SANDFORM_LOG=trace")
	applied := p.Apply()
	password := p.Output("password")
	if got := p.Sh("a", "echo $URL $TOKEN"); got != "db://me:"+password+"@db "+token {
		t.Fatalf("exec gave %q", got)
	}
	secrets := []string{token, basic, password}
	applied.ExpectNoOutput(secrets...)
	p.OK("logs", "a").ExpectStdout("(sensitive)", "said")
	for _, args := range [][]string{
		{"logs"}, {"logs", "-json"}, {"output"}, {"status", "-json"}, {"state", "show"},
		{"plan", "-var", "token=another-token"}, {"plan", "-json", "-replace", "a", "-out", "saved.plan"},
	} {
		p.OK(args...).ExpectNoOutput(append(secrets, "another-token")...)
	}
	labels := ""
	for _, object := range p.Objects() {
		labels += fmt.Sprint(object.Labels)
	}
	for _, secret := range secrets {
		for _, file := range filesContaining(p, ".", secret) {
			if !strings.Contains(file, "/private/") {
				t.Errorf("%s holds %q", file, secret)
			}
		}
		if strings.Contains(labels, secret) {
			t.Errorf("a label holds %q", secret)
		}
	}
	p.Destroy()
	if files := append(filesContaining(p, ".", password), filesContaining(p, ".", token)...); len(files) > 0 {
		t.Errorf("after destroy, %q still hold a secret", files)
	}
}

func TestALostSecretIsReadBackOrRefused(t *testing.T) {
	t.Parallel()
	p := New(t, secretStack).WithEnv("SANDFORM_VAR_token=hunter2-token")
	p.Apply()
	password := p.Output("password")
	p.Delete(".sandform")
	p.OK("logs").ExpectNoOutput(password)
	expectSteps(p, map[string]string{"sandbox.a": "adopt", "sandbox.a.secret.db": "adopt"})
	p.Apply()
	if got := p.Output("password"); got != password {
		t.Errorf("the secret was %q and is %q", password, got)
	}

	p.Configure(strings.Replace(secretStack, "${secret.db.value}", "${sha1(secret.db.value)}", 1))
	p.Apply()
	p.Delete(".sandform")
	p.Run("apply", "-auto-approve").ExpectCode(1).ExpectStderr("sandbox.a.secret.db", "-replace")
	expectSteps(p, map[string]string{"sandbox.a": "replace", "sandbox.a.secret.db": "replace"}, "-replace", "sandbox.a.secret.db")
}
