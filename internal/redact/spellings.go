package redact

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
)

// minLine is the length from which a line of a value is hidden on its own.
// Shorter ones, such as a closing brace, give nothing away and are found in all text.
const minLine = 4

// spellings lists the ways in which a value may show in output. It may repeat itself.
func spellings(value string) []string {
	trimmed := strings.TrimSpace(value)
	if trimmed == "" {
		return nil
	}
	// Space around a value stays, so that a value read from a file does not swallow a line's end.
	all := escapes(trimmed)
	if strings.ContainsAny(trimmed, "\r\n") {
		// Logs put a prefix before each line, and terminals change the line ends.
		for line := range strings.FieldsFuncSeq(trimmed, func(r rune) bool { return r == '\r' || r == '\n' }) {
			if line = strings.TrimSpace(line); len(line) >= minLine {
				all = append(all, escapes(line)...)
			}
		}
	}
	return all
}

func escapes(text string) []string {
	if url.QueryEscape(text) == text {
		return []string{text} // nothing in it is escaped anywhere
	}
	quoted := unwrap(strconv.Quote(text))
	all := []string{
		text, quoted, unwrap(strconv.QuoteToASCII(text)),
		url.QueryEscape(text), url.PathEscape(text), url.User(text).String(),
		strings.ReplaceAll(url.QueryEscape(text), "+", "%20"),
	}
	// An error that quotes a value may itself be written as JSON.
	for _, inner := range []string{text, quoted} {
		all = append(all, inJSON(inner, true), inJSON(inner, false))
	}
	return all
}

func inJSON(text string, escapeHTML bool) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(text) // a string always encodes
	return unwrap(strings.TrimSuffix(out.String(), "\n"))
}

func unwrap(quoted string) string { return quoted[1 : len(quoted)-1] }
