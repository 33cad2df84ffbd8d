package docker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
	"time"
)

// envProbeTarget holds a helper's port or URL. A URL may hold a secret, which arguments would show to all.
const envProbeTarget = "SANDFORM_PROBE"

// probe is one try at a readiness check.
type probe func(ctx context.Context) error

// poll tries until the probe passes, ctx ends or goOn, which sees each failure, says no.
// The pause grows with the wait, so that it adds little to a quick start and costs little in a slow one.
func poll(ctx context.Context, try probe, goOn func(failure error) bool) error {
	began := time.Now()
	for {
		err := try(ctx)
		if err == nil || ctx.Err() != nil || !goOn(err) {
			return err
		}
		if err := pause(ctx, min(10*time.Millisecond+time.Since(began)/50, 250*time.Millisecond)); err != nil {
			return err
		}
	}
}

// probeCommand runs in the container's network until the check passes, and prints each new failure.
func probeCommand([]string) error {
	target := os.Getenv(envProbeTarget)
	if target == "" {
		return errors.New("want a port or a URL in " + envProbeTarget)
	}
	try := httpProbe(target, dialLocalhost((&net.Dialer{}).DialContext))
	if port, err := strconv.Atoi(target); err == nil {
		try = listeningProbe("/proc/self/net", port)
	}
	last := ""
	return poll(context.Background(), try, func(failure error) bool {
		if failure.Error() != last {
			last = failure.Error()
			fmt.Println(last)
		}
		return true
	})
}

// listeningProbe reads the kernel's socket tables. That needs no privilege, finds a server on any
// address, and leaves no half-spoken connection in its log.
func listeningProbe(tables string, port int) probe {
	const listening = "0A"
	suffix := fmt.Sprintf(":%04X", port)
	return func(context.Context) error {
		for _, name := range []string{"tcp", "tcp6"} {
			table, _ := os.ReadFile(path.Join(tables, name)) // a kernel may lack IPv6
			for line := range strings.Lines(string(table)) {
				if fields := strings.Fields(line); len(fields) > 3 && fields[3] == listening && strings.HasSuffix(fields[1], suffix) {
					return nil
				}
			}
		}
		return fmt.Errorf("nothing listens on port %d", port)
	}
}

// httpProbe follows no redirect and checks no certificate: it asks only whether the server is up.
func httpProbe(address string, dial dialFunc) probe {
	const tryTimeout = 10 * time.Second
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, tryTimeout)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		if user := request.URL.User; user != nil {
			password, _ := user.Password()
			request.SetBasicAuth(user.Username(), password)
		}
		response, err := transport.RoundTrip(request)
		if errors.Is(err, context.DeadlineExceeded) {
			return errors.New("the server did not answer in time")
		} else if err != nil {
			return err
		}
		_ = response.Body.Close()
		if response.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
		}
		return nil
	}
}

func needsNoResolver(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	_, err = netip.ParseAddr(parsed.Hostname())
	return err == nil || parsed.Hostname() == "localhost"
}

// dialLocalhost knows "localhost" without a hosts file.
func dialLocalhost(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, port, _ := net.SplitHostPort(address)
		if host != "localhost" {
			return dial(ctx, network, address)
		}
		conn, err := dial(ctx, network, net.JoinHostPort(loopback, port))
		if err == nil {
			return conn, nil
		}
		if conn, err := dial(ctx, network, net.JoinHostPort("::1", port)); err == nil {
			return conn, nil
		}
		return nil, err
	}
}

// dialInside connects from a process's network. Given one numeric address, a dial makes its socket
// on the calling thread.
func dialInside(pid int) dialFunc {
	return dialLocalhost(func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		entered := inNetworkOf(pid, func() { conn, err = (&net.Dialer{FallbackDelay: -1}).DialContext(ctx, network, address) })
		return conn, cmp.Or(entered, err)
	})
}
