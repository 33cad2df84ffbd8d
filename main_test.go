package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandform/sandform/internal/config"
	"github.com/sandform/sandform/internal/providers"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/providers.md")

var tableText = strings.NewReplacer("|", `\|`, "\n", " ")

func supportCell(support providers.Support) string {
	switch note := tableText.Replace(support.Note); {
	case support.Refused:
		return strings.TrimSuffix("**no**: "+note, ": ")
	case note != "":
		return note
	default:
		return "yes"
	}
}

func providerTables() string {
	var text strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | ")) }
	titles := []string{"Setting"}
	for _, driver := range drivers() {
		titles = append(titles, driver.Name)
	}
	text.WriteString("\n## Support\n\n`build` stands for the `image` block.\n\n")
	row(titles...)
	row(slices.Repeat([]string{"---"}, len(titles))...)
	for _, name := range config.SettingNames() {
		cells := []string{"`" + name + "`"}
		for _, driver := range drivers() {
			cells = append(cells, supportCell(driver.Support[name]))
		}
		row(cells...)
	}
	for _, driver := range drivers() {
		fmt.Fprintf(&text, "\n## `provider %q`\n\n", driver.Name)
		row("Setting", "Meaning")
		row("---", "---")
		for _, setting := range driver.Settings {
			row("`"+setting.Name+"`", tableText.Replace(setting.Description))
		}
		// A provider may also have notes on parts of settings, and on commands.
		others := slices.DeleteFunc(slices.Sorted(maps.Keys(driver.Support)), func(name string) bool {
			return slices.Contains(config.SettingNames(), name)
		})
		if len(others) > 0 {
			text.WriteString("\n| Also | Support |\n| --- | --- |\n")
		}
		for _, name := range others {
			row("`"+name+"`", supportCell(driver.Support[name]))
		}
	}
	return text.String()
}

func TestProviderTablesAreCurrent(t *testing.T) {
	const page, marker = "docs/providers.md", "<!-- generated -->\n"
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	introduction, tables, _ := strings.Cut(string(text), marker)
	if *update {
		err = os.WriteFile(page, []byte(introduction+marker+providerTables()), 0o644)
	} else if tables != providerTables() {
		err = fmt.Errorf("%s is out of date: run `go test . -update`", page)
	}
	if err != nil {
		t.Fatal(err)
	}
}
