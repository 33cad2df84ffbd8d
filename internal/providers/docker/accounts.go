package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
)

// owner is a user and a group, by number.
type owner struct{ uid, gid int }

// accounts resolves names in one container, as the engine does for its user setting.
type accounts struct {
	ctx      context.Context
	provider *Provider
	id       string
	tables   memo[[][]string]
}

func (p *Provider) accountsOf(ctx context.Context, id string) *accounts {
	return &accounts{ctx: ctx, provider: p, id: id}
}

// resolve reads "", "user" or "user:group".
func (a *accounts) resolve(spec string) (owner, error) {
	const idField, groupField = 2, 3
	user, group, _ := strings.Cut(spec, ":")
	uid, badUID := strconv.Atoi(user)
	gid, badGID := strconv.Atoi(group)
	if spec == "" || badUID == nil && badGID == nil {
		return owner{uid, gid}, nil
	}
	entry, err := a.find("/etc/passwd", user)
	switch {
	case err != nil:
		return owner{}, err
	case entry != nil:
		uid, _ = strconv.Atoi(entry[idField])
	case badUID != nil && user != "" && user != "root":
		return owner{}, refused("the container has no user %q", user)
	}
	if group == "" && entry != nil {
		gid, _ = strconv.Atoi(entry[groupField])
	}
	if group == "" || badGID == nil {
		return owner{uid, gid}, nil
	}
	if entry, err = a.find("/etc/group", group); err != nil {
		return owner{}, err
	} else if entry == nil {
		return owner{}, refused("the container has no group %q", group)
	}
	gid, _ = strconv.Atoi(entry[idField])
	return owner{uid, gid}, nil
}

// find gives the fields of the line with this name or number; nil if there is none.
func (a *accounts) find(file, name string) ([]string, error) {
	table, err := a.tables.get(a.ctx, file, func() ([][]string, error) { return a.read(file) })
	for _, fields := range table {
		if fields[0] == name || fields[2] == name {
			return fields, nil
		}
	}
	return nil, err
}

func (a *accounts) read(file string) ([][]string, error) {
	const sizeLimit = 16 << 20
	stream, stat, err := a.provider.download(a.ctx, a.id, file)
	if err == nil && stat.LinkTarget != "" {
		_ = stream.Close()
		stream, _, err = a.provider.download(a.ctx, a.id, stat.LinkTarget)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = stream.Close() }()
	entries := tar.NewReader(stream)
	var content []byte
	if _, err = entries.Next(); err == nil {
		content, err = io.ReadAll(io.LimitReader(entries, sizeLimit))
	}
	if err != nil {
		return nil, fmt.Errorf("can't read the container's %s: %w", file, err)
	}
	var table [][]string
	for line := range strings.Lines(string(content)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= 4 {
			table = append(table, fields)
		}
	}
	return table, nil
}
