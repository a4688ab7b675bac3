package rdb

import (
	"errors"
	"io"

	"flotilla/store"
)

// Load reads an RDB file into a keyspace that has none of its keys, and returns
// its auxiliary fields. It keeps keys whose time has passed, and no functions. It
// may read past the file's end. After an error, the keyspace holds part of the file.
func Load(file io.Reader, into *store.Keyspace) (aux map[string]string, err error) {
	r, aux := NewLoader(file, into), map[string]string{}
	for {
		switch record, err := r.Next(); {
		case errors.Is(err, io.EOF):
			return aux, nil
		case err != nil:
			return nil, err
		case record.Kind == Aux:
			aux[string(record.Name)] = string(record.Value)
		}
	}
}
