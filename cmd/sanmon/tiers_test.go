package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// tiers maps each entry of the architecture page's package table to its tier.
type tiers map[string]int

func readTiers(t *testing.T) tiers {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	all := tiers{}
	for _, row := range regexp.MustCompile(`(?m)^\| (\d+) \| ([^|]+) \|`).FindAllStringSubmatch(string(page), -1) {
		for name := range strings.SplitSeq(row[2], ",") {
			all[strings.Trim(name, " `")], _ = strconv.Atoi(row[1])
		}
	}
	return all
}

// entryOf returns the nearest entry at or above a package, or ".".
func (all tiers) entryOf(name string) string {
	for ; name != "."; name = path.Dir(name) {
		if _, listed := all[name]; listed {
			break
		}
	}
	return name
}

func TestPackagesImportOnlyLowerTiers(t *testing.T) {
	all, internal := readTiers(t), os.DirFS("../../internal")
	for entry := range all {
		if _, err := fs.Stat(internal, entry); err != nil {
			t.Error(err)
		}
	}
	err := fs.WalkDir(internal, ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
			return err
		}
		own := all.entryOf(path.Dir(file))
		if own == "." {
			t.Errorf("%s is in no package of the table", file)
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), "../../internal/"+file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, imported := range parsed.Imports {
			name, ours := strings.CutPrefix(strings.Trim(imported.Path.Value, `"`), "sanmon.dev/sanmon/internal/")
			if other := all.entryOf(name); ours && other != own && all[other] >= all[own] {
				t.Errorf("%s, in tier %d, imports %s, in tier %d", file, all[own], name, all[other])
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
