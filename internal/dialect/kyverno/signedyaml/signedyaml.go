// Package signedyaml reads the annotations in which kubectl sigstore keeps a signed copy of an object.
package signedyaml

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// Annotations are unpacked before anything in them is verified.
const (
	maxMessageBytes = 16 << 20
	// maxProofBytes is for each signature's certificate, and for its log entry.
	maxProofBytes = 1 << 20
	maxSignatures = 16
)

// Signatures returns each signature of the object's message.
func Signatures(object doc.Object, domain string) (blobs []policy.SignedBlob, err error) {
	annotations := kube.Annotations(object)
	unpacked := func(name string, limit int) []byte {
		content, failure := unpack(annotations.Get(domain+"/"+name), limit)
		if failure != nil {
			err = fmt.Errorf("the annotation %s/%s cannot be read: %w", domain, name, failure)
		}
		return content
	}
	message := unpacked("message", maxMessageBytes)
	if len(message) == 0 && err == nil {
		return nil, errors.New("YAML manifest not found for this resource: message not found")
	}
	for suffix := ""; len(blobs) < maxSignatures; suffix = "_" + strconv.Itoa(len(blobs)) {
		signature, signed := annotations.Lookup(domain + "/signature" + suffix)
		if !signed {
			break
		}
		blobs = append(blobs, policy.SignedBlob{
			Message: message, Signature: []byte(signature),
			Certificate: unpacked("certificate"+suffix, maxProofBytes), LogEntry: unpacked("bundle"+suffix, maxProofBytes),
		})
	}
	if len(blobs) == 0 && err == nil {
		return nil, errors.New("failed to verify signature: signature not found")
	}
	return blobs, err
}

func unpack(text string, limit int) ([]byte, error) {
	content, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	return gunzip(content, limit)
}

// gunzip leaves alone what is not compressed.
func gunzip(content []byte, limit int) ([]byte, error) {
	if !bytes.HasPrefix(content, []byte{0x1f, 0x8b}) {
		return content, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	if content, err = io.ReadAll(io.LimitReader(reader, int64(limit)+1)); len(content) > limit {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", limit>>20)
	}
	return content, err
}

// documents returns the objects in a message, which is YAML or a compressed archive of YAML files.
func documents(message []byte) (objects []doc.Object, err error) {
	plain, err := gunzip(message, maxMessageBytes)
	if err != nil {
		return nil, err
	}
	var files [][]byte
	archive := tar.NewReader(bytes.NewReader(plain))
	for _, err := archive.Next(); err == nil; _, err = archive.Next() {
		file, err := io.ReadAll(io.LimitReader(archive, maxMessageBytes))
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	if files == nil {
		files = [][]byte{plain}
	}
	for _, file := range files {
		parsed, _ := manifest.Parse("message", file) // An archive may hold other files too.
		for _, document := range parsed {
			objects = append(objects, document.Source.Object)
		}
	}
	return objects, nil
}
