package gator

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cli/dropin"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

const filenameUsage = "a file, or a folder to read at any depth; repeats. Standard input is read too, unless it is a terminal"

// findFiles returns path, or the files below it, that have one of the extensions.
// As gator does, and unlike the native commands, it enters hidden folders.
func findFiles(path string, recursive bool, extensions ...string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		if !slices.Contains(extensions, strings.ToLower(filepath.Ext(path))) {
			return nil, fmt.Errorf("path %q must be of extensions: %v", path, extensions)
		}
		return []string{path}, nil
	}
	var files []string
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case entry.IsDir() && !recursive && name != ".":
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(name))):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	return files, err
}

// readInput returns the objects in paths and on standard input.
func readInput(command *cobra.Command, paths []string) ([]*policy.Source, error) {
	var documents []manifest.Document
	for _, path := range paths {
		files, err := findFiles(path, true, ".yaml", ".yml", ".json")
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			found, err := manifest.ParseFile(file)
			if err != nil {
				return nil, err
			}
			documents = append(documents, found...)
		}
	}
	piped, err := readStdin(command.InOrStdin())
	if err != nil {
		return nil, err
	}
	documents = slices.DeleteFunc(append(documents, piped...), func(document manifest.Document) bool {
		return document.Source.Object != nil && len(document.Source.Object) == 0
	})
	var batch manifest.Batch
	if err := (&manifest.Reader{Lenient: true}).Add(&batch, documents, false); err != nil {
		return nil, err
	}
	dropin.Warn(command.ErrOrStderr(), batch.Warnings...)
	if len(batch.Sources) == 0 {
		return nil, errors.New("no input data identified")
	}
	return batch.Sources, nil
}

func readStdin(stdin io.Reader) ([]manifest.Document, error) {
	if file, ok := stdin.(*os.File); ok {
		if info, err := file.Stat(); err != nil || info.Mode()&os.ModeCharDevice != 0 {
			return nil, err
		}
	}
	data, err := manifest.ReadAll(manifest.StdinName, stdin)
	if err != nil {
		return nil, err
	}
	return manifest.Parse(manifest.StdinName, data)
}

// compile returns the rules among sources. Of two policies with one name the later counts.
// Documents of the ignored groups, and the policies of other engines, are only objects to gator.
func compile(command *cobra.Command, sources []*policy.Source, options gatekeeper.Options, ignoredGroups ...string) ([]*policy.Rule, error) {
	options.RefuseConflicts = true
	loader := load.New(gatekeeper.New(options))
	loader.Lenient = true
	type identity struct {
		kind schema.GroupKind
		name string
	}
	var policies []*policy.Source
	places := map[identity]int{}
	for _, source := range sources {
		id := identity{kube.KindOf(source.Object).GroupKind(), kube.Name(source.Object)}
		if !loader.Claims(source) || slices.Contains(ignoredGroups, id.kind.Group) {
			continue
		}
		if i, seen := places[id]; seen {
			dropin.Warn(command.ErrOrStderr(), policy.Diagnostic{Location: source.Location, Message: fmt.Sprintf("%s %q replaces the one at %s", id.kind.Kind, id.name, policies[i].Location)})
			policies[i] = source
			continue
		}
		places[id], policies = len(policies), append(policies, source)
	}
	set, err := loader.Load(policies)
	dropin.Warn(command.ErrOrStderr(), set.Warnings...)
	return set.Rules, err
}

// newWorld makes every object of the input part of the inventory.
func newWorld(sources []*policy.Source) *policy.World {
	objects := manifest.Batch{Sources: sources}.Objects()
	world := inventory.NewIn("", kube.NewTypes(objects...), objects).World()
	world.Cluster = assumingCluster{world.Cluster}
	return world
}

// assumingCluster has the two Namespaces without labels that gator takes for granted:
// default, and a nameless one for the objects that name none.
type assumingCluster struct{ policy.Cluster }

func (c assumingCluster) Namespace(name string) doc.Object {
	namespace := c.Cluster.Namespace(name)
	if namespace == nil && (name == "" || name == "default") {
		return doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": name}}
	}
	return namespace
}
