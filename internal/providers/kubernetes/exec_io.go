package kubernetes

import (
	"bytes"
	"context"
	"io"
	"strconv"
	"strings"

	"k8s.io/client-go/tools/remotecommand"

	"github.com/sandform/sandform/internal/providers"
)

func streamsFor(ctx context.Context, request providers.ExecRequest) streams {
	ends := streams{stdin: request.Stdin, stdout: request.Stdout, stderr: request.Stderr, tty: request.TTY}
	if request.TTY && request.Resize != nil {
		ends.sizes = sizeQueue{ctx.Done(), request.Resize}
	}
	return ends
}

type sizeQueue struct {
	done  <-chan struct{}
	sizes <-chan providers.TerminalSize
}

func (q sizeQueue) Next() *remotecommand.TerminalSize {
	select {
	case size, ok := <-q.sizes:
		if ok {
			return &remotecommand.TerminalSize{Width: size.Width, Height: size.Height}
		}
	case <-q.done:
	}
	return nil
}

// reportReader takes the launch script's line off the front of the output.
type reportReader struct {
	*execution
	next io.Writer
	line excerpt
	done bool
}

func (r *reportReader) Write(data []byte) (int, error) {
	if r.done {
		return r.next.Write(data)
	}
	head, rest, whole := bytes.Cut(data, []byte("\n"))
	_, _ = r.line.Write(head)
	if !whole {
		return len(data), nil
	}
	r.pid, r.oomKills, _ = strings.Cut(r.line.String(), " ")
	if pid, err := strconv.Atoi(r.pid); err != nil || pid <= 1 {
		r.line = excerpt{} // the shell's own noise, such as a warning about its locale
		_, err := r.Write(rest)
		return len(data), err
	}
	r.done = true
	close(r.started)
	_, err := r.next.Write(rest)
	return len(data), err
}

// heldInput keeps the input back until the command runs, so that none is lost if there is no shell.
type heldInput struct {
	*execution
	next io.Reader
}

func (h *heldInput) Read(data []byte) (int, error) {
	select {
	case <-h.started:
		return h.next.Read(data)
	case <-h.ended:
		return 0, io.EOF
	}
}

// outputError is the failure of the caller's own writer.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

// watchedWriter reports its first failure. The valve in front of it writes no more after that.
type watchedWriter struct {
	next   io.Writer
	broken chan<- error
}

func (w watchedWriter) Write(data []byte) (int, error) {
	if w.next == nil || len(data) == 0 {
		return len(data), nil
	}
	n, err := w.next.Write(data)
	if err != nil {
		w.broken <- outputError{err}
	}
	return n, err
}
