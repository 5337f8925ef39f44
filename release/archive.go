package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"time"
)

type file struct {
	name string
	mode fs.FileMode
	data []byte
}

// collect returns the files at and below paths, in a fixed order.
func collect(from fs.FS, paths ...string) (files []file, err error) {
	for _, root := range paths {
		err = errors.Join(err, fs.WalkDir(from, root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := fs.ReadFile(from, name)
			files = append(files, file{name: name, mode: 0o644, data: data})
			return err
		}))
	}
	return files, err
}

func below(folder string, files []file) []file {
	files = slices.Clone(files)
	for i := range files {
		files[i].name = path.Join(folder, files[i].name)
	}
	return files
}

// pack makes a zip or a compressed tar, as name says. Nothing of the machine goes in, so a commit always gives the same bytes.
func pack(name string, files []file, modified time.Time) ([]byte, error) {
	var archive bytes.Buffer
	write := writeTar
	if path.Ext(name) == ".zip" {
		write = writeZip
	}
	err := write(&archive, files, modified)
	return archive.Bytes(), err
}

func writeTar(out io.Writer, files []file, modified time.Time) error {
	compressed := gzip.NewWriter(out)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: int64(f.mode), Size: int64(len(f.data)), ModTime: modified}); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(out io.Writer, files []file, modified time.Time) error {
	archive := zip.NewWriter(out)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: modified}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
