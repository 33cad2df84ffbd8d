//go:build !linux

package docker

import "errors"

func inNetworkOf(int, func()) error { return errors.ErrUnsupported }
