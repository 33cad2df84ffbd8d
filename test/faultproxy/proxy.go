// Package faultproxy stands between a client and a real Docker engine's socket. It records
// every call, and makes chosen ones go wrong in the ways that engines and networks do.
package faultproxy

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

// Proxy passes calls on unchanged, streams and hijacked connections too, until a rule says otherwise.
type Proxy struct {
	socket    string
	server    *http.Server
	transport *http.Transport
	closing   chan struct{}
	closeOnce sync.Once
	handlers  sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	rules     []*Rule
	calls     []*Call
	clock     int
	addresses map[string]string // by the id or name of each object made through the proxy
}

// New serves a new socket in front of the engine's until the test ends.
func New(t testing.TB, engineSocket string) *Proxy {
	t.Helper()
	dir, err := os.MkdirTemp("", "proxy") // t.TempDir can be too long for a socket's path.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	p := &Proxy{socket: filepath.Join(dir, "docker.sock"), closing: make(chan struct{}), addresses: map[string]string{}}
	listener, err := net.Listen("unix", p.socket)
	if err != nil {
		t.Fatal(err)
	}
	p.transport = &http.Transport{
		// A connection for each call: a reused one would let the transport repeat a call unseen.
		DisableKeepAlives:  true,
		DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", engineSocket)
		},
	}
	p.server = &http.Server{Handler: http.HandlerFunc(p.serve)}
	go func() { _ = p.server.Serve(listener) }()
	t.Cleanup(p.Close)
	return p
}

// Host is the value for DOCKER_HOST.
func (p *Proxy) Host() string { return "unix://" + p.socket }

// Close drops the calls that are held, and returns when no create is on its way to the engine.
func (p *Proxy) Close() {
	p.closeOnce.Do(func() {
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		close(p.closing)
		_ = p.server.Close()
		p.handlers.Wait()
	})
}

// Rule is a fault and the calls that it strikes.
type Rule struct {
	proxy *Proxy
	match Match
	fault Fault
	limit int // negative: none
	hits  int
}

// Always applies a fault to every matching call. Of several rules, the oldest that fits is used.
func (p *Proxy) Always(match Match, fault Fault) *Rule { return p.Times(-1, match, fault) }

// Once applies a fault to the next matching call.
func (p *Proxy) Once(match Match, fault Fault) *Rule { return p.Times(1, match, fault) }

// Times applies a fault to the next n matching calls.
func (p *Proxy) Times(n int, match Match, fault Fault) *Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	rule := &Rule{proxy: p, match: match, fault: fault, limit: n}
	p.rules = append(p.rules, rule)
	return rule
}

// Hits counts the calls that the rule has struck. A test should check that there were some.
func (r *Rule) Hits() int {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	return r.hits
}

// Heal removes every rule.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
}

// Calls returns the matching calls so far, in the order of their arrival.
func (p *Proxy) Calls(match Match) (calls []Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, call := range p.calls {
		if match(*call) {
			calls = append(calls, *call)
		}
	}
	return calls
}

// MostAtOnce is the largest number of the calls that were ever in flight together.
func MostAtOnce(calls []Call) (most int) {
	for _, call := range calls {
		open := slices.DeleteFunc(slices.Clone(calls), func(other Call) bool {
			return other.Began > call.Began || other.Ended != 0 && other.Ended < call.Began
		})
		most = max(most, len(open))
	}
	return most
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	call, err := describe(r)
	if err != nil {
		panic(http.ErrAbortHandler) // The client went away in mid-request.
	}
	fault, admitted := p.admit(&call)
	if !admitted {
		panic(http.ErrAbortHandler)
	}
	defer p.handlers.Done()
	exchange := &Exchange{Call: call, proxy: p, record: &call, writer: w, request: r}
	defer exchange.end()
	fault(exchange)
}

// admit records a call and chooses its fate.
func (p *Proxy) admit(call *Call) (Fault, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, false
	}
	p.handlers.Add(1)
	p.clock++
	call.Began = p.clock
	if call.Op == Create {
		p.addresses[call.Target] = call.Address
	}
	call.Address = p.addresses[call.Target]
	p.calls = append(p.calls, call)
	for _, rule := range p.rules {
		if rule.hits != rule.limit && rule.match(*call) {
			rule.hits++
			return rule.fault, true
		}
	}
	return Pass, true
}

// stream relays a call as it comes. If the client hangs up, so does the proxy.
func (p *Proxy) stream(x *Exchange) {
	relay := httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		Transport:     p.transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler:  func(http.ResponseWriter, *http.Request, error) { x.HangUp() },
		ModifyResponse: func(response *http.Response) error {
			x.note(response.StatusCode, "")
			x.end()
			return nil
		},
	}
	relay.ServeHTTP(x.writer, x.request)
}
