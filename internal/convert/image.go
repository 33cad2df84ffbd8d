package convert

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
)

// declareImages gives each service its image: one block for each distinct build, which also
// serves the services that name its tag.
func (c *converter) declareImages() {
	var names namespace
	byContent, byTag := map[string]string{}, map[string]string{}
	for _, s := range c.services {
		if !s.spec.has("build") {
			continue
		}
		image := s.convertBuild()
		content := image.content(1)
		if byContent[content] == "" {
			name := names.claim(s.label)
			image.header, byContent[content] = "image "+quote(name), "image."+name
			c.images = append(c.images, image)
		}
		if s.image = byContent[content]; s.enabled != "" {
			s.image += "[0]"
		}
		if tag, named := s.spec.text("image"); named {
			s.note("image", fmt.Sprintf("the built image is named by its content, and not tagged %s", tag))
			if s.enabled == "" {
				byTag[strings.TrimSuffix(tag, ":latest")] = s.image
			}
		}
	}
	for _, s := range c.services {
		if name, named := s.spec.text("image"); named {
			if s.image = byTag[strings.TrimSuffix(name, ":latest")]; s.image == "" {
				s.image = c.expr(name)
			}
		} else if s.image == "" {
			c.fail(s.path, "it has neither an image nor a build")
		}
	}
}

func (s *service) convertBuild() *block {
	build := s.spec.child("build")
	image := s.newBlock(build.path, "")
	if s.enabled != "" {
		image.set("count", s.enabled+" ? 1 : 0")
	}
	context, _ := build.text("context")
	if strings.Contains(context, "://") || strings.HasPrefix(context, "git@") || strings.HasPrefix(context, "github.com/") {
		image.note("context", fmt.Sprintf("only a folder can be built, so put a checkout of %s in ./%s", context, s.label))
		context = s.label
	}
	image.set("context", s.expr(s.rebase(cmp.Or(context, "."))))
	if dockerfile, _ := build.text("dockerfile"); dockerfile != "" && filepath.Clean(dockerfile) != "Dockerfile" {
		image.set("dockerfile", s.expr(dockerfile))
	}
	image.carry(build, "target", "target", s.expr)
	platform := scalar(s.spec.values["platform"])
	if len(asList(build.values["platforms"])) == 1 {
		platform = build.texts("platforms")[0]
	}
	if platform != "" {
		image.set("platform", s.expr(platform))
	}
	image.setPairs("args", build.pairs("args"), true)
	image.leave(build)
	return image
}
