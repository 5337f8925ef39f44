package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
)

var licenseName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)`)

// notices gathers the license files of the modules in a binary, whose terms ask that they travel with it.
func notices(checkout string, modules []*debug.Module) (file, error) {
	args := []string{"list", "-m", "-f", "{{.Dir}}"}
	for _, module := range modules {
		args = append(args, module.Path)
	}
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = checkout, os.Stderr
	listed, err := cmd.Output()
	if err != nil {
		return file{}, err
	}
	var text bytes.Buffer
	for i, folder := range strings.Split(strings.TrimSpace(string(listed)), "\n") {
		before := text.Len()
		entries, err := os.ReadDir(folder)
		if err != nil {
			return file{}, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !licenseName.MatchString(entry.Name()) || filepath.Ext(entry.Name()) == ".go" {
				continue
			}
			terms, err := os.ReadFile(filepath.Join(folder, entry.Name()))
			if err != nil {
				return file{}, err
			}
			fmt.Fprintf(&text, "==> %s %s, %s\n\n%s\n", modules[i].Path, modules[i].Version, entry.Name(), terms)
		}
		if text.Len() == before {
			return file{}, fmt.Errorf("the module %s has no license file", modules[i].Path)
		}
	}
	return file{name: "THIRD_PARTY_NOTICES", mode: 0o644, data: text.Bytes()}, nil
}
