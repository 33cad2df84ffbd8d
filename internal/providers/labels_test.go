package providers_test

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/sandform/sandform/internal/providers"
)

// A later release claims the names that an earlier one used, so they may never change.
func TestObjectNameIsPinned(t *testing.T) {
	got := providers.ObjectName("swe-eval", parse(t, "sandbox.agent[0].service.db"), providers.ClassContainer, "any")
	if want := "sf-swe-eval-agent-0-db-5ace3d15a7f8"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhichAttemptsShareAName(t *testing.T) {
	for _, test := range []struct {
		address string
		class   providers.Class
		shared  bool
	}{
		{"service.db", providers.ClassContainer, true},
		{"volume.data", providers.ClassVolume, true},
		{"secret.token", providers.ClassNote, true},
		{"network.default", providers.ClassNetwork, false},
		{"sandbox.a.exec", providers.ClassContainer, false},
		{providers.MarkerAddress.String(), providers.ClassNote, false},
	} {
		address := parse(t, test.address)
		if shared := providers.ObjectName("d", address, test.class, "1") == providers.ObjectName("d", address, test.class, "2"); shared != test.shared {
			t.Errorf("the attempts at %s share a name: %t", address, shared)
		}
	}
}

func FuzzObjectName(f *testing.F) {
	f.Add("CI/Job_17", "Ünï--code")
	f.Add("", strings.Repeat("a-", 80))
	dnsLabel := regexp.MustCompile(`^[a-z][-a-z0-9]{0,61}[a-z0-9]$`)
	f.Fuzz(func(t *testing.T, deployment, key string) {
		name := func(deployment, key string) string {
			address := providers.Address{Block: providers.Instance{Kind: providers.KindService, Name: "db", Key: providers.NameKey(key)}}
			return providers.ObjectName(deployment, address, providers.ClassContainer, "")
		}
		got := name(deployment, key)
		if !dnsLabel.MatchString(got) || got == name(deployment+"_", key) || got == name(deployment, key+"_") {
			t.Errorf("%q is no DNS label, or is not unique", got)
		}
	})
}

func TestAnUnreadableAddressIsAStray(t *testing.T) {
	object := providers.Object{Class: providers.ClassContainer, ID: strings.Repeat("ab", 32), Labels: providers.Labels{providers.LabelAddress: "?"}}
	if got := object.Address(); got != parse(t, `stray.container["abababababab"]`) {
		t.Errorf("got %s", got)
	}
}

func TestIsHexID(t *testing.T) {
	full := strings.Repeat("0f", 32)
	for id, want := range map[string]bool{full: true, "": false, full[:63]: false, full + "0": false, strings.ToUpper(full): false, full[:63] + "g": false} {
		if providers.IsHexID(id) != want {
			t.Errorf("IsHexID(%q) is %t", id, !want)
		}
	}
}

func TestClassifyKeepsMessageAndCause(t *testing.T) {
	err := providers.Classify(providers.ErrRefused, io.EOF)
	if err.Error() != io.EOF.Error() || !errors.Is(err, io.EOF) || !errors.Is(err, providers.ErrRefused) || errors.Is(err, providers.ErrNotFound) {
		t.Errorf("got %#v", err)
	}
}

func TestLimitsAreSpelledExactly(t *testing.T) {
	got := strings.Join([]string{
		providers.FormatCPU(0), providers.FormatCPU(10), providers.FormatCPU(2500), providers.FormatPids(0), providers.FormatPids(4096),
		providers.FormatMemory(0), providers.FormatMemory(1000), providers.FormatMemory(1536 << 20), providers.FormatMemory(1 << 50),
	}, " ")
	if want := "unlimited 0.01 2.5 unlimited 4096 unlimited 1000B 1536MiB 1024TiB"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
