package manifest

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// MaxFileBytes has room for a dump of tens of thousands of objects.
const MaxFileBytes = 256 << 20

// ParseFile is [Parse] on a file's contents.
func ParseFile(file string) ([]Document, error) {
	data, err := ReadFile(file)
	if err != nil {
		return nil, err
	}
	if at := bytes.Index(data, []byte("{{")); at >= 0 && inChart(file) {
		return nil, faultAt(file, string(data[:at]), unrendered)
	}
	return Parse(file, data)
}

// ReadText returns a file's contents in UTF-8.
func ReadText(file string) (string, error) {
	data, err := ReadFile(file)
	return decodeText(data), err
}

// ReadFile returns a file's bytes, unless there are too many.
func ReadFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fileError(name, err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > MaxFileBytes {
		return nil, tooLarge(name)
	}
	return ReadAll(name, file)
}

// ReadAll is [ReadFile] for a stream.
func ReadAll(name string, stream io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stream, MaxFileBytes+1))
	switch {
	case err != nil:
		return nil, fileError(name, err)
	case len(data) > MaxFileBytes:
		return nil, tooLarge(name)
	default:
		return data, nil
	}
}

func tooLarge(name string) error {
	return fileError(name, fmt.Errorf("larger than the limit of %d MiB; split it", MaxFileBytes>>20))
}
