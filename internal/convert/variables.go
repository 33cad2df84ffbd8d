package convert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"
)

const projectVariable = "COMPOSE_PROJECT_NAME"

// variables are those of the Compose files, and those that the conversion adds.
type variables struct {
	project string
	dotenv  map[string]string
	uses    map[string][]piece
	// referred has the variables that the result refers to: true for those that stand
	// where a sensitive value may not.
	referred map[string]bool
	secret   map[string]bool
	added    []*block
	names    namespace
}

func newVariables() *variables {
	return &variables{dotenv: map[string]string{}, uses: map[string][]piece{}, referred: map[string]bool{}, secret: map[string]bool{}}
}

func (v *variables) noteUses(pieces []piece, included template.Mapping) {
	for _, p := range pieces {
		if p.name == "" {
			continue
		}
		v.uses[p.name] = append(v.uses[p.name], p)
		if value, set := included(p.name); set && !v.inDotenv(p.name) && p.name != projectVariable {
			v.dotenv[p.name] = value
		}
		v.noteUses(p.argument, included)
	}
}

func (v *variables) inDotenv(name string) bool {
	_, set := v.dotenv[name]
	return set
}

// fallback is the one literal default that all uses of a variable agree on, if they do.
func (v *variables) fallback(name string) (value string, agreed bool) {
	for i, use := range v.uses[name] {
		text, literal := literalOf(use.argument)
		if !literal || !strings.HasSuffix(use.operator, "-") || i > 0 && text != value {
			return "", false
		}
		value, agreed = text, true
	}
	return value, agreed
}

func literalOf(pieces []piece) (string, bool) {
	var text strings.Builder
	for _, p := range pieces {
		if p.name != "" {
			return "", false
		}
		text.WriteString(p.text)
	}
	return text.String(), true
}

// required holds for a variable that has no value, and a use that gives it none.
func (v *variables) required(name string) bool {
	return !v.inDotenv(name) && slices.ContainsFunc(v.uses[name], func(use piece) bool {
		return use.operator == "" || strings.HasSuffix(use.operator, "?")
	})
}

// value is what Compose would make of the pieces with nothing set but in .env.
func (v *variables) value(pieces []piece) string {
	var out strings.Builder
	for _, p := range pieces {
		value, set := v.dotenv[p.name]
		set = set && (value != "" || !strings.HasPrefix(p.operator, ":"))
		switch {
		case p.name == "":
			value = p.text
		case strings.HasSuffix(p.operator, "-") && !set, strings.HasSuffix(p.operator, "+") && set:
			value = v.value(p.argument)
		case strings.HasSuffix(p.operator, "+"):
			value = ""
		}
		out.WriteString(value)
	}
	return out.String()
}

// freeze is for the settings that shape the result, and so can't be left to a variable.
func (c *converter) freeze(b *block, key, text string) string {
	if !isHeld(text) {
		return text
	}
	value := c.variables.value(release(text))
	b.note(key, fmt.Sprintf("%s can't be a variable here, so it is fixed at %q", text, value))
	return value
}

// expr spells text with placeholders as an expression, for a setting that plans show.
func (c *converter) expr(text string) string { return c.variables.expr(release(text), true) }

// privateExpr is expr for the settings that may be sensitive.
func (c *converter) privateExpr(text string) string { return c.variables.expr(release(text), false) }

func (v *variables) expr(pieces []piece, shown bool) string {
	if len(pieces) == 1 && pieces[0].name != "" {
		return v.reference(pieces[0], shown)
	}
	var out, literal strings.Builder
	for _, p := range pieces {
		switch {
		case p.name == "":
			literal.WriteString(p.text)
		case p.name == projectVariable && p.operator == "":
			literal.WriteString(v.project)
		default:
			out.WriteString(escape(literal.String(), true) + "${" + v.reference(p, shown) + "}")
			literal.Reset()
		}
	}
	return `"` + out.String() + escape(literal.String(), false) + `"`
}

func (v *variables) reference(p piece, shown bool) string {
	known := map[string]string{projectVariable: quote(v.project), "PWD": `abspath(".")`, "HOME": `pathexpand("~")`}[p.name]
	if known != "" && !strings.HasSuffix(p.operator, "+") && (p.name == projectVariable || !v.inDotenv(p.name)) {
		return known
	}
	v.referred[p.name] = v.referred[p.name] || shown
	ref, inDotenv := "var."+p.name, v.inDotenv(p.name)
	_, agreed := v.fallback(p.name)
	switch {
	case p.operator == "+" && inDotenv:
		return v.expr(p.argument, shown)
	case strings.HasSuffix(p.operator, "+"):
		return fmt.Sprintf(`(%s == "" ? "" : %s)`, ref, v.expr(p.argument, shown))
	case !strings.HasSuffix(p.operator, "-") || len(p.argument) == 0:
		return ref
	case inDotenv && (p.operator == "-" || v.dotenv[p.name] != ""), agreed && !inDotenv:
		return ref
	}
	if _, literal := literalOf(p.argument); literal {
		return fmt.Sprintf("coalesce(%s, %s)", ref, v.expr(p.argument, shown))
	}
	return fmt.Sprintf(`(%s != "" ? %[1]s : %s)`, ref, v.expr(p.argument, shown))
}

// passedOn is the value of an entry that has a name alone, which Compose takes from its own environment.
func (c *converter) passedOn(name string, shown bool) string {
	c.variables.referred[name] = c.variables.referred[name] || shown
	return "var." + name
}

// addVariable declares a variable that Compose did not have, and returns the reference to it.
func (c *converter) addVariable(name, description, ty, fallback string) string {
	v := c.variables
	for name = v.names.claim(name); v.uses[name] != nil; {
		name = v.names.claim(name)
	}
	b := c.newBlock("", "variable", name)
	b.set("description", quote(description))
	b.set("type", ty)
	b.set("default", fallback)
	v.added = append(v.added, b)
	return "var." + name
}

func (c *converter) variableBlocks() (blocks []*block) {
	for _, name := range sortedKeys(c.variables.referred) {
		blocks = append(blocks, c.variableBlock(name))
	}
	return append(blocks, c.variables.added...)
}

func (c *converter) variableBlock(name string) *block {
	v, b := c.variables, c.newBlock("variable "+name, "variable", name)
	sensitive := !v.referred[name] && (v.secret[name] || looksSecret(name))
	fallback, _ := v.fallback(name)
	demand := slices.IndexFunc(v.uses[name], func(use piece) bool { return strings.HasSuffix(use.operator, "?") })
	switch {
	case v.inDotenv(name) && sensitive:
		b.note("", "its default comes from .env; remove it before you check this file in, and set SANDFORM_VAR_"+name)
	case v.required(name) && demand < 0:
		b.note("", "it is now required, where Compose took an unset one as empty")
	}
	if demand >= 0 && len(v.uses[name][demand].argument) > 0 {
		b.set("description", quote(v.value(v.uses[name][demand].argument)))
	}
	b.set("type", "string")
	switch {
	case v.inDotenv(name):
		b.set("default", quote(v.dotenv[name]))
	case v.uses[name] == nil:
		b.set("default", "null")
	case !v.required(name):
		b.set("default", quote(fallback))
	}
	if sensitive {
		b.set("sensitive", "true")
	}
	return b
}

func looksSecret(name string) bool {
	words := strings.Split(strings.ToUpper(name), "_")
	return !slices.Contains([]string{"FILE", "PATH", "DIR"}, words[len(words)-1]) && slices.ContainsFunc(words, func(word string) bool {
		return strings.HasSuffix(word, "PASSWORD") || slices.Contains([]string{"PASSWD", "PASS", "PW", "SECRET", "TOKEN", "KEY", "APIKEY", "CREDENTIALS"}, word)
	})
}
