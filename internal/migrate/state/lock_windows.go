package state

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// lock opens a file that nobody else may open.
func lock(folder string) (io.Closer, error) {
	path := filepath.Join(folder, ".lock")
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	const unshared = 0
	handle, err := syscall.CreateFile(name, syscall.GENERIC_WRITE, unshared, nil, syscall.OPEN_ALWAYS, syscall.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), path), nil
}
