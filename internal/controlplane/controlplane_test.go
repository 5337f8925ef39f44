package controlplane

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
)

func TestAdmitsAPodAndLeavesNothingBehind(t *testing.T) {
	plane := ForTest(t)
	pod, err := plane.DryRun(t.Context(), corpustest.Object(t, `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: web}]}}`))
	if err != nil || doc.Get[string](pod, "spec", "serviceAccountName") != "default" {
		t.Errorf("dry run gave %v, %v", pod, err)
	}
	config, err := clientcmd.BuildConfigFromFlags("", plane.Kubeconfig)
	if err != nil || config.Host != plane.Config.Host || config.BearerToken != plane.Config.BearerToken {
		t.Errorf("the kubeconfig gave %v, %v", config, err)
	}
	if err := plane.Stop(); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(plane.PID(), 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("kube-apiserver is still there: %v", err)
	}
	if _, err := os.Stat(plane.folder); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder is still there: %v", err)
	}
}

// onlyPrograms empties the cache and leaves only these shell scripts on PATH.
func onlyPrograms(t *testing.T, scripts map[string]string) {
	t.Helper()
	folder := t.TempDir()
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", folder)
	t.Setenv("HOME", folder)
	t.Setenv("XDG_CACHE_HOME", folder)
}

func TestSaysWhyItCannotStart(t *testing.T) {
	for name, test := range map[string]struct {
		scripts map[string]string
		want    []string
	}{
		"no source works": {map[string]string{"micromamba": "echo no network >&2; exit 1"}, []string{"PATH:", "no network", "setup-envtest:"}},
		"a program ends":  {map[string]string{"etcd": "exec sleep 60", "kube-apiserver": "echo unknown flag; exit 3"}, []string{"exit status 3", "unknown flag"}},
	} {
		t.Run(name, func(t *testing.T) {
			onlyPrograms(t, test.scripts)
			_, err := Start(t.Context())
			for _, want := range test.want {
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("the error %v lacks %q", err, want)
				}
			}
		})
	}
}

func TestInstallsOnce(t *testing.T) {
	const install = `mkdir "$HOME/ran" && mkdir -p "$to" && cd "$to" && touch etcd kube-apiserver && chmod +x * && pwd`
	for program, folder := range map[string]string{"micromamba": `"$5/bin"`, "setup-envtest": `"$4"; rm -rf "$HOME/ran"`} {
		t.Run(program, func(t *testing.T) {
			onlyPrograms(t, map[string]string{program: "to=" + folder + "\n" + install})
			var group sync.WaitGroup
			for range 4 {
				group.Go(func() {
					if found, err := findPrograms(t.Context()); err != nil || filepath.Base(found.etcd) != "etcd" {
						t.Errorf("found %v, %v", found, err)
					}
				})
			}
			group.Wait()
		})
	}
}
