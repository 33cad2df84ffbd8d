//go:build linux

package images

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandform/sandform/internal/providers"
	"github.com/sandform/sandform/internal/providers/apptainer/disk"
)

// runscript is what `apptainer run` starts.
const runscript = "/.singularity.d/runscript"

// fromTree reads the bytes of a SIF file or a folder only when their sizes or times have changed.
func (c Cache) fromTree(ctx context.Context, s source) (content, error) {
	path, err := filepath.EvalSymlinks(s.location)
	if err != nil {
		return content{}, err
	}
	fingerprint, err := hashTree(ctx, path, describe)
	if err != nil {
		return content{}, err
	}
	var id string
	if memo := c.memo(path, fingerprint); disk.ReadJSON(memo, &id) != nil {
		if id, err = hashTree(ctx, path, contentOf); err != nil {
			return content{}, err
		}
		_ = c.remember(memo, id) // without it the next call is only slower
	}
	return content{Image: providers.Image{ID: id}, convert: func(work *conversion) (v1.Config, error) {
		work.attributes = work.tool.Unpacking
		if err := work.build(path); err != nil {
			return v1.Config{}, err
		}
		now, err := c.fromTree(ctx, s)
		if err := confirm(id, now, err); err != nil {
			return v1.Config{}, err
		}
		return treeConfig(work, path)
	}}, nil
}

// hashTree gives a lone file the digest of what add writes for it, so that a SIF's id is what sha256sum prints.
func hashTree(ctx context.Context, root string, add func(io.Writer, string, fs.FileInfo) error) (string, error) {
	hash := sha256.New()
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if path != root {
			target, _ := os.Readlink(path) // empty for all but a link
			_, _ = fmt.Fprintf(hash, "%q %o %q\n", strings.TrimPrefix(path, root), uint32(info.Mode()), target)
		}
		if !info.Mode().IsRegular() {
			return ctx.Err()
		}
		if path != root {
			_, _ = fmt.Fprintln(hash, info.Size())
		}
		return add(hash, path, info)
	})
	return idPrefix + hex.EncodeToString(hash.Sum(nil)), err
}

func describe(to io.Writer, _ string, info fs.FileInfo) error {
	_, err := fmt.Fprintln(to, info.Size(), info.ModTime().UnixNano(), changeTime(info))
	return err
}

func contentOf(to io.Writer, path string, _ fs.FileInfo) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer disk.Close(file)
	_, err = io.Copy(to, file)
	return err
}

// treeConfig uses the OCI configuration that a SIF keeps of the image that it was made from.
// The SIF's environment scripts and runscript may have been added to since, so they win.
func treeConfig(work *conversion, path string) (v1.Config, error) {
	config, err := embeddedConfig(work, path)
	config.Env = nil
	script, _ := os.ReadFile(filepath.Join(work.root(), runscript)) // if it is absent, the start says so
	if generated := strings.Contains(string(script), "\nOCI_ENTRYPOINT="); !generated || len(config.Entrypoint)+len(config.Cmd) == 0 {
		config.Entrypoint, config.Cmd = nil, []string{runscript}
	}
	return config, err
}

func embeddedConfig(work *conversion, path string) (config v1.Config, err error) {
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return config, err
	}
	listing, err := work.apptainer("sif", "list", path)
	if err != nil {
		return config, err
	}
	for line := range strings.Lines(string(listing)) {
		if !strings.Contains(line, "JSON.Generic") {
			continue
		}
		number := strings.Fields(line)[0]
		details, err := work.apptainer("sif", "info", number, path)
		if err != nil {
			return config, err
		}
		if strings.Contains(string(details), "oci-config.json") {
			dump, err := work.apptainer("sif", "dump", number, path)
			if err == nil {
				err = json.Unmarshal(dump, &config)
			}
			return config, err
		}
	}
	return config, nil
}

// changeTime is the one time that `cp -p` and `touch` can't set back.
func changeTime(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ctim.Nano()
	}
	return 0
}
