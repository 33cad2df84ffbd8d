package config

import (
	"bytes"
	"fmt"
	"maps"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/zclconf/go-cty/cty"
)

// envFile is the content of one of env_files.
type envFile struct {
	path   string
	values map[string]string
	// needsHost says that the file names a variable that it does not set.
	needsHost bool
}

func (b body) readEnvFiles(s *setting) map[string]string {
	files, _ := parse(b, s, listOf(func(value cty.Value) (*envFile, error) {
		path, err := b.folder().toPath(value)
		if err == nil && b.envFiles[path] == nil {
			b.envFiles[path], err = b.module.disk.readEnvFile(path)
		}
		return b.envFiles[path], err
	}))
	values := map[string]string{}
	for _, file := range files {
		maps.Copy(values, file.values)
		if file.needsHost {
			b.report.warn(nil, s.at, "Unset variable in an env file", fmt.Sprintf(
				`%s names a variable that it does not set. The host's environment is not read, so that variable is empty. `+
					`Put a value with a literal "$" in single quotes.`, file.path))
		}
	}
	return values
}

func (d *disk) readEnvFile(path string) (*envFile, error) {
	data, err := d.read(path)
	if err != nil {
		return nil, err
	}
	text, err := decodeText(data)
	if err == nil {
		var file *envFile
		if file, err = parseEnvFile(text); err == nil {
			file.path = path
			return file, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", path, err)
}

// parseEnvFile reads Compose's format. That parser logs the names that are unset and quotes
// lines in its errors, and either may be part of a password, so both are kept from it.
func parseEnvFile(text []byte) (*envFile, error) {
	const asked = "\x00"
	probed, err := dotenv.ParseWithLookup(bytes.NewReader(text), func(name string) (string, bool) { return asked + name, true })
	if err != nil {
		return nil, envSyntaxError(err)
	}
	isSet := func(name string) bool { return probed[name] != asked+name && hasKey(probed, name) }
	file := &envFile{}
	file.values, err = dotenv.ParseWithLookup(bytes.NewReader(text), func(name string) (string, bool) {
		file.needsHost = file.needsHost || !isSet(name)
		return "", !isSet(name) // false makes the parser look at the earlier lines
	})
	if err != nil {
		return nil, envSyntaxError(err)
	}
	maps.DeleteFunc(file.values, func(name, _ string) bool { return name == "" || !isSet(name) })
	return file, nil
}

func envSyntaxError(err error) error {
	where, line := "a line", 0
	if _, scanErr := fmt.Sscanf(err.Error(), "line %d:", &line); scanErr == nil {
		where = fmt.Sprintf("line %d", line)
	}
	return fmt.Errorf(`%s is not NAME=VALUE with closed quotes and a valid use of "$"`, where)
}

func hasKey[K comparable, V any](entries map[K]V, key K) bool {
	_, has := entries[key]
	return has
}
