package convert

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/interpolation"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/tree"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"
	"gopkg.in/yaml.v3"

	"github.com/sandform/sandform/internal/config/textfile"
)

// quietLoader silences compose-go, which logs to the process's standard error that "version" is obsolete.
var quietLoader = sync.OnceFunc(func() { logrus.SetOutput(io.Discard) })

// load returns the merged files, and their services in the order in which they are written.
func (c *converter) load() (model *node, order []string, err error) {
	composeFiles, envFiles, err := c.findFiles()
	if err != nil {
		return nil, nil, err
	}
	c.composeDir = filepath.Dir(composeFiles[0])
	if err := c.readDotenv(envFiles); err != nil {
		return nil, nil, err
	}
	details := types.ConfigDetails{WorkingDir: c.composeDir}
	for _, path := range composeFiles {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, nil, err
		}
		text, err := textfile.Decode(data)
		if err == nil {
			order, err = appendServices(order, text)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		}
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: path, Content: text})
	}
	values, err := c.merge(details, true)
	// A key that the schema lacks may be a newer one, and is left as a comment like any other.
	// compose-go has no type for this error.
	if err != nil && strings.Contains(err.Error(), "Additional property") {
		if lax, laxErr := c.merge(details, false); laxErr == nil {
			c.top.note("", "a key is not known to this converter, so the files were not checked against Compose's schema")
			c.top.standAlone()
			values, err = lax, nil
			delete(values, "version")
		}
	}
	return &node{values: values}, order, err
}

func (c *converter) merge(details types.ConfigDetails, validate bool) (values map[string]any, err error) {
	defer func() { // compose-go asserts the types of some values before it validates them
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%s is not a valid Compose file: %v", details.ConfigFiles[0].Filename, fault)
		}
	}()
	quietLoader()
	values, err = loader.LoadModelWithContext(context.Background(), details, func(o *loader.Options) {
		o.SetProjectName("converted", true)
		o.SkipValidation = !validate
		o.SkipNormalization, o.SkipDefaultValues, o.ResolvePaths = true, true, false
		o.Interpolate = &interpolation.Options{Substitute: c.variables.hold, LookupValue: noValue, TypeCastMapping: c.casts()}
	})
	if err != nil && strings.ContainsRune(err.Error(), holdStart) {
		err = errors.New(original(err.Error()))
	}
	return values, err
}

func noValue(string) (string, bool) { return "", false }

// casts prepare the values that compose-go would parse, and that a placeholder would fail.
func (c *converter) casts() map[tree.Path]interpolation.Cast {
	casts := map[tree.Path]interpolation.Cast{
		"services.*.ports.[]":   c.castPort,
		"services.*.volumes.[]": c.castVolume,
	}
	for _, path := range []tree.Path{
		"name", "include.[]", "include.[].path", "include.[].path.[]", "networks.*.external", "volumes.*.external",
		"services.*.extends", "services.*.extends.*", "services.*.pull_policy", "services.*.cgroup", "services.*.depends_on.[]",
		"services.*.depends_on.*.*", "services.*.networks.[]", "services.*.ports.[].host_ip",
		"services.*.volumes.[].type", "services.*.volumes.[].bind.*",
	} {
		casts[path] = func(text string) (any, error) {
			fixed := c.freeze(c.top, string(path), text)
			if truth, isBool := map[string]bool{"true": true, "false": false}[fixed]; isBool && path != "name" {
				return truth, nil
			}
			return fixed, nil
		}
	}
	return casts
}

func (c *converter) findFiles() (composeFiles, envFiles []string, err error) {
	for _, file := range c.Files {
		if !filepath.IsAbs(file) {
			file = filepath.Join(c.Dir, file)
		}
		if strings.HasSuffix(file, ".env") {
			envFiles = append(envFiles, file)
		} else {
			composeFiles = append(composeFiles, filepath.Clean(file))
		}
	}
	if len(composeFiles) > 0 {
		return composeFiles, envFiles, nil
	}
	for _, suffix := range []string{"", ".override"} {
		for _, pattern := range []string{"compose%s.yaml", "compose%s.yml", "docker-compose%s.yml", "docker-compose%s.yaml"} {
			if path := filepath.Join(c.Dir, fmt.Sprintf(pattern, suffix)); exists(path) {
				composeFiles = append(composeFiles, path)
				break
			}
		}
		if len(composeFiles) == 0 {
			return nil, nil, fmt.Errorf("there is no compose.yaml or docker-compose.yml in %s; name the file to convert", c.Dir)
		}
	}
	return composeFiles, envFiles, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (c *converter) readDotenv(paths []string) error {
	if beside := filepath.Join(c.composeDir, ".env"); len(paths) == 0 {
		if info, err := os.Stat(beside); err == nil && !info.IsDir() { // a folder of that name is a Python environment
			paths = []string{beside}
		}
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		env, err := textfile.ParseEnv(data)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if env.NeedsHost {
			c.top.note("", filepath.Base(path)+" names a variable that it does not set, which was taken as empty")
		}
		for name, value := range env.Values {
			c.variables.dotenv[name] = value
		}
	}
	return nil
}

// appendServices adds the names of a file's services, in the order that the loader's maps lose.
func appendServices(names []string, text []byte) ([]string, error) {
	// Decoding it all first refuses aliases that multiply without bound, which the loader would follow.
	var whole any
	if err := yaml.Unmarshal(text, &whole); err != nil {
		return nil, err
	}
	var file struct {
		Services yaml.Node `yaml:"services"`
	}
	if yaml.Unmarshal(text, &file) != nil {
		return nil, errors.New("the top level must be a mapping")
	}
	for i := 0; i < len(file.Services.Content); i += 2 {
		names = append(names, file.Services.Content[i].Value)
	}
	return names, nil
}
