package deployment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/sandform/sandform/internal/providers"
)

// Transfers moves files and logs between a container and us. A transfer may take any time, but
// fails once it has waited too long for the engine. Waiting for our own side does not count.
type Transfers struct {
	engine   providers.Workloads
	target   Target
	patience time.Duration
}

// Transfers reaches into one container.
func (d *Deployment) Transfers(target Target) Transfers {
	return Transfers{engine: d.provider, target: target, patience: d.options.Tuning.TransferSilence()}
}

// Stat gives the mode of a path, following links; fs.ErrNotExist if it is absent.
func (t Transfers) Stat(ctx context.Context, path string) (fs.FileMode, error) {
	ctx, w := t.watch(ctx)
	defer w.stop()
	mode, err := t.engine.Stat(ctx, t.target.ID, path)
	return mode, w.explain(err)
}

// CopyIn unpacks a tar stream into an existing folder.
func (t Transfers) CopyIn(ctx context.Context, folder string, archive io.Reader) error {
	ctx, w := t.watch(ctx)
	defer w.stop()
	return w.explain(t.engine.CopyIn(ctx, t.target.ID, folder, ownSide{w, archive.Read}))
}

// CopyOut streams a path as a tar, which is untrusted.
func (t Transfers) CopyOut(ctx context.Context, path string) (io.ReadCloser, error) {
	ctx, w := t.watch(ctx)
	stream, err := t.engine.CopyOut(ctx, t.target.ID, path)
	if err != nil {
		defer w.stop()
		return nil, w.explain(err)
	}
	w.pause()
	return download{w, stream}, nil
}

// Logs copies the container's output. Following it has no bound, since silence is then no fault.
func (t Transfers) Logs(ctx context.Context, request providers.LogsRequest) error {
	ctx, w := t.watch(ctx)
	defer w.stop()
	if request.Follow {
		w.pause()
	} else {
		request.Stdout, request.Stderr = ownSide{w, request.Stdout.Write}, ownSide{w, request.Stderr.Write}
	}
	return w.explain(t.engine.Logs(ctx, t.target.ID, request))
}

// ErrStalled ends a transfer that has waited too long for the engine.
var ErrStalled = errors.New("the engine made no progress")

// watchdog ends a context when the engine has been waited for too long at a stretch.
type watchdog struct {
	timer    *time.Timer
	patience time.Duration
	cause    func() error
	cancel   context.CancelCauseFunc
}

func (t Transfers) watch(ctx context.Context) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(t.target.Context(ctx))
	return ctx, &watchdog{
		timer:    time.AfterFunc(t.patience, func() { cancel(ErrStalled) }),
		patience: t.patience, cause: func() error { return context.Cause(ctx) }, cancel: cancel,
	}
}

func (w *watchdog) pause()  { w.timer.Stop() }
func (w *watchdog) resume() { w.timer.Reset(w.patience) }

func (w *watchdog) stop() {
	w.pause()
	w.cancel(nil)
}

func (w *watchdog) explain(err error) error {
	if err != nil && errors.Is(w.cause(), ErrStalled) {
		return fmt.Errorf("%w for %s", ErrStalled, w.patience)
	}
	return err
}

// ownSide is a reader or a writer of ours, which may be as slow as it likes.
type ownSide struct {
	*watchdog
	move func([]byte) (int, error)
}

func (o ownSide) Read(data []byte) (int, error)  { return o.unwatched(data) }
func (o ownSide) Write(data []byte) (int, error) { return o.unwatched(data) }

func (o ownSide) unwatched(data []byte) (int, error) {
	o.pause()
	defer o.resume()
	return o.move(data)
}

// download is watched only while it is read.
type download struct {
	*watchdog
	stream io.ReadCloser
}

func (d download) Read(data []byte) (int, error) {
	d.resume()
	defer d.pause()
	n, err := d.stream.Read(data)
	return n, d.explain(err)
}

func (d download) Close() error {
	defer d.stop()
	return d.stream.Close()
}
