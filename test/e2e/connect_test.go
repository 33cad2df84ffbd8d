package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sandform/sandform/internal/testenv"
)

const remoteConfig = `
sandbox "box" {
  image   = "sandform-test/busybox"
  command = ["httpd", "-f", "-p", "8080"]
  init    = true
  ready { tcp = 8080 }
}
`

func fatalIf(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expectWorkingEngine uses plain calls, streams, and a connection that is half closed.
func expectWorkingEngine(p *Project) {
	p.T.Helper()
	p.Apply()
	p.Command("exec", "-i", "box", "--", "tr", "a-z", "A-Z").WithStdin("far away").Run().ExpectCode(0).ExpectStdout("FAR AWAY")
	if got := p.Exec("-timeout", "1s", "box", "--", "sleep", "1000"); got.Reason != "timeout" {
		p.T.Errorf("a slow command gave %+v", got)
	}
	p.ExpectNoChanges()
	p.Destroy()
	p.ExpectNothingLeft()
}

func makeContext(p *Project, name, endpoint string) {
	p.T.Helper()
	if out, err := exec.Command("docker", "--config", p.Path("client"), "context", "create", name, "--docker", endpoint).CombinedOutput(); err != nil {
		p.T.Fatalf("docker context create: %v\n%s", err, out)
	}
}

func TestEngineIsChosenAsTheDockerCLIChoosesIt(t *testing.T) {
	t.Parallel()
	p := New(t, remoteConfig)
	absent := "unix://" + p.Path("absent.sock")
	makeContext(p, "real", "host="+p.Engine.Host)
	makeContext(p, "dead", "host="+absent)
	p.Write("client/config.json", `{"currentContext": "real"}`)
	stored := p.WithEnv("DOCKER_HOST=", "DOCKER_CONFIG="+p.Path("client"))

	stored.OK("plan")
	stored.WithEnv("DOCKER_CONTEXT=dead").Run("plan").ExpectCode(1).ExpectStderr(absent, `context "dead"`)
	stored.WithEnv("DOCKER_CONTEXT=misspelt").Run("plan").ExpectCode(1).ExpectStderr(`context "misspelt"`)
	stored.WithEnv("DOCKER_CONTEXT=dead", "DOCKER_HOST="+p.Engine.Host).OK("plan")

	misdirected := stored.WithEnv("DOCKER_HOST=" + absent)
	failure := misdirected.Run("plan").ExpectCode(1).ExpectStderr(absent, "DOCKER_HOST")
	if strings.Contains(strings.TrimSpace(failure.Stderr), "\n") {
		t.Errorf("want one line\n%s", failure)
	}
	p.Configure(remoteConfig + `provider "docker" { context = "real" }`)
	misdirected.OK("plan")
	p.Configure(remoteConfig + fmt.Sprintf(`provider "docker" { host = %q }`, p.Engine.Host))
	expectWorkingEngine(misdirected)
}

// serveLoopback handles each connection to a new port, until the test ends.
func serveLoopback(t testing.TB, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fatalIf(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// writeCertificates makes one certificate that is the authority, the server's and the client's.
func writeCertificates(p *Project, folder string) *tls.Config {
	public, private, err := ed25519.GenerateKey(nil)
	p.must(err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	p.must(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	p.must(err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	p.Write(folder+"/ca.pem", string(certificate))
	p.Write(folder+"/cert.pem", string(certificate))
	p.Write(folder+"/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: private}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: clients,
	}
}

func TestEngineOverTLS(t *testing.T) {
	t.Parallel()
	p := New(t, remoteConfig)
	server := writeCertificates(p, "certs")
	writeCertificates(p, "other")
	host := "tcp://" + serveLoopback(t, func(conn net.Conn) {
		client := tls.Server(conn, server)
		engine, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: p.Engine.Socket()})
		if err != nil {
			return
		}
		defer func() { _ = engine.Close() }()
		go func() {
			_, _ = io.Copy(engine, client)
			_ = engine.CloseWrite()
		}()
		_, _ = io.Copy(client, engine)
		_ = client.Close()
	})
	secure := p.WithEnv("DOCKER_HOST="+host, "DOCKER_TLS_VERIFY=1")
	secure.WithEnv("DOCKER_CERT_PATH="+p.Path("other")).Run("plan").ExpectCode(1).ExpectStderr(host, "certificate")
	expectWorkingEngine(secure.WithEnv("DOCKER_CERT_PATH=" + p.Path("certs")))

	makeContext(p, "secure", fmt.Sprintf("host=%s,ca=%[2]s/ca.pem,cert=%[2]s/cert.pem,key=%[2]s/key.pem", host, p.Path("certs")))
	p.WithEnv("DOCKER_HOST=", "DOCKER_CONTEXT=secure", "DOCKER_CONFIG="+p.Path("client")).OK("plan")
}

// serveSSH lets the user "tester" run the docker CLI on the tier's engine.
func serveSSH(p *Project) string {
	_, private, err := ed25519.GenerateKey(nil)
	p.must(err)
	hostKey, err := ssh.NewSignerFromKey(private)
	p.must(err)
	config := &ssh.ServerConfig{NoClientAuth: true, NoClientAuthCallback: func(client ssh.ConnMetadata) (*ssh.Permissions, error) {
		if client.User() != "tester" {
			return nil, errors.New("unknown user")
		}
		return nil, nil
	}}
	config.AddHostKey(hostKey)
	return serveLoopback(p.T, func(conn net.Conn) {
		_, sessions, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for offer := range sessions {
			if session, requests, err := offer.Accept(); err == nil {
				serveSession(p.Engine, session, requests)
			}
		}
	})
}

func serveSession(engine *testenv.Engine, session ssh.Channel, requests <-chan *ssh.Request) {
	defer func() { _ = session.Close() }()
	for request := range requests {
		var asked struct{ Command string }
		granted := request.Type == "exec" && ssh.Unmarshal(request.Payload, &asked) == nil && asked.Command == "docker system dial-stdio"
		_ = request.Reply(granted, nil)
		if !granted {
			continue
		}
		bridge := exec.Command("docker", "--host", engine.Host, "system", "dial-stdio")
		bridge.Stdout = session
		input, _ := bridge.StdinPipe()
		go func() {
			_, _ = io.Copy(input, session)
			_ = input.Close()
		}()
		_ = bridge.Run()
		_, _ = session.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{0}))
		return
	}
}

func TestEngineOverSSH(t *testing.T) {
	t.Parallel()
	p := New(t, remoteConfig)
	client, err := exec.LookPath("ssh")
	if err != nil {
		testenv.Unavailable(t, "there is no ssh client")
	}
	// The wrapper keeps ssh from the developer's own settings, keys and known hosts.
	p.Write("bin/ssh", "#!/bin/sh\nexec "+client+` -F /dev/null -o BatchMode=yes -o PubkeyAuthentication=no`+
		` -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR "$@"`+"\n")
	p.must(os.Chmod(p.Path("bin/ssh"), 0o755))
	wrapped, address := p.WithEnv("PATH="+p.Path("bin")+":"+os.Getenv("PATH")), serveSSH(p)

	wrapped.WithEnv("DOCKER_HOST=ssh://stranger@"+address).Run("plan").ExpectCode(1).ExpectStderr("ssh://stranger@"+address, "logs in")
	expectWorkingEngine(wrapped.WithEnv("DOCKER_HOST=ssh://tester@" + address))
}
