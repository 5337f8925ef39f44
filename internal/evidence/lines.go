package evidence

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sanmon.dev/sanmon/internal/policy"
)

// maxLineBytes has room for a batch of audit events, each with two objects of kube-apiserver's 3 MiB.
const maxLineBytes = 64 << 20

// errMalformed marks a line that cannot be decoded.
var errMalformed = errors.New("the line is not valid JSON of its kind")

// eachLine streams a file, which may be compressed. A last line that is still being written is passed over.
func eachLine(ctx context.Context, path string, use func(line []byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var in io.Reader = file
	if strings.EqualFold(filepath.Ext(path), ".gz") {
		if in, err = gzip.NewReader(file); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	// PowerShell saves a command's output as UTF-16.
	lines, unfinished := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop))), false
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF)
		unfinished = advance > 0 && data[advance-1] != '\n'
		return advance, line, err
	})
	at := policy.Location{File: path, Line: 1}
	for ; lines.Scan() && ctx.Err() == nil; at.Line++ {
		if len(lines.Bytes()) == 0 {
			continue
		}
		if err := use(lines.Bytes()); err != nil && (!unfinished || at.Line == 1 || !errors.Is(err, errMalformed)) {
			return policy.Diagnostic{Location: at, Message: err.Error()}
		}
	}
	if err := lines.Err(); err != nil {
		return policy.Diagnostic{Location: at, Message: err.Error()}
	}
	return ctx.Err()
}
