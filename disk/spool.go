package disk

import (
	"errors"
	"io"
	"os"
)

// Spool is a file that is written once and then read. It has no name, so not even a crash leaves it behind.
type Spool struct{ *os.File }

// NewSpool makes a Spool on the file system of dir.
func NewSpool(dir string) (Spool, error) {
	file, err := os.CreateTemp(dir, ".spool-")
	if err != nil {
		return Spool{}, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return Spool{}, errors.Join(err, file.Close())
	}
	return Spool{file}, nil
}

// Rewind ends the writing, and returns the size.
func (s Spool) Rewind() (sizeBytes int64, err error) {
	if sizeBytes, err = s.Seek(0, io.SeekCurrent); err == nil {
		_, err = s.Seek(0, io.SeekStart)
	}
	return sizeBytes, err
}
