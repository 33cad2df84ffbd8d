package config

import (
	"fmt"
	"maps"

	"github.com/zclconf/go-cty/cty"

	"github.com/sandform/sandform/internal/config/textfile"
)

func (b body) readEnvFiles(s *setting) map[string]string {
	paths, _ := parse(b, s, listOf(b.toEnvFile))
	values := map[string]string{}
	for _, path := range paths {
		maps.Copy(values, b.envFiles[path].Values)
		if b.envFiles[path].NeedsHost {
			b.report.warn(nil, s.at, "Unset variable in an env file", fmt.Sprintf(
				`%s names a variable that it does not set. The host's environment is not read, so that variable is empty. `+
					`Put a value with a literal "$" in single quotes.`, path))
		}
	}
	return values
}

// toEnvFile gives the path under which resolver.envFiles now has the file.
func (b body) toEnvFile(value cty.Value) (string, error) {
	path, err := b.folder().toPath(value)
	if err != nil || b.envFiles[path] != nil {
		return path, err
	}
	data, err := b.module.disk.read(path)
	if err != nil {
		return "", err
	}
	if b.envFiles[path], err = textfile.ParseEnv(data); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return path, nil
}
