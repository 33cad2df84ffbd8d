package deployment

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandform/sandform/internal/providers"
)

// pacedEngine moves a byte after each of its pauses.
type pacedEngine struct {
	providers.Workloads
	pauses []time.Duration
}

func (e pacedEngine) each(ctx context.Context, move func([]byte) (int, error)) error {
	for _, pause := range e.pauses {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		if _, err := move(make([]byte, 1)); err != nil {
			return err
		}
	}
	return nil
}

func (e pacedEngine) CopyIn(ctx context.Context, _, _ string, archive io.Reader) error {
	return e.each(ctx, archive.Read)
}

func (e pacedEngine) CopyOut(ctx context.Context, _, _ string) (io.ReadCloser, error) {
	stream, feed := io.Pipe()
	go func() { feed.CloseWithError(e.each(ctx, feed.Write)) }()
	return stream, nil
}

func (e pacedEngine) Logs(ctx context.Context, _ string, request providers.LogsRequest) error {
	return e.each(ctx, request.Stdout.Write)
}

// slowUser takes an hour over each read and write.
type slowUser struct{}

func (slowUser) Read(data []byte) (int, error) {
	time.Sleep(time.Hour)
	return len(data), nil
}

func (u slowUser) Write(data []byte) (int, error) { return u.Read(data) }

func TestATransferFailsOnlyWhenTheEngineStalls(t *testing.T) {
	logs := func(follow bool) func(context.Context, Transfers) error {
		return func(ctx context.Context, container Transfers) error {
			return container.Logs(ctx, providers.LogsRequest{Follow: follow, Stdout: slowUser{}, Stderr: slowUser{}})
		}
	}
	for name, transfer := range map[string]func(context.Context, Transfers) error{
		"in": func(ctx context.Context, container Transfers) error { return container.CopyIn(ctx, "/", slowUser{}) },
		"out": func(ctx context.Context, container Transfers) error {
			stream, err := container.CopyOut(ctx, "/")
			if err != nil {
				return err
			}
			_, err = io.Copy(slowUser{}, stream)
			return errors.Join(err, stream.Close())
		},
		"logs": logs(false), "followed logs": logs(true),
	} {
		synctest.Test(t, func(t *testing.T) {
			with := func(pauses ...time.Duration) error {
				return transfer(t.Context(), Transfers{engine: pacedEngine{pauses: pauses}, patience: time.Minute})
			}
			if err := with(50*time.Second, 50*time.Second, 50*time.Second); err != nil {
				t.Errorf("%s: a slow transfer failed: %v", name, err)
			}
			err := with(time.Second, 24*time.Hour)
			if failed := errors.Is(err, ErrStalled); failed == strings.HasPrefix(name, "followed") {
				t.Errorf("%s: a stalled transfer gave %v", name, err)
			}
		})
	}
}
