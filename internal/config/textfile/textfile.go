// Package textfile reads text as people's editors save it, and environment files as Compose does.
package textfile

import (
	"bytes"
	"fmt"
	"maps"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode undoes what editors add, so that heredocs hold the same bytes on every system.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	lineEnd := "\r\n"
	if bytes.IndexByte(text, '\n') < 0 { // else one comment would swallow a file whose lines end in CR
		lineEnd = "\r"
	}
	text = bytes.ReplaceAll(text, []byte(lineEnd), []byte("\n"))
	if len(text) > 0 && text[len(text)-1] != '\n' {
		text = append(text, '\n')
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	return text, nil
}

// Env is the content of an environment file.
type Env struct {
	Values map[string]string
	// NeedsHost says that the file names a variable that it does not set, which was taken as empty.
	NeedsHost bool
}

// ParseEnv reads Compose's format. That parser logs the names that are unset and quotes lines in
// its errors, and either may be part of a password, so both are kept from it.
func ParseEnv(data []byte) (*Env, error) {
	text, err := Decode(data)
	if err != nil {
		return nil, err
	}
	const asked = "\x00"
	probed, err := dotenv.ParseWithLookup(bytes.NewReader(text), func(name string) (string, bool) { return asked + name, true })
	if err != nil {
		return nil, syntaxError(err)
	}
	isSet := func(name string) bool {
		value, assigned := probed[name]
		return assigned && value != asked+name
	}
	env := &Env{}
	env.Values, err = dotenv.ParseWithLookup(bytes.NewReader(text), func(name string) (string, bool) {
		env.NeedsHost = env.NeedsHost || !isSet(name)
		return "", !isSet(name) // false makes the parser look at the earlier lines
	})
	if err != nil {
		return nil, syntaxError(err)
	}
	maps.DeleteFunc(env.Values, func(name, _ string) bool { return name == "" || !isSet(name) })
	return env, nil
}

func syntaxError(err error) error {
	where, line := "a line", 0
	if _, scanErr := fmt.Sscanf(err.Error(), "line %d:", &line); scanErr == nil {
		where = fmt.Sprintf("line %d", line)
	}
	return fmt.Errorf(`%s is not NAME=VALUE with closed quotes and a valid use of "$"`, where)
}
