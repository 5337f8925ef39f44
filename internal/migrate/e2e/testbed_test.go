package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// patience is generous because the machine may be busy. Nothing waits it out unless it fails.
const patience = 3 * time.Minute

// testbed is the shared cluster as one test sees it.
type testbed struct {
	*testing.T
	*cluster
	// namespace is the test's own. It also stands for NAME in testdata, so it has only small letters.
	namespace string
	// work is the folder in which commands run, and so the one that holds .sanmon.
	work string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (b *testbed) ok(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *testbed) eventually(check func() error) {
	b.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			b.Fatal(err)
		}
	}
}

// contains is an error unless got, a text or an error, holds all that is wanted.
func contains(got any, wanted ...string) error {
	for _, want := range wanted {
		if text := fmt.Sprint(got); !strings.Contains(text, want) {
			return fmt.Errorf("got %.6000s\nwant %q in it", text, want)
		}
	}
	return nil
}

// command returns a sanmon command that runs in the working folder, as the cluster's admin.
func (b *testbed) command(args ...string) *exec.Cmd {
	command := program(args...)
	command.Dir, command.Env = b.work, append(command.Env, "KUBECONFIG="+b.plane.Kubeconfig)
	return command
}

// sanmon runs a command that must end with code, and returns its standard output followed by its standard error.
func (b *testbed) sanmon(code int, args ...string) string {
	b.Helper()
	var stdout, stderr strings.Builder
	command := b.command(args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	began := time.Now()
	err := command.Run()
	output := stdout.String() + stderr.String()
	b.Logf("$ sanmon %s   (%.1f s, %.2f s of CPU)\n%s", strings.Join(args, " "), time.Since(began).Seconds(), (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), output)
	if command.ProcessState.ExitCode() != code {
		b.Fatalf("want the exit code %d, got %v", code, err)
	}
	return output
}

// text returns a file of testdata with the test's namespace for NAME, after replacing further pairs of texts.
func (b *testbed) text(file string, replacements ...string) string {
	text := strings.NewReplacer(replacements...).Replace(string(must(os.ReadFile(filepath.Join("testdata", file)))))
	return strings.ReplaceAll(text, "NAME", b.namespace)
}

// read returns the objects in [testbed.text].
func (b *testbed) read(file string, replacements ...string) (objects []doc.Object) {
	for _, source := range corpustest.Parse(b.T, b.text(file, replacements...)) {
		objects = append(objects, source.Object)
	}
	return objects
}

// copy puts [testbed.text] into the working folder, and returns its name there.
func (b *testbed) copy(file string, replacements ...string) string {
	b.ok(os.WriteFile(filepath.Join(b.work, filepath.Base(file)), []byte(b.text(file, replacements...)), 0o600))
	return filepath.Base(file)
}

func (b *testbed) client(object doc.Object) dynamic.ResourceInterface {
	kind := kube.KindOf(object)
	resource := kube.NewTypes().ForKind(kind.GroupKind()).Resource
	if kind.Group == "constraints.gatekeeper.sh" {
		resource = strings.ToLower(kind.Kind)
	}
	return b.admin.Dynamic.Resource(kind.GroupVersion().WithResource(resource)).Namespace(kube.Namespace(object))
}

// applyAs stores objects for a field manager. It waits for their kinds to be served.
func (b *testbed) applyAs(manager string, objects ...doc.Object) {
	b.Helper()
	for _, object := range objects {
		b.eventually(func() error {
			_, err := b.client(object).Apply(b.Context(), kube.Name(object), &unstructured.Unstructured{Object: object}, metav1.ApplyOptions{FieldManager: manager, Force: true})
			return err
		})
	}
}

func (b *testbed) apply(objects ...doc.Object) {
	b.Helper()
	b.applyAs("kubectl", objects...)
}

// get returns the stored form of object, or nil.
func (b *testbed) get(object doc.Object) doc.Object {
	stored, err := b.client(object).Get(context.Background(), kube.Name(object), metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return stored.Object
}

// try returns kube-apiserver's refusal of a dry run, or nil.
func (b *testbed) try(object doc.Object) error {
	_, err := b.client(object).Create(context.Background(), &unstructured.Unstructured{Object: object}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// awaitDenial waits until object is refused with all the words.
func (b *testbed) awaitDenial(object doc.Object, words ...string) {
	b.Helper()
	b.eventually(func() error {
		if err := b.try(object); err != nil {
			return contains(err, words...)
		}
		return errors.New(kube.Name(object) + " is admitted")
	})
}

// deployment is in the test's namespace. The policies in testdata want an owner that ends with @example.com.
func (b *testbed) deployment(name, owner string) doc.Object {
	object := b.read("deployment.yaml")[0]
	doc.Branch(object, "metadata")["name"] = name
	if owner != "" {
		doc.Branch(object, "metadata", "annotations")["owner"] = owner
	}
	return object
}
