// Command release builds an archive for each platform that it is given, the chart and their checksums, in dist.
package main

import (
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"
)

func main() {
	if err := release(".", "dist", os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// release takes its compiler settings from the environment; the Makefile has those of a static build.
func release(checkout, out string, platforms []string) error {
	if len(platforms) == 0 {
		return errors.New("name platforms, such as linux/amd64")
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums strings.Builder
	write := func(name string, files []file, modified time.Time) error {
		archive, err := pack(name, files, modified)
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
		return os.WriteFile(filepath.Join(out, name), archive, 0o644)
	}
	beside, err := collect(os.DirFS(checkout), "LICENSE", "README.md", "CONTRIBUTING.md", "docs", "examples")
	if err != nil {
		return err
	}
	var built program
	for _, platform := range platforms {
		if built, err = build(checkout, platform); err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		name, extension := "sanmon_"+built.version+"_"+strings.Replace(platform, "/", "_", 1), ".tar.gz"
		if strings.HasPrefix(platform, "windows/") {
			extension = ".zip"
		}
		if err := write(name+extension, below(name, slices.Concat([]file{built.file, built.notices}, beside)), built.committed); err != nil {
			return err
		}
	}
	name, files, err := chart(checkout)
	if err == nil {
		err = write(name, files, built.committed)
	}
	return errors.Join(err, os.WriteFile(filepath.Join(out, "SHA256SUMS"), []byte(sums.String()), 0o644))
}

// program is a built binary and what the go command stamped it with.
type program struct {
	file
	notices   file
	version   string
	committed time.Time
}

func build(checkout, platform string) (program, error) {
	system, architecture, _ := strings.Cut(platform, "/")
	built := program{file: file{name: "sanmon", mode: 0o755}}
	if system == "windows" {
		built.name += ".exe"
	}
	folder, err := os.MkdirTemp("", "sanmon-release")
	if err != nil {
		return built, err
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, built.name)
	cmd := exec.Command("go", "build", "-ldflags=-s", "-o", path, "./cmd/sanmon")
	cmd.Dir, cmd.Stderr, cmd.Env = checkout, os.Stderr, append(os.Environ(), "GOOS="+system, "GOARCH="+architecture)
	if err := cmd.Run(); err != nil {
		return built, err
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return built, err
	}
	// Without a repository there is no version, and the archives take the earliest time that zip has.
	built.version, built.committed = strings.Trim(cmp.Or(info.Main.Version, "devel"), "()"), time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, setting := range info.Settings {
		if at, err := time.Parse(time.RFC3339, setting.Value); setting.Key == "vcs.time" && err == nil {
			built.committed = at
		}
	}
	if built.notices, err = notices(checkout, info.Deps); err != nil {
		return built, err
	}
	built.data, err = os.ReadFile(path)
	return built, err
}

// chart returns the name and the files that helm package would write.
func chart(checkout string) (string, []file, error) {
	charts := os.DirFS(filepath.Join(checkout, "charts"))
	text, err := fs.ReadFile(charts, "sanmon/Chart.yaml")
	var about struct{ Name, Version string }
	if err := errors.Join(err, yaml.Unmarshal(text, &about)); err != nil {
		return "", nil, err
	}
	files, err := collect(charts, "sanmon")
	return about.Name + "-" + about.Version + ".tgz", files, err
}
