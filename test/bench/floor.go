package main

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"golang.org/x/sync/errgroup"
)

// The floor is the fewest engine calls that do the work, made from inside this process: no
// start-up, no state, no checks, and no /etc/hosts.

const floorParallelism = 8

func inParallel(count int, step func(ctx context.Context, i int) error) func(context.Context) error {
	return func(ctx context.Context) error {
		var group errgroup.Group
		group.SetLimit(floorParallelism)
		for i := range count {
			group.Go(func() error { return step(ctx, i) })
		}
		return group.Wait()
	}
}

func floorLimits(memory int64) container.Resources {
	pids := int64(4096)
	return container.Resources{NanoCPUs: 5e8, Memory: memory << 20, MemorySwap: memory << 20, PidsLimit: &pids}
}

func (b *bench) floorCreate(ctx context.Context, networkID string, command ...string) (string, error) {
	init := true
	host := &container.HostConfig{Init: &init, Resources: floorLimits(64), NetworkMode: container.NetworkMode(networkID)}
	config := &container.Config{Image: image, Cmd: command, NetworkDisabled: networkID == network.NetworkNone}
	created, err := b.engine.ContainerCreate(ctx, config, host, nil, nil, "")
	return created.ID, err
}

func (b *bench) floorSandbox(ctx context.Context) (string, error) {
	id, err := b.floorCreate(ctx, network.NetworkNone, "sleep", "2147483647")
	if err != nil {
		return "", err
	}
	return id, b.engine.ContainerStart(ctx, id, container.StartOptions{})
}

func (b *bench) floorRemove(ids ...string) func(context.Context) error {
	return inParallel(len(ids), func(ctx context.Context, i int) error {
		return b.engine.ContainerRemove(ctx, ids[i], container.RemoveOptions{Force: true, RemoveVolumes: true})
	})
}

func floorFleet(count int, up, unchanged, down work) func(*bench) {
	return func(b *bench) {
		ids := make([]string, count)
		b.time(up, floorTool, inParallel(count, func(ctx context.Context, i int) (err error) {
			ids[i], err = b.floorSandbox(ctx)
			return err
		}))
		b.expectRunning(count)
		if unchanged != "" {
			b.repeat(unchanged, floorTool, b.floorPlan)
		}
		b.time(down, floorTool, b.floorRemove(ids...))
	}
}

// floorPlan inspects each container, since a list does not show limits.
func (b *bench) floorPlan(ctx context.Context) error {
	all, err := b.engine.ContainerList(ctx, container.ListOptions{All: true})
	if err != nil {
		return err
	}
	return inParallel(len(all), func(ctx context.Context, i int) error {
		_, err := b.engine.ContainerInspect(ctx, all[i].ID)
		return err
	})(ctx)
}

func floorChain(b *bench) {
	var networkID string
	ids := make([]string, 3)
	b.time(chain, floorTool, func(ctx context.Context) error {
		created, err := b.engine.NetworkCreate(ctx, "floor", network.CreateOptions{})
		if networkID = created.ID; err != nil {
			return err
		}
		err = inParallel(len(ids), func(ctx context.Context, i int) (err error) {
			ids[i], err = b.floorCreate(ctx, networkID, "sh", "-c", server)
			return err
		})(ctx)
		for i := 0; i < len(ids) && err == nil; i++ {
			err = b.floorServe(ctx, ids[i])
		}
		return err
	})
	b.expectRunning(len(ids))
	b.do(b.floorRemove(ids...))
	b.do(func(ctx context.Context) error { return b.engine.NetworkRemove(ctx, networkID) })
}

// floorServe starts a server of this benchmark's own, and waits until it listens.
func (b *bench) floorServe(ctx context.Context, id string) error {
	if err := b.engine.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
		return err
	}
	inspected, err := b.engine.ContainerInspect(ctx, id)
	if err != nil {
		return err
	}
	address := net.JoinHostPort(inspected.NetworkSettings.Networks["floor"].IPAddress, "80")
	for range 500 {
		var connection net.Conn
		if connection, err = net.DialTimeout("tcp", address, time.Second); err == nil {
			return connection.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

func floorSingle(b *bench) {
	var id string
	create := func(ctx context.Context) (err error) {
		id, err = b.floorSandbox(ctx)
		return err
	}
	b.do(create)
	for i := range int64(5) {
		b.time(resize, floorTool, func(ctx context.Context) error {
			_, err := b.engine.ContainerUpdate(ctx, id, container.UpdateConfig{Resources: floorLimits(65 + i)})
			return err
		})
	}
	b.repeat(reset, floorTool, func(ctx context.Context) error {
		if err := b.floorRemove(id)(ctx); err != nil {
			return err
		}
		return create(ctx)
	})
	b.repeat(execTrue, floorTool, func(ctx context.Context) error { return b.floorExec(ctx, id) })
	b.do(b.floorRemove(id))
}

func (b *bench) floorExec(ctx context.Context, id string) error {
	created, err := b.engine.ContainerExecCreate(ctx, id, container.ExecOptions{Cmd: []string{"true"}, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return err
	}
	stream, err := b.engine.ContainerExecAttach(ctx, created.ID, container.ExecAttachOptions{})
	if err != nil {
		return err
	}
	defer stream.Close()
	if _, err := io.Copy(io.Discard, stream.Reader); err != nil {
		return err
	}
	_, err = b.engine.ContainerExecInspect(ctx, created.ID)
	return err
}
