package docker

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
)

func (c *creation) setSecurity() {
	spec, host := c.spec, &c.host
	host.ReadonlyRootfs = spec.ReadOnly
	host.CapAdd, host.CapDrop = spec.CapAdd, spec.CapDrop
	host.Privileged = spec.Privileged
	host.Runtime = spec.Runtime
	host.Sysctls = maps.Clone(spec.Sysctls)
	if c.mustNotRoute() {
		host.Sysctls = withSysctl(host.Sysctls, sysctlForward, "0")
	}
	switch spec.JoinProcesses {
	case "":
	case engineProcesses:
		host.PidMode, host.UsernsMode = "host", "host"
	default:
		host.PidMode = container.PidMode("container:" + spec.JoinProcesses)
	}
	for _, option := range spec.SecurityOpt {
		// The engine does not know this option: its CLI turns it into empty lists.
		if option == "systempaths=unconfined" {
			host.MaskedPaths, host.ReadonlyPaths = []string{}, []string{}
		} else {
			host.SecurityOpt = append(host.SecurityOpt, option)
		}
	}
}

func (c *creation) setDevices() error {
	for _, device := range c.spec.Devices {
		c.host.Devices = append(c.host.Devices, deviceMapping(device))
	}
	if c.spec.GPUs == "" {
		return nil
	}
	request, err := gpuRequest(c.spec.GPUs)
	c.host.DeviceRequests = []container.DeviceRequest{request}
	return err
}

// deviceMapping reads HOST[:CONTAINER][:PERMISSIONS].
func deviceMapping(device string) container.DeviceMapping {
	fields := strings.Split(device, ":")
	mapping := container.DeviceMapping{PathOnHost: fields[0], PathInContainer: fields[0], CgroupPermissions: "rwm"}
	for _, field := range fields[1:] {
		if strings.HasPrefix(field, "/") {
			mapping.PathInContainer = field
		} else {
			mapping.CgroupPermissions = field
		}
	}
	return mapping
}

func gpuRequest(gpus string) (container.DeviceRequest, error) {
	request := container.DeviceRequest{Capabilities: [][]string{{"gpu"}}}
	var err error
	if ids, listed := strings.CutPrefix(gpus, "device="); listed {
		request.DeviceIDs = strings.Split(ids, ",")
	} else if gpus == "all" {
		request.Count = -1
	} else if request.Count, err = strconv.Atoi(gpus); err != nil {
		return request, fmt.Errorf(`gpus %q is not "all", a count or "device=ID,..."`, gpus)
	}
	return request, nil
}
