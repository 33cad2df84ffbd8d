package buildcontext

import (
	"cmp"
	"regexp"
	"strings"
)

var (
	directiveLine = regexp.MustCompile(`^#\s*(\w+)\s*=\s*(\S+)`)
	heredocWord   = regexp.MustCompile(`^\d*<<-?["']?([^<"']+)["']?$`)
)

func linesOf(dockerfile []byte) []string {
	return strings.Split(strings.TrimPrefix(string(dockerfile), "\ufeff"), "\n")
}

// directive reads a parser directive. They stand before all else, even comments.
func directive(dockerfile []byte, name string) string {
	for _, line := range linesOf(dockerfile) {
		match := directiveLine.FindStringSubmatch(strings.TrimSpace(line))
		if match == nil {
			break
		}
		if strings.EqualFold(match[1], name) {
			return match[2]
		}
	}
	return ""
}

// instructions splits a Dockerfile into the words of each instruction. It joins continued lines
// and passes over comments and here-documents. Judging the file is left to the builder.
func instructions(dockerfile []byte) [][]string {
	escape := cmp.Or(directive(dockerfile, "escape"), `\`)
	var all [][]string
	var pending string
	var delimiters []string
	for _, line := range linesOf(dockerfile) {
		trimmed := strings.TrimSpace(line)
		switch start, continued := strings.CutSuffix(strings.TrimRight(line, " \t\r"), escape); {
		case len(delimiters) > 0:
			if trimmed == delimiters[0] {
				delimiters = delimiters[1:]
			}
		case trimmed == "" || trimmed[0] == '#':
		case continued:
			pending += start
		default:
			words := strings.Fields(pending + line)
			all, pending, delimiters = append(all, words), "", heredocDelimiters(words)
		}
	}
	return all
}

func heredocDelimiters(words []string) []string {
	var delimiters []string
	for _, word := range words {
		if match := heredocWord.FindStringSubmatch(word); match != nil {
			delimiters = append(delimiters, match[1])
		}
	}
	return delimiters
}
