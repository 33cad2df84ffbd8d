package buildcontext

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandform/sandform/internal/providers"
)

// stage is one FROM of a Dockerfile. Its inputs are stages or images: its base, then what it
// copies or mounts from.
type stage struct {
	name     string
	platform string
	inputs   []string
}

// NeededImages lists the images that BuildKit reads for the build's target. A name that only
// the builder can work out is left out.
func (c *Context) NeededImages() []providers.ImageRef {
	stages := c.stages()
	target := len(stages) - 1
	if c.build.Target != "" {
		target = stageNamed(stages, c.build.Target)
	}
	var images []providers.ImageRef
	if frontend := directive(c.Dockerfile, "syntax"); frontend != "" {
		images = append(images, providers.ImageRef{Name: frontend})
	}
	return appendImages(images, stages, []int{target})
}

// AllImages lists the images of every stage, since the classic builder skips none.
func (c *Context) AllImages() []providers.ImageRef {
	stages := c.stages()
	all := make([]int, len(stages))
	for i := range all {
		all[i] = i
	}
	return appendImages(nil, stages, all)
}

// appendImages follows the inputs of the wanted stages.
func appendImages(images []providers.ImageRef, stages []stage, wanted []int) []providers.ImageRef {
	for next := 0; next < len(wanted) && wanted[next] >= 0; next++ {
		current := stages[wanted[next]]
		for position, input := range current.inputs {
			source := stageNamed(stages, input)
			if position == 0 {
				source = stageNamed(stages[:wanted[next]], input) // "FROM node AS node" names an image
			} else if index, err := strconv.Atoi(input); err == nil && index < len(stages) {
				source = index
			}
			image := providers.ImageRef{Name: input, Platform: current.platform}
			switch {
			case source >= 0 && !slices.Contains(wanted, source):
				wanted = append(wanted, source)
			case source < 0 && input != "" && input != "scratch" && !strings.Contains(input, "$") && !slices.Contains(images, image):
				images = append(images, image)
			}
		}
	}
	return images
}

func stageNamed(stages []stage, name string) int {
	return slices.IndexFunc(stages, func(s stage) bool { return s.name != "" && strings.EqualFold(s.name, name) })
}

func (c *Context) stages() []stage {
	// An empty platform is the engine's own.
	args := arguments{"BUILDPLATFORM": "", "TARGETPLATFORM": c.build.Platform, "TARGETOS": "linux", "TARGETARCH": "$", "BUILDARCH": "$"}
	if parts := strings.Split(c.build.Platform, "/"); len(parts) > 1 {
		args["TARGETARCH"] = parts[1]
	}
	var stages []stage
	for _, words := range instructions(c.Dockerfile) {
		flags, operands := splitFlags(words[1:])
		switch verb := strings.ToUpper(words[0]); {
		case verb == "ARG" && len(stages) == 0:
			args.declare(operands, c.build.Args)
		case verb == "FROM" && len(operands) > 0:
			stages = append(stages, args.newStage(flags, operands, c.build.Platform))
		case (verb == "COPY" || verb == "RUN") && len(stages) > 0:
			current := &stages[len(stages)-1]
			for _, match := range fromFlag.FindAllStringSubmatch(strings.Join(flags, " "), -1) {
				current.inputs = append(current.inputs, args.expand(match[1]))
			}
		}
	}
	return stages
}

var fromFlag = regexp.MustCompile(`(?:--|--mount=|,)from=([^,\s]+)`)

func splitFlags(words []string) (flags, operands []string) {
	end := 0
	for end < len(words) && strings.HasPrefix(words[end], "--") {
		end++
	}
	return words[:end], words[end:]
}

// arguments are those declared before the first FROM. A "$" in a value marks it as not known.
type arguments map[string]string

func (a arguments) declare(declarations []string, given map[string]string) {
	for _, declaration := range declarations {
		name, fallback, hasFallback := strings.Cut(declaration, "=")
		if value, isGiven := given[name]; isGiven {
			a[name] = value
		} else if hasFallback {
			a[name] = a.expand(fallback)
		}
	}
}

func (a arguments) newStage(flags, operands []string, platform string) stage {
	made := stage{platform: platform, inputs: []string{a.expand(operands[0])}}
	if len(operands) == 3 {
		made.name = operands[2]
	}
	for _, flag := range flags {
		if value, found := strings.CutPrefix(flag, "--platform="); found {
			if made.platform = a.expand(value); strings.Contains(made.platform, "$") {
				made.platform = ""
			}
		}
	}
	return made
}

var expansion = regexp.MustCompile(`^(\w+)(?::?([-+])(.*))?$`)

func (a arguments) expand(word string) string {
	return os.Expand(strings.NewReplacer(`"`, "", `'`, "").Replace(word), func(expression string) string {
		parts := expansion.FindStringSubmatch(expression)
		switch {
		case parts == nil:
			return "$"
		case parts[2] == "-":
			return cmp.Or(a[parts[1]], a.expand(parts[3]))
		case parts[2] == "+" && a[parts[1]] != "":
			return a.expand(parts[3])
		default:
			return a[parts[1]]
		}
	})
}
