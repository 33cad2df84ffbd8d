package buildcontext

import (
	"fmt"
	"testing"

	"github.com/sandform/sandform/internal/providers"
)

func TestNeededImages(t *testing.T) {
	const staged = "FROM one AS a\nFROM unused AS b\nFROM scratch\nCOPY --from=A / /\nRUN --mount=type=bind,from=tool:1,target=/t true --from=no\n"
	for _, test := range []struct {
		dockerfile string
		build      providers.Build
		want       string
	}{
		{staged, providers.Build{}, "[{tool:1 } {one }]"},
		{staged, providers.Build{Target: "b"}, "[{unused }]"},
		{staged, providers.Build{Target: "absent"}, "[]"},
		{"FROM node AS node\nFROM x\nCOPY --from=0 a b", providers.Build{}, "[{x } {node }]"},
		{"\ufeff# syntax=front:1\r\nfrom \\\r\n# note\r\n  base\r\n", providers.Build{}, "[{front:1 } {base }]"},
		{"# escape=`\nFROM `\n base", providers.Build{}, "[{base }]"},
		{"ARG R=r V=\"1\"\nARG I=$R/x:${V}\nFROM ${I}${S:--slim}", providers.Build{Args: map[string]string{"V": "2", "S": "undeclared"}}, "[{r/x:2-slim }]"},
		{"FROM base\nRUN python <<'EOF'\nfrom os import path\nEOF\nCOPY --from=late a b", providers.Build{}, "[{base } {late }]"},
		{"FROM --platform=$BUILDPLATFORM go AS a\nFROM x:$TARGETARCH\nCOPY --from=a b c", providers.Build{Platform: "linux/arm64"}, "[{x:arm64 linux/arm64} {go }]"},
		{"FROM x:$TARGETARCH", providers.Build{}, "[]"},
		{"", providers.Build{}, "[]"},
	} {
		source := Context{Dockerfile: []byte(test.dockerfile), build: test.build}
		if got := fmt.Sprint(source.NeededImages()); got != test.want {
			t.Errorf("%q with target %q: got %s, want %s", test.dockerfile, test.build.Target, got, test.want)
		}
	}
	source := Context{Dockerfile: []byte(staged)}
	if got := fmt.Sprint(source.AllImages()); got != "[{one } {unused } {tool:1 }]" {
		t.Errorf("all images: %s", got)
	}
}
