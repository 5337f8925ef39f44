package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	kubernetesVersion = "1.34.3"
	envtestVersion    = "1.34.x"
	envtestModule     = "sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.22"
)

// programs are the paths of the executables.
type programs struct{ etcd, apiServer string }

// findPrograms looks on PATH, and otherwise installs into the user's cache folder.
func findPrograms(ctx context.Context) (programs, error) {
	found, pathErr := programsIn("")
	if pathErr == nil {
		return found, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return programs{}, errors.Join(pathErr, err)
	}
	cache = filepath.Join(cache, "sanmon")
	unlock, err := lock(cache)
	if err != nil {
		return programs{}, errors.Join(pathErr, err)
	}
	defer unlock()
	found, condaErr := fromCondaForge(ctx, filepath.Join(cache, "kubernetes-"+kubernetesVersion))
	if condaErr == nil {
		return found, nil
	}
	found, envtestErr := fromEnvtest(ctx, filepath.Join(cache, "envtest"))
	if envtestErr == nil {
		return found, nil
	}
	return programs{}, fmt.Errorf("found no way to get etcd and kube-apiserver (go test -short runs the tests that need neither)\n"+
		"PATH: %w\nconda-forge: %w\nsetup-envtest: %w", pathErr, condaErr, envtestErr)
}

// programsIn finds the programs in folder, or on PATH if that is empty.
func programsIn(folder string) (programs, error) {
	etcd, etcdErr := exec.LookPath(filepath.Join(folder, "etcd"))
	apiServer, apiServerErr := exec.LookPath(filepath.Join(folder, "kube-apiserver"))
	return programs{etcd: etcd, apiServer: apiServer}, errors.Join(etcdErr, apiServerErr)
}

// lock keeps out the other test packages, which go test runs as processes of their own.
func lock(folder string) (unlock func(), err error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(folder, "install.lock"))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { file.Close() }, nil
}

func fromCondaForge(ctx context.Context, prefix string) (programs, error) {
	if err := installFromCondaForge(ctx, prefix, "kubernetes-server="+kubernetesVersion, "etcd"); err != nil {
		return programs{}, err
	}
	return programsIn(filepath.Join(prefix, "bin"))
}

func installFromCondaForge(ctx context.Context, prefix string, packages ...string) error {
	// An installation that was interrupted has no marker, and is made again.
	marker := filepath.Join(prefix, "installed")
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	if _, err := output(ctx, "micromamba", append(args, packages...)...); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o644)
}

func fromEnvtest(ctx context.Context, store string) (programs, error) {
	command := []string{"setup-envtest"}
	if _, err := exec.LookPath(command[0]); err != nil {
		command = []string{"go", "run", envtestModule}
	}
	command = append(command, "use", envtestVersion, "--bin-dir", store, "--print", "path")
	folder, err := output(ctx, command[0], command[1:]...)
	if err != nil {
		return programs{}, err
	}
	return programsIn(folder)
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Stderr = &complaints
	text, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%w %s", err, bytes.TrimSpace(complaints.Bytes()))
	}
	return strings.TrimSpace(string(text)), nil
}
