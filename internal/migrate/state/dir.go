// Package state is the folder in which a migration keeps what it found and what it did.
//
//	journal.jsonl          every step, written before it acts
//	freeze/                the cluster as it was found; freeze.json lists the policies
//	policies/ID/old.yaml   the old policy with its parameters, and the actions that it had before any step
//	policies/ID/new.yaml   the new one, with the actions that it is to have
package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Version is that of the journal's entries and of freeze.json. A higher one is refused.
const Version = 1

// Default is the folder that is used unless another is named.
const Default Dir = ".sanmon"

// Dir is the path of a state folder. It need not exist.
type Dir string

// Part is one of the files that a policy has in the folder.
type Part string

// The parts. All but [Diff] hold Kubernetes objects.
const (
	Old Part = "old.yaml"
	New Part = "new.yaml"
	// Probes are the objects with which the hand-over was confirmed.
	Probes Part = "probes.yaml"
	// Diff is the last comparison, as diff -o json prints it.
	Diff Part = "diff.json"
)

// Join returns the path of a file in the folder.
func (d Dir) Join(names ...string) string {
	return filepath.Join(append([]string{string(d)}, names...)...)
}

// FileName returns a policy's id as the name of a file: an annotation may hold any text.
func FileName(id string) string {
	name := url.PathEscape(id)
	if name != "" && name[0] == '.' {
		return "%2E" + name[1:]
	}
	return name
}

// Path returns where a part of a policy is kept.
func (d Dir) Path(id string, part Part) string { return d.Join("policies", FileName(id), string(part)) }

// Read returns the objects of a part, and none if it was never written.
func (d Dir) Read(id string, part Part) ([]*policy.Source, error) {
	if _, err := os.Stat(d.Path(id, part)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	batch, err := (&manifest.Reader{}).Read(d.Path(id, part))
	return batch.Sources, err
}

// WriteObjects is [WriteFile] for YAML documents.
func WriteObjects(path string, objects []doc.Object) error {
	var text bytes.Buffer
	if err := report.WriteYAML(&text, objects); err != nil {
		return err
	}
	return WriteFile(path, text.Bytes())
}

// WriteJSON is [WriteFile] for one JSON value.
func WriteJSON(path string, value any) error {
	var text bytes.Buffer
	if err := report.WriteJSON(&text, value); err != nil {
		return err
	}
	return WriteFile(path, text.Bytes())
}

// WriteFile replaces a file whole or not at all. Only its owner can read it.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Lock keeps other steps out of the folder until unlock is called or the process ends.
func (d Dir) Lock() (unlock func(), err error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	held, err := lock(string(d))
	if err != nil {
		return nil, fmt.Errorf("another step is at work in %s; wait for it or stop it (%w)", d, err)
	}
	return func() { held.Close() }, nil
}

// decode reads JSON of this [Version]. It looks at the number first, since the keys of a later one may have other types.
func decode(where string, text []byte, into any) error {
	var header struct{ Version int }
	err := json.Unmarshal(text, &header)
	if err == nil && (header.Version < 1 || header.Version > Version) {
		return fmt.Errorf("%s has the format version %d, and this Sanmon reads version %d", where, header.Version, Version)
	}
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	return nil
}
